"""Says which fields of requests and results hold paths, and maps those and nothing else.

Paths that a node reported of its own disk and gets back, such as a sandbox's mounts, are in neither table.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tower.cluster.paths import Paths
from tower.factory.model import Agent, Pipeline, Runner, Tuning
from tower.factory.servers import McpServer
from tower.node.commands.interface import PipelineCommand
from tower.node.files.interface import Facts, Location, MountPlan, MountRequest, RunScope, ShellUse
from tower.node.launches.interface import CommandSpec, RunSpec, ServerSpec, SessionSpec
from tower.node.terminals.interface import ScreenSpec
from tower.rules.briefing import Assignment, Briefing, Continuation
from tower.rules.coordination.permits import Target
from tower.rules.damage.ownership import Footprint, Ownership
from tower.rules.records import Run

_T = TypeVar("_T")
Rule = Callable[[Paths, str], str] | None
"""How a field's strings are mapped. `None` is for a field that holds other records of the same table."""
Table = Mapping[type, Mapping[str, Rule]]

_PLACE, _PATH, _WORD, _BACK = Paths.place, Paths.path, Paths.word, Paths.back

_INWARD: Table = {
    Agent: {"work_dir": _PLACE, "writable": _PATH},
    Assignment: {"pipeline": None},
    Briefing: {"agent": None, "run": None, "assignment": None, "continuation": None},
    CommandSpec: {"argv": _WORD, "work_dir": _PATH, "server": None},
    Continuation: {"moved_from": _PLACE},
    Location: {"work_dir": _PLACE, "project": _PLACE},
    McpServer: {"command": _WORD, "cwd": _PATH},
    MountRequest: {
        "scope": None,
        "project": _PLACE,
        "prompt_dir": _PLACE,
        "created": _PATH,
        "lasting": _PLACE,
        "copied": _PLACE,
    },
    Ownership: {"claims": _PLACE, "named": Paths.forth, "mixed": Paths.forth},
    Pipeline: {"verify": _WORD},
    PipelineCommand: {"argv": _WORD, "work_dir": _PLACE, "original_dir": _PLACE},
    Run: {"work_dir": _PLACE, "project": _PLACE},
    Runner: {"program": _PATH, "command": _WORD, "args": _WORD},
    RunScope: {
        **dict.fromkeys(("work_dir", "repository", "declared_work_dirs"), _PLACE),
        **dict.fromkeys(("factory_dir", "factory_files"), _PLACE),
        **dict.fromkeys(("writable", "paths"), _PATH),
    },
    RunSpec: {
        **dict.fromkeys(("work_dir", "checkout", "factory_dir"), _PLACE),
        **dict.fromkeys(("session", "briefing", "tuning")),
    },
    ScreenSpec: {"run": None, "runner": None, "tuning": None, "factory_dir": _PLACE, "checkout": _PLACE},
    ServerSpec: {"declared": None, "factory_dir": _PLACE},
    SessionSpec: {"runner": None},
    ShellUse: {"scope": None},
    Tuning: {"args": _WORD},
}
_OUTWARD: Table = {
    Facts: {"edited": None, "footprint": None},
    Footprint: {"named": _BACK, "moves": _BACK},
    Location: {"work_dir": _BACK, "project": _BACK},
    MountPlan: {"private": _BACK},
    Target: {"name": _BACK, "path": _BACK},
}


def inward(paths: Paths, value: _T) -> _T:
    """Return part of a request with the node's paths."""
    mapped: _T = _mapped(paths, _INWARD, value, None)
    return mapped


def outward(paths: Paths, value: _T) -> _T:
    """Return a result with the engine's paths."""
    mapped: _T = _mapped(paths, _OUTWARD, value, None)
    return mapped


class Mapped:
    """Serves each method of a part that a subclass does not, with its arguments and result mapped."""

    def __init__(self, part: object, paths: Paths) -> None:
        self._part = part
        self._paths = paths

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._part, name)
        if name.startswith("_") or not inspect.iscoroutinefunction(method):
            raise AttributeError(f"{name} is no request")

        async def mapped(*arguments: object, **keywords: object) -> object:
            keywords = {key: inward(self._paths, value) for key, value in keywords.items()}
            return outward(self._paths, await method(*inward(self._paths, arguments), **keywords))

        return mapped


def _mapped(paths: Paths, table: Table, value: Any, rule: Rule) -> Any:
    """Of a mapping, only the keys are mapped."""
    if fields := table.get(type(value)):
        return replace(
            value,
            **{name: _mapped(paths, table, getattr(value, name), each) for name, each in fields.items()},
        )
    if type(value) in (tuple, list, set, frozenset):
        return type(value)(_mapped(paths, table, each, rule) for each in value)
    if rule and isinstance(value, Mapping):
        return {rule(paths, key): each for key, each in value.items()}
    if rule and isinstance(value, str | Path):
        return type(value)(rule(paths, str(value)))
    return value
