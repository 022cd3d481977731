"""Says what could not be read or kept, and how to mend it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from usagetop.store.ingest.roots import Failures, Place
from usagetop.store.model.rows import Problem
from usagetop.store.model.words import clock, counted, printable
from usagetop.store.sessions.index import Session
from usagetop.store.sessions.intake import Intake

_ACCESS = "Check that it is a regular file or folder that this user may read, and that its content is valid."


def place_problems(intake: Intake, host: str) -> Iterator[Problem]:
    """Of folders, and of the archive."""
    for folder in intake.roots.folders:
        if folder.trouble:
            message = f"The settings name {folder.path} for {folder.harness}, but {folder.trouble}."
            yield Problem(message, "Correct that entry, or remove it.", folder.path, folder.harness, host=host)
    yield from access_problems(intake.roots.failures, host)
    yield from access_problems(intake.sources.failures, host)
    if intake.archiving:
        archive = intake.archiving.archive
        if archive.trouble:
            message = printable(f"Cannot use the archive {archive.path}: {archive.trouble}.")
            fix = "Until that is mended, usage is lost when its records are deleted."
            yield Problem(message, fix, printable(archive.path), host=host)
        for path in map(printable, archive.set_aside):
            message = f"The archive was damaged, and is set aside as {path}."
            fix = "What could be read of it is in a new one. Keep or delete the damaged file, but move it away."
            yield Problem(message, fix, path, host=host)


def access_problems(failures: Mapping[Place, Failures], host: str) -> Iterator[Problem]:
    for place, causes in failures.items():
        for path, cause in sorted(causes.items()):
            message = printable(f"Cannot read {path}: {cause}.")
            yield Problem(message, _ACCESS, printable(path), place.harness, host=host)


def session_problems(session: Session, host: str, ahead_from: float = float("inf")) -> list[Problem]:
    """A record later than `ahead_from` has a wrong date."""
    problems = []
    for member in session.members.values():
        header = member.header
        if header is None or not (header.failure or header.damaged or (header.last or 0) > ahead_from):
            continue
        path = printable(member.source.path)
        if header.failure:
            message, fix = f"Cannot read {path}: {header.failure}.", _ACCESS
        elif header.damaged:
            message = f"{counted(header.damaged, 'damaged record')} in {path}: {header.damage}."
            fix = "The rest is counted. If a new version of the harness wrote this, upgrade usagetop."
        else:
            message = f"A record in {path} is dated in the future, at {clock(header.last or 0, '%Y-%m-%d %H:%M')}."
            fix = "Check the clock of this machine, and of the one that wrote it. It does not count as the last hour."
        problems.append(Problem(printable(message), fix, path, session.harness, printable(session.id), host))
    return sorted(problems, key=lambda problem: problem.message) if len(problems) > 1 else problems


def price_problems(models: Iterable[str], host: str) -> Iterator[Problem]:
    for model in sorted(set(models)):
        fix = f'Upgrade genai-prices, or give its input and output price under [prices."{model}"] in the settings.'
        yield Problem(f"No price is known for {model}, so its calls are in no cost.", fix, host=host)


def unfinished_problem(share_read: float, host: str) -> Problem:
    message = f"Only {min(share_read, 0.99):.0%} of the records were read by the deadline."
    return Problem(message, "Run it again; it goes on from there.", host=host)
