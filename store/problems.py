"""Says what could not be read, and how to mend it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from usagetop.store.catalog import Catalog
from usagetop.store.model.rows import Problem
from usagetop.store.model.words import counted, printable

_ACCESS = "Check that it is a regular file or folder that this user may read."


def reading_problems(catalog: Catalog, host: str) -> Iterator[Problem]:
    for (harness, _), failures in catalog.sources.failures.items():
        yield from access_problems(harness, failures, host)
    for (harness, session), group in catalog.groups.items():
        for source in group.sources:
            head = catalog.shelf.heads.get(source.path)
            if head is None or not (head.failure or head.damaged):
                continue
            path = printable(source.path)
            if head.failure:
                message, fix = f"Cannot read {path}: {head.failure}.", _ACCESS
            else:
                message = f"{counted(head.damaged, 'damaged record')} in {path}: {head.damage}."
                fix = "The rest is counted. If a new version of the harness wrote this, upgrade usagetop."
            yield Problem(printable(message), fix, path, harness, printable(session), host)


def access_problems(harness: str, failures: Mapping[str, str], host: str) -> Iterator[Problem]:
    for path, cause in sorted(failures.items()):
        yield Problem(printable(f"Cannot read {path}: {cause}."), _ACCESS, printable(path), harness, host=host)


def price_problems(models: Iterable[str], host: str) -> Iterator[Problem]:
    for model in sorted(set(models)):
        fix = f'Upgrade genai-prices, or give its input and output price under [prices."{model}"] in the settings.'
        yield Problem(f"No price is known for {model}, so its calls are in no cost.", fix, host=host)


def unfinished_problem(share_read: float, host: str) -> Problem:
    message = f"Only {min(share_read, 0.99):.0%} of the records were read by the deadline."
    return Problem(message, "Run it again; it goes on from there.", host=host)
