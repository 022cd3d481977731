"""What is read and kept, for `doctor` and `forget`."""

from __future__ import annotations

from collections.abc import Mapping

from usagetop.readers.base import Source
from usagetop.readers.io.repository import project_of
from usagetop.readers.registry import HARNESSES
from usagetop.store.disk.cache import Cache
from usagetop.store.ingest.archiving import Archiving, is_archived
from usagetop.store.model.diagnostics import ArchiveState, Diagnostics, Expiry, Forgettable, HarnessRead
from usagetop.store.model.report import Report
from usagetop.store.model.rows import DAY
from usagetop.store.model.words import printable
from usagetop.store.sessions.index import SessionKey
from usagetop.store.sessions.intake import Intake
from usagetop.store.views.row import Subject


def diagnose(intake: Intake, subjects: Mapping[SessionKey, Subject], cache: Cache) -> Diagnostics:
    harnesses = {}
    for name in HARNESSES:
        sources = [source for source in intake.wanted.values() if source.harness == name and not is_archived(source)]
        facts = [subject.tally.facts for key, subject in subjects.items() if key[0] == name and subject.tally]
        versions = sorted({printable(each.version) for each in facts if each.version})
        harnesses[name] = HarnessRead(len(sources), sum(source.size for source in sources), tuple(versions))
    archive = _archive_state(intake, intake.archiving) if intake.archiving else None
    return Diagnostics(cache.path, cache.trouble, archive, harnesses)


def _archive_state(intake: Intake, archiving: Archiving) -> ArchiveState:
    archive, roots = archiving.archive, archiving.shown_roots()
    marks = {path: mark for root in roots for _, path, _, mark, _ in archive.entries(root.id, 0)}
    intake.sources.scan(0)
    intake.ledgers.load_headers([path for path in intake.sources.known if path not in intake.ledgers.headers])

    def is_lacking(source: Source) -> bool:
        header = intake.ledgers.headers.get(source.path)
        if header is None or header.signature != source.signature:
            return source.path not in marks or header is not None
        return header.last is not None and marks.get(source.path) != header.mark

    lacking = list(filter(is_lacking, intake.sources.known.values()))
    expiries = []
    for name, harness in HARNESSES.items():
        times = [source.mtime for source in lacking if source.harness == name]
        if times and harness.deletes_after_days:
            expiries.append(Expiry(name, len(times), min(times) + harness.deletes_after_days * DAY))
    reach = archive.reach([root.id for root in roots])
    return ArchiveState(archive.path, reach.size, reach.first, len(lacking), tuple(expiries), tuple(archive.set_aside))


def forgettable(intake: Intake, report: Report) -> list[Forgettable]:
    """`intake` has just read everything for that report."""
    if intake.archiving is None:
        return []
    archive, index = intake.archiving.archive, intake.index
    if archive.trouble:
        raise OSError(f"Cannot use the archive {archive.path}: {archive.trouble}.")
    entries: dict[SessionKey, list[int]] = {}
    ends: dict[SessionKey, float] = {}
    for root in intake.archiving.shown_roots():
        for entry, _, session_id, _, last in archive.entries(root.id, 0):
            key = index.session_of((root.harness, session_id))
            entries.setdefault(key, []).append(entry)
            ends[key] = max(last, ends.get(key, last))
    described = {(each.harness, each.id): each for each in report.sessions}
    found = []
    for (harness, name), ids in entries.items():
        session, about = index.sessions.get((harness, name)), described.get((harness, printable(name)))
        sources = [member.source for member in session.members.values()] if session else []
        found.append(
            Forgettable(
                id=printable(name),
                harness=harness,
                title=about.title if about else None,
                project=project_of(about.cwd) if about and about.cwd else None,
                first=archive.first_of(ids),
                last=ends[harness, name],
                entries=tuple(ids),
                records=tuple(printable(source.path) for source in sources if not is_archived(source)),
            )
        )
    return found
