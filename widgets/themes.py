"""The looks: what each role of a line's text is painted with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.theme import BUILTIN_THEMES, Theme

from usagetop.store.model.words import printable
from usagetop.widgets.text.line import Span


class Look(NamedTuple):
    theme: Theme
    styles: dict[str, dict[str, Style]]  # by the ground of a whole line (plain, bar or cursor), then by role
    blocks: frozenset[Style]  # those with a ground of their own

    def paint(self, line: Sequence[Span], width: int, ground: str = "plain") -> Strip:
        styles = self.styles[ground]
        plain = styles[""]
        texts: list[str] = []
        runs: list[Style] = []
        for text, role in line:
            style = styles.get(role, plain)
            # Each segment costs Textual much, so a gap joins the text before it, unless that has a ground of its own.
            is_gap = not role and text.isspace()
            if runs and (style is runs[-1] or (is_gap and runs[-1] not in self.blocks)):
                texts[-1] += text
            elif text:
                texts.append(text)
                runs.append(style)
        segments = [Segment(printable(text), style) for text, style in zip(texts, runs, strict=True)]
        return Strip(segments).adjust_cell_length(width, plain)


def _coloured(name: str, dark: bool, **colours: str) -> Look:
    text, ground, bar, accent = (colours[key] for key in ("text", "ground", "bar", "accent"))
    roles = {role: colours[role] for role in ("dim", "rule", "accent", "good")} | {"notice": colours["dim"]}
    roles |= {role: f"bold {colours[role]}" for role in ("waiting", "warn", "critical")}
    roles |= {"bold": "bold", "head": "bold", "key": f"bold {accent}", "banner": f"bold {ground} on {colours['warn']}"}
    roles["tab"] = f"bold {ground} on {accent}"
    theme = Theme(
        name,
        primary=accent,
        accent=accent,
        warning=colours["warn"],
        error=colours["critical"],
        success=colours["good"],
        foreground=text,
        background=ground,
        surface=bar,
        panel=bar,
        dark=dark,
        variables={"scrollbar": colours["rule"], "scrollbar-background": ground},
    )
    grounds = {"plain": ground, "bar": bar, "cursor": colours["cursor"]}
    return _look(theme, roles, {key: f"{text} on {colour}" for key, colour in grounds.items()})


def _terminal() -> Look:
    """The terminal's own colours, on its own background."""
    theme = Theme(**{**vars(BUILTIN_THEMES["ansi-dark"]), "name": "terminal"})
    roles = dict.fromkeys(("dim", "rule", "notice"), "dim") | dict.fromkeys(("bold", "head"), "bold")
    roles |= {"accent": "cyan", "key": "bold cyan", "good": "green", "waiting": "bold magenta", "warn": "bold yellow"}
    roles |= {"critical": "bold red", "banner": "bold reverse", "tab": "bold reverse"}
    plain = "default on default"
    return _look(theme, roles, {"plain": plain, "bar": plain, "cursor": f"reverse {plain}"})


def _look(theme: Theme, roles: dict[str, str], grounds: dict[str, str]) -> Look:
    styles = {}
    for ground, spelled in grounds.items():
        base = Style.parse(spelled)
        # In reverse video a coloured word would become a coloured block.
        on_it = {} if base.reverse else {role: base + Style.parse(style) for role, style in roles.items()}
        styles[ground] = {"": base, **on_it}
    blocks = {style for on_it in styles.values() for role, style in on_it.items() if role in ("banner", "tab")}
    return Look(theme, styles, frozenset(blocks))


# The grounds are grey enough for a terminal of 256 colours to take its greys, which alone can tell them apart.
LOOKS = {
    "dark": _coloured(
        "dark",
        dark=True,
        text="#d5dae3",
        ground="#14161a",
        bar="#22252c",
        cursor="#2a3650",
        dim="#8892a4",
        rule="#3f4859",
        accent="#62b4e8",
        good="#7cc98a",
        waiting="#d59bf6",
        warn="#f0be5a",
        critical="#ff7070",
    ),
    "light": _coloured(
        "light",
        dark=False,
        text="#1f2630",
        ground="#fcfcfa",
        bar="#ebedef",
        cursor="#d6e4f7",
        dim="#5f6876",
        rule="#b9c0ca",
        accent="#0b62b0",
        good="#1a7a3a",
        waiting="#8233b8",
        warn="#965800",
        critical="#c41e2a",
    ),
    "terminal": _terminal(),
}
