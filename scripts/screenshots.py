"""Makes screenshots/ from the real dashboard, playing the demo: python3 -m scripts.screenshots"""

from __future__ import annotations

import asyncio
import os
import tempfile
from importlib.util import find_spec

from scripts import environment

SHOTS = {
    "table-80x24": ((80, 24), "dark", []),
    "table-200x50": ((200, 50), "dark", ["b"]),
    "dashboard": ((160, 28), "dark", []),
    "drilldown": ((120, 46), "dark", ["enter"]),
    "charts": ((100, 28), "dark", [*"/cart total", "enter", "enter", "2"]),
    "subagents": ((110, 28), "dark", ["enter", "3"]),
    "why": ((100, 27), "dark", [*"/deploy", "enter", "enter", "6"]),
    "alerts": ((120, 32), "dark", ["E"]),
    "history": ((100, 30), "dark", ["H", "4"]),
    "light": ((110, 26), "light", ["j"]),
}


async def shoot() -> None:
    from scripts.picture import picture
    from usagetop.app.arguments import parse
    from usagetop.app.dashboard.app import Dashboard
    from usagetop.app.demo.player import INCIDENT_SECONDS, Demo
    from usagetop.app.invocation import Invocation

    invocation = Invocation(parse(["--demo"]), 0)
    with Demo(INCIDENT_SECONDS) as demo:
        demo.take_over(invocation)
        for name, (size, theme, keys) in SHOTS.items():
            app = Dashboard(invocation)
            app.theme = theme
            async with app.run_test(size=size) as pilot:
                while app.snapshot is None or app.snapshot.progress is not None:
                    await pilot.pause(0.1)
                await pilot.press(*keys)
                await pilot.pause(1.5)
                picture(app.screen._compositor.render_strips()).save(environment.ROOT / "screenshots" / f"{name}.png")


if __name__ == "__main__":
    if not (find_spec("usagetop") and find_spec("PIL")):
        environment.prepare("pictures")
        environment.hand_over("python", "-m", "scripts.screenshots")
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, XDG_CONFIG_HOME=home, XDG_CACHE_HOME=home)
        os.environ.pop("NO_COLOR", None)
        asyncio.run(shoot())
