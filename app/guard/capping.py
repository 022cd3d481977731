"""Writes a cap into a harness's settings, and takes it out again."""

from __future__ import annotations

import os
from collections.abc import Sequence

import orjson

from usagetop.app.errors import UserError
from usagetop.app.guard import exclusion, history
from usagetop.app.guard.history import Replaced
from usagetop.app.guard.looking import Target, look_at, own_folder, refusals_as_errors, snapshot_now
from usagetop.app.guard.plan import Plan
from usagetop.app.guard.settings_file import SettingsFile
from usagetop.readers.control import LastingCap, Refusal
from usagetop.readers.presence import suggested_cap
from usagetop.readers.registry import HARNESSES
from usagetop.store.model import words
from usagetop.store.model.rows import Row
from usagetop.store.options import Options

# A compaction leaves the opening prompt and a summary. With less room than this, the next one follows at once.
_LEAST_ROOM = 20_000
_SESSIONS_SHOWN = 10
_NO_COPY = "The file can hold API keys, so no copy of it is kept: only the values above, for an undo."


def plan_cap(
    row: Row, options: Options, everywhere: bool = False, undo: bool = False, tokens: int | None = None
) -> Plan:
    target, others = look_at(row, options)
    if undo:
        return _plan_undo(target, options, everywhere)
    with refusals_as_errors():
        return _plan(target, others, options, everywhere, tokens or suggested_cap(target.row.stats.context_window))


def _plan(target: Target, others: list[Target], options: Options, everywhere: bool, tokens: int) -> Plan:
    reader, label = target.subject.reader, HARNESSES[target.row.harness].label
    cap = _checked_cap(target, tokens)
    path = cap.user_file if everywhere else cap.project_file or cap.user_file
    is_local = path != cap.user_file
    if is_local and not os.path.isdir(target.subject.presence.cwd or target.facts.cwd or ""):
        raise Refusal(f"Its folder, {target.row.cwd}, does not exist. Cap it everywhere instead (--everywhere).")
    file = SettingsFile(path, cap.format, own_folder(options), may_be_copied=cap.may_be_copied)
    if stronger := _overriding(target, path):
        raise Refusal(f"A cap in {path} would be overridden by {stronger}. Change that instead.")
    changes = [_set(file, keys, value) for keys, value in cap.values.items() if file.get(*keys) != value]
    if not changes:
        later = "" if reader.caps_in_place else " A session that began before it needs a resume."
        return Plan([f"{path} already has that cap.{later}"])
    file.history.capped_for = [*{*file.history.capped_for, _scope(target, everywhere), _scope(target, not is_local)}]

    where = f"in {target.row.project_name}" if is_local else "everywhere"
    lines = [f"This caps {label} at {words.tokens(tokens)} {where}."]
    if not (is_local or everywhere):
        lines.append(f"{label} would obey no such setting for this project alone.")
    lines += [f"In {path}{'' if file.exists else ' (a new file)'}:", *changes]
    if file.exists and not cap.may_be_copied:
        lines.append(_NO_COPY)
    hidden = exclusion.needed_for(path) if is_local else None
    if hidden:
        file.history.exclusion = hidden
        lines.append(f"The file is listed in {hidden[0]}, so that it is not committed.")
    if reader.caps_in_place:
        lines += [*_reach(target, others, cap, tokens, path), _after_undo(target)]
        effect = "Running sessions take it up within seconds."
    else:
        effect = f"It takes a resume: a running {label} session does not take it up."
        lines.append(effect)
    lines += filter(None, [cap.note])

    def apply() -> str:
        if hidden:
            exclusion.add(*hidden)
        try:
            backup = file.save()
        except UserError:
            if hidden:
                exclusion.remove(*hidden)
            raise
        snapshot_now(options)  # so that the rows remember the cap, should it leave the file again
        return f"Capped at {words.tokens(tokens)} {where}. {effect}{_backup_line(backup)}"

    return Plan(lines, "Write it?", apply, title=f"Set a cap {where}?")


def _checked_cap(target: Target, tokens: int) -> LastingCap:
    subject, window = target.subject, target.row.stats.context_window
    cap = subject.reader.lasting_cap(subject.root, target.facts, subject.presence, tokens)
    if cap is None:
        raise Refusal(f"{HARNESSES[target.row.harness].label} has no setting for a cap. {target.row.advice}".strip())
    if window and tokens >= window:
        raise Refusal(f"Its window is {words.tokens(window)}, so {words.tokens(tokens)} would be no cap. Give less.")
    _check_room(target, cap, tokens)
    return cap


def _check_room(target: Target, cap: LastingCap, tokens: int) -> None:
    start, compacts_at = target.facts.first_context or 0, cap.compacts_at or tokens
    if compacts_at < start + _LEAST_ROOM:
        least = -(-(start + _LEAST_ROOM + tokens - compacts_at) // 10_000) * 10
        raise Refusal(
            f"That cap would thrash: {target.row.name} began with {words.tokens(start)} of context, and would "
            f"compact at {words.tokens(compacts_at)}, again and again. Give at least --tokens {least}k."
        )


def _overriding(target: Target, path: str) -> str | None:
    subject = target.subject
    return subject.reader.overriding(subject.root, target.facts, subject.presence, path)


def _reach(target: Target, others: list[Target], cap: LastingCap, tokens: int, path: str) -> list[str]:
    reached, missed = [target] if target.row.process else [], []
    for other in others:
        subject = other.subject
        if (other.row.harness, subject.root) != (target.row.harness, target.subject.root):
            continue
        own = subject.reader.lasting_cap(subject.root, other.facts, subject.presence, tokens)
        if own is None or path not in (own.user_file, own.project_file):
            continue
        if stronger := _overriding(other, path):
            missed.append(f"It does not reach {other.row.short_id}, because of {stronger}.")
        else:
            _check_room(other, own, tokens)
            reached.append(other)
    if not reached:
        return ["It reaches no running session now.", *missed]
    lines = [f"It reaches {words.counted(len(reached), 'running session')}, subagents included:"]
    for row in (each.row for each in reached[:_SESSIONS_SHOWN]):
        is_past = (row.stats.context_tokens or 0) >= (cap.compacts_at or tokens)
        size = f"{words.tokens(row.stats.context_tokens)}{', compacts at its next call' if is_past else ''}"
        lines.append(f"  {row.short_id}  {row.title or row.project_name} ({size})")
    if len(reached) > _SESSIONS_SHOWN:
        lines.append(f"  and {len(reached) - _SESSIONS_SHOWN:,} more")
    return [*lines, *missed]


def _set(file: SettingsFile, keys: tuple[str, ...], value: object) -> str:
    present = file.get(*keys)
    own = next((each for each in file.history.cap if each.keys == keys and each.ours == present), None)
    others = [each for each in file.history.cap if each.keys != keys]
    file.history.cap = [*others, Replaced(keys, value, own.earlier if own else present)]
    file.set(keys, value)
    return _change_line(keys, present, value)


def _change_line(keys: Sequence[str], old: object, new: object) -> str:
    before, after = ("not set" if value is None else orjson.dumps(value).decode() for value in (old, new))
    return f"  {'.'.join(keys)}: {before} → {after}"


def _after_undo(target: Target) -> str:
    reader = target.subject.reader
    if reader.caps_in_place and reader.configured_by_files:
        return "A running session takes up an undo too."
    return "A running session keeps the cap after an undo, until it is started again."


def _backup_line(backup: str | None) -> str:
    return f"\nThe file as it was: {backup}" if backup else ""


def _scope(target: Target, everywhere: bool) -> str:
    """What a cap was asked for, by which an undo finds it."""
    return f"{target.row.harness} {target.subject.root}" + ("" if everywhere else f" {target.row.project}")


def _plan_undo(target: Target, options: Options, everywhere: bool) -> Plan:
    folder = own_folder(options)
    capped = [each for each in history.recall_all(folder) if each.cap]
    files = [
        SettingsFile(each.path, each.format, folder, may_be_copied=each.may_be_copied)
        for each in capped
        if _scope(target, everywhere) in each.capped_for
    ]
    lines = []
    for file in files:
        changes = [_restore(file, each) for each in file.history.cap if file.get(*each.keys) == each.ours]
        lines += [f"This takes usagetop's cap out of {file.path}:", *changes] if changes else []
        file.history.cap, file.history.capped_for = [], []
        file.tidy()
    if not lines:
        if files:
            return Plan([f"The cap in {files[0].path} is no longer the one that usagetop wrote, so it stays."])
        if any(_scope(target, not everywhere) in each.capped_for for each in capped):
            other = "for its project only; leave out" if everywhere else "everywhere; add"
            raise UserError(f"usagetop has capped it {other} --everywhere.")
        return Plan(["usagetop has written no cap there, so there is nothing to undo."])

    def apply() -> str:
        backups = ""
        for file in (each for each in files if each.is_changed):
            backups += _backup_line(file.save())
            is_left_behind = bool(file.history.made) and os.path.exists(file.path)  # others have written to it
            if file.history.exclusion and not is_left_behind:
                exclusion.remove(*file.history.exclusion)
        return f"Undone. {_after_undo(target)}{backups}"

    return Plan([*lines, _after_undo(target)], "Undo it?", apply)


def _restore(file: SettingsFile, replaced: Replaced) -> str:
    if replaced.earlier is None:
        file.remove(replaced.keys)
    else:
        file.set(replaced.keys, replaced.earlier)
    return _change_line(replaced.keys, replaced.ours, replaced.earlier)
