"""What is used of Mux's `config.json`."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct, field

from usagetop.readers.io.files import read_json
from usagetop.readers.ledger import as_text

_ACTIVE = ("queued", "starting", "running", "awaiting_report")


class _Runtime(Struct):
    type: Any = None
    src_base_dir: Any = field(default=None, name="srcBaseDir")


class Entry(Struct, rename="camel"):
    """A workspace."""

    id: Any = None
    name: Any = None
    title: Any = None
    path: Any = None
    created_at: Any = None
    archived_at: Any = None
    unarchived_at: Any = None
    reported_at: Any = None
    parent_workspace_id: Any = None
    agent_type: Any = None
    task_status: Any = None
    task_execution_status: Any = None
    task_model_string: Any = None
    runtime_config: _Runtime | None = None

    @property
    def is_archived(self) -> bool:
        return iso_seconds(self.archived_at) > iso_seconds(self.unarchived_at)

    @property
    def has_active_task(self) -> bool:
        return self.task_status in _ACTIVE or self.task_execution_status in _ACTIVE

    @property
    def branch(self) -> str | None:
        """A workspace is named after its branch, unless it works in the project's own folder."""
        runtime = self.runtime_config
        return as_text(self.name) if runtime and (runtime.type != "local" or runtime.src_base_dir) else None


class _Project(Struct):
    workspaces: list[Entry] = []


class _Ai(Struct, rename="camel"):
    auto_compaction_threshold_by_model: dict[str, Any] = {}


class _Preferences(Struct):
    ai: _Ai | None = None


class _ConfigFile(Struct, rename="camel"):
    projects: list[tuple[str, _Project]] = []
    user_preferences: _Preferences | None = None


class Config(NamedTuple):
    entries: dict[str, Entry]
    thresholds: dict[str, Any]


def read_config(path: str) -> Config:
    config = read_json(path, _ConfigFile)
    entries = {str(entry.id): entry for _, project in config.projects for entry in project.workspaces}
    ai = config.user_preferences.ai if config.user_preferences else None
    return Config(entries, ai.auto_compaction_threshold_by_model if ai else {})


def iso_seconds(value: object) -> float:
    try:
        return datetime.fromisoformat(str(value)).timestamp() if value else 0
    except (ValueError, OverflowError, OSError):
        return 0
