"""The pages of a session's drill-down, which `usagetop info` prints one after another."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Problem
from usagetop.widgets.text import verdict
from usagetop.widgets.text.line import Line, rule
from usagetop.widgets.text.pages.calls import calls_page
from usagetop.widgets.text.pages.spend import spend_page
from usagetop.widgets.text.pages.subagents import subagents_page
from usagetop.widgets.text.pages.summary import verdict_page
from usagetop.widgets.text.pages.timeline import charts_page
from usagetop.widgets.text.pages.why import why_page

__all__ = ["calls_page", "charts_page", "every_page", "spend_page", "subagents_page", "verdict_page", "why_page"]

_CHARTS_HEIGHT, _CALLS_PRINTED = 20, 15


def every_page(detail: Detail, problems: Sequence[Problem], width: int) -> list[Line]:
    lines = [verdict.title(detail.row, detail.now, width), *verdict_page(detail, problems, width), []]
    lines += charts_page(detail, width, _CHARTS_HEIGHT)
    sections = (
        ("Why the context is this large", detail.context_parts and why_page(detail, width)),
        ("Subagents", detail.subagents and subagents_page(detail, width)),
        ("Spend by model and bucket", detail.models and spend_page(detail, width)),
        ("Latest calls", detail.calls and calls_page(detail, width, _CALLS_PRINTED)),
    )
    for title, page in sections:
        if page:
            lines += [[], rule([(title, "head")], width), *page]
    return lines
