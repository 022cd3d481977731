"""A change that is shown before it is made. The commands and the dashboard's keys share these."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from usagetop.app.output.confirmation import confirmed
from usagetop.store.model.words import printable


class Plan:
    def __init__(
        self, lines: Iterable[str], question: str = "", apply: Callable[[], str] | None = None, title: str = ""
    ) -> None:
        self.lines = [printable(line) for line in lines]
        self.question = question
        self.title = title  # for the dashboard, where it may differ from what was asked for
        self.apply = apply  # says what it did, or raises UserError; None if there is nothing to change


def carry_out(plan: Plan, yes: bool) -> None:
    print(*plan.lines, sep="\n")
    if plan.apply and confirmed(plan.question, yes):
        print(*map(printable, plan.apply().split("\n")), sep="\n")
