"""The demo's sessions."""

from __future__ import annotations

from typing import Literal, NamedTuple

OPUS, SONNET, HAIKU = "claude-opus-4-7", "claude-sonnet-4-6", "claude-haiku-4-5"

# runs away: swells and spawns. asks: stops at a permission prompt. hangs: reads a huge log, then follows it for good.
# fails: repeats one failing command. throttled: is turned away by the API. ran away: did so in the night.
Plot = Literal["", "runs away", "asks", "hangs", "fails", "throttled", "ran away"]


class Part(NamedTuple):
    title: str
    folder: str
    began: float  # hours ago
    until: float = 0
    status: str | None = "busy"  # None: its process is gone
    cap: int | None = 200_000
    model: str = OPUS
    launcher: str = "claude"
    branch: str = "main"
    headless: bool = False
    plot: Plot = ""
    cue: int = 0  # seconds into the demo at which the plot begins

    @property
    def cwd(self) -> str:
        return f"/home/dev/{self.folder}"


def _runaway(title: str, folder: str, branch: str, began: float, cue: int) -> Part:
    return Part(title, folder, began, cap=None, launcher="claude-sr2", branch=branch, plot="runs away", cue=cue)


PARTS = (
    _runaway("Migrate billing to the ledger", "billing", "ledger", 5.5, cue=1),
    _runaway("Port search to the new index", "search-api", "new-index", 5.2, cue=7),
    _runaway("Untangle invoice retries", "billing/.claude/worktrees/retries", "retries", 4.8, cue=13),
    _runaway("Upgrade the mobile SDK", "mobile", "sdk-9", 4.4, cue=19),
    Part("Fix the cart total", "shop", 3.0, branch="cart-total"),
    Part("Review the login flow", "auth", 1.6, 0.105, "waiting", plot="asks"),
    Part("Trim the build", "infra", 2.4, cap=150_000, plot="asks", cue=32),
    Part("Chase the deploy error", "infra", 1.2, 0.56, cap=300_000, plot="hangs"),
    Part("Green the schema tests", "shop", 0.9, model=SONNET, cap=150_000, branch="cart-total", plot="fails"),
    Part("Translate the guides", "docs-site", 1.1, 0.07, model=SONNET, cap=150_000, plot="throttled"),
    Part("Write the API guide", "docs-site", 7.0, 2.1, "idle", model=SONNET, cap=150_000),
    Part("Backfill the audit log", "auth", 12.5, 10.5, None, cap=None, plot="ran away"),
    Part("Add order filters", "shop", 13.0, 9.5, None),
    Part("Rotate the signing keys", "auth", 21.0, 18.5, None, model=SONNET),
)
# A script starts one every two minutes.
HEADLESS_RUNS = tuple(
    Part(f"Label batch {140 - number}", "etl", number / 30, number / 30 - 0.028, None, headless=True)
    for number in range(1, 29)
)
_CHORES = ("Clear the backlog", "Update the dependencies", "Fix a flaky test", "Review the open changes")
_PROJECTS = ("billing", "shop", "auth", "billing", "search-api")
# Two weeks of ordinary days, for the history.
EARLIER = tuple(
    Part(_CHORES[number % 4], _PROJECTS[number % 5], hours, hours - 0.5 - number % 3 * 0.6, None)
    for number, hours in enumerate(range(30, 320, 13))
)
CODEX_PARTS = (Part("Speed up the test suite", "infra", 2.6, 0.1), Part("Tune the ranking", "search-api", 16.0, 14.0))
