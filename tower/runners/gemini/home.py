"""Builds a run's home for Gemini CLI: links to all of the user's, around the few files that are the run's own."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from tower.process.readable import IfReadable
from tower.runners.gemini import extensions, settings
from tower.runners.gemini.overlay import link_all
from tower.runners.gemini.setup import GeminiSetup
from tower.runners.interface import Plan
from tower.runners.launch import wiring
from tower.runners.sessions import fields

HOME = "home"
CHATS = "chats"

_BY_PROJECT = ("acknowledgments/agents.json", "extensions/extension-enablement.json")
"""The user's choices for each project, by its path."""
_OWN = ("settings.json", settings.AGENT_PROMPT, "tmp", "history", "projects.json", *_BY_PROJECT)


def build(plan: Plan, setup: GeminiSetup, instructed_by: Collection[str]) -> Path:
    ours = plan.folder / HOME / ".gemini"
    hooked = extensions.with_hooks_left_out(setup)
    own = [*_OWN, *(f"extensions/{each.name}" for each in hooked)]
    if "mcp" not in plan.runner.load:
        # It would switch off a server of the factory's that has the name of one of the user's.
        own.append("mcp-server-enablement.json")
    link_all(setup.home, ours.parent, but=[PurePath(".gemini")])
    _mirror(setup.folder, ours, own, instructed_by)
    for each in hooked:
        is_linked = each.folder != setup.folder / "extensions" / each.name
        left_out = [extensions.HOOKS, *([extensions.ORIGIN] if is_linked else [])]
        _mirror(each.folder, ours / "extensions" / each.name, left_out, instructed_by)
    for name in _BY_PROJECT:
        _copy_for_worktree(plan, setup.folder / name, ours / name)
    wiring.write(ours / "settings.json", settings.for_run(plan, setup))
    wiring.write(ours / settings.AGENT_PROMPT, _agent_prompt(plan))
    _make_scratch(plan, setup, ours / "tmp/project")
    return ours.parent


def build_for_operator(plan: Plan, setup: GeminiSetup) -> Path:
    """The user's own home, but with the conversation's records, which the CLI looks for nowhere else."""
    ours = plan.folder / HOME / ".gemini"
    link_all(setup.home, ours.parent, but=[PurePath(".gemini")])
    link_all(setup.folder, ours, but=map(PurePath, ("tmp", "history", "projects.json")))
    _make_scratch(plan, setup, ours / "tmp/project")
    return ours.parent


def chats(plan: Plan) -> Path:
    """Return the folder of the conversation's records, which outlasts the run and its home."""
    return (plan.conversation.folder if plan.conversation else plan.folder) / CHATS


def project_memory(setup: GeminiSetup) -> Path | None:
    """Return the folder of the notes that the CLI keeps on this project for the user."""
    with IfReadable():
        projects = fields.parse((setup.folder / "projects.json").read_bytes())
        if name := fields.text(projects, "projects", str(setup.checkout)):
            return setup.folder / "tmp" / name / "memory"
    return None


def _mirror(source: Path, target: Path, own: Iterable[str], instructed_by: Collection[str]) -> None:
    """Instruction files are copied, because the CLI imports none through a link that leaves their folder."""
    left_out, real = list(map(PurePath, own)), os.path.realpath(source)
    inside = (Path(path).relative_to(real) for path in instructed_by if Path(path).is_relative_to(real))
    copied = [path for path in inside if not any(map(path.is_relative_to, left_out))]
    link_all(source, target, but=[*left_out, *copied])
    for path in copied:
        shutil.copyfile(source / path, target / path)


def _copy_for_worktree(plan: Plan, source: Path, target: Path) -> None:
    checkout, work_dir = (
        json.dumps(str(path), ensure_ascii=False)[1:-1] for path in (plan.checkout, plan.work_dir)
    )
    with suppress(FileNotFoundError):
        text = source.read_text(encoding="utf-8", errors="replace")
        wiring.write(target, re.sub(rf'(?<=["!]){re.escape(checkout)}(?=["/])', lambda _: work_dir, text))


def _agent_prompt(plan: Plan) -> str:
    """Repeat the prompt as an instruction file, which a compression keeps. In a code block, `@` imports nothing."""
    if not (prompt := plan.instructions.read_text(encoding="utf-8").strip()):
        return ""
    fence = "```" + max(re.findall("`+", prompt), key=len, default="")
    return f"These are the main agent's instructions. A subagent does only its own task.\n{fence}\n{prompt}\n{fence}\n"


def _make_scratch(plan: Plan, setup: GeminiSetup, link: Path) -> None:
    """Send saved output and plans where the agent may use them, but not the chat records, which are the meter."""
    scratch = plan.folder / "scratch"
    wiring.write(scratch / ".project_root", str(plan.work_dir))
    chats(plan).mkdir(mode=0o700, parents=True, exist_ok=True)
    if plan.conversation:
        (plan.folder / CHATS).symlink_to(chats(plan))
    (scratch / "chats").symlink_to(plan.folder / CHATS)
    link.parent.mkdir()
    link.symlink_to(scratch)
    if (memory := project_memory(setup)) and memory.is_dir():
        shutil.copytree(memory, scratch / "memory", symlinks=True)
