"""Turns Claude Code's tool calls into Tower's."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from tower.rules.calls import READ, Call, unclassed, unknown
from tower.rules.files.shown import mentions
from tower.runners.claude import extensions
from tower.runners.interface import Json
from tower.runners.sessions import fields, tools
from tower.runners.sessions.journal import Journal
from tower.runners.sessions.stream import placed

GATED: Mapping[str, tools.Reader] = {
    "Read": tools.reads("file_path"),
    "Grep": tools.searches("path"),
    "Edit": tools.edits("file_path"),
    "Write": tools.edits("file_path"),
    "NotebookEdit": tools.edits("notebook_path"),
    "Bash": tools.runs("command"),
    "WebFetch": tools.fetches("url"),
    "WebSearch": tools.searches_the_web,
}
_TOOLS = {
    **GATED,
    **tools.bookkeeping(
        "Glob TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell ToolSearch "
        "EnterPlanMode ExitPlanMode ListMcpResourcesTool ReportFindings ListAgents ScheduleWakeup "
        "CronList CronDelete StructuredOutput"
    ),
}
SWITCHED_OFF = ("EnterWorktree", "ExitWorktree", "CronCreate", "RemoteTrigger", "PushNotification")
"""Tools that would move work out of the run's folder, or past its end."""
_OWN_CONFIGURATION = {".claude", ".claude.json", ".mcp.json", ".git"}


def own_call(payload: Json, journal: Journal) -> Call:
    """Build the call for a tool of the CLI's own."""
    name, arguments = fields.text(payload, "tool_name"), fields.table(payload, "tool_input")
    match name:
        case "Agent" | "Task" if arguments.get("isolation") != "remote":
            agent = fields.text(arguments, "subagent_type")
            return _reading(extensions.read_by_agent(agent, _folders(journal)), payload, journal)
        case "Workflow" if "remote" not in fields.text(arguments, "script"):
            return _reading([fields.text(arguments, "scriptPath")], payload, journal)
        case "SendMessage" if fields.text(arguments, "to") in ("main", *journal["subagent"]):
            return tools.keeps_books(arguments)
        case "Agent" | "Task" | "Workflow" | "SendMessage":
            # It reaches the cloud or another session, where no hook applies.
            return unknown(name, arguments)
        case "Skill":
            paths = extensions.read_by_skill(fields.text(arguments, "skill"), _folders(journal))
            return _reading([*paths, *mentions(fields.text(arguments, "args"))], payload, journal)
        case "Monitor" if "command" in arguments:
            return replace(placed(GATED["Bash"](arguments), payload), in_background=True)
        case "Monitor" | "ReadMcpResourceTool":
            return unknown(name, arguments)
    return placed(_TOOLS[name](arguments), payload) if name in _TOOLS else unclassed(name, arguments)


def edits_a_protected_path(payload: Json, work_dir: str) -> bool:
    """Whether the CLI asks only because it guards the path, as it does `.vscode/`.

    It suggests no change of mode when the cause is an `ask` rule. Its own configuration and git's stay guarded.
    """
    if payload.get("tool_name") not in ("Edit", "Write"):
        return False
    path = Path(os.path.realpath(os.path.join(work_dir, fields.text(payload, "tool_input", "file_path"))))
    return (
        any(
            fields.text(each, "mode") == "acceptEdits"
            for each in fields.items(payload, "permission_suggestions")
        )
        and path.is_relative_to(work_dir)
        and _OWN_CONFIGURATION.isdisjoint(map(str.lower, path.relative_to(work_dir).parts))
    )


def _folders(journal: Journal) -> list[Path]:
    """Return where skills may be. The CLI also finds them above each file that the agent has touched."""
    above = {each for folder in map(Path, journal["visited"]) for each in (folder, *folder.parents)}
    return [*map(Path, journal["skills"]), *(folder / ".claude" for folder in above)]


def _reading(words: Iterable[str], payload: Json, journal: Journal) -> Call:
    """Build the call for a tool that puts files before the model, without a call for each."""
    arguments = fields.table(payload, "tool_input")
    [home], folders = journal["home"], (fields.text(payload, "cwd"), *journal["work_dir"])
    paths = (
        os.path.join(home, word[2:]) if word.startswith("~/") else os.path.join(folder, word)
        for word in words
        for folder in folders
    )
    files = tuple(dict.fromkeys(filter(os.path.isfile, paths)))
    return Call(READ, arguments, paths=files) if files else tools.keeps_books(arguments)
