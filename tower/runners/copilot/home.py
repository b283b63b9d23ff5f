"""Makes a run's `COPILOT_HOME`, since no option of Copilot's leaves out the user's hooks.

It links to all that the user's own folder holds, apart from what starts programs outside the gate. It trusts no
folder, so a repository's hooks and servers load only through the variables that ask for them.
"""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from tower.factory.model import Extension
from tower.runners.copilot import agents
from tower.runners.copilot.settings import LOCAL, CopilotSettings
from tower.runners.interface import Json, Plan
from tower.runners.launch import wiring
from tower.runners.launch.checkout import root_of
from tower.runners.sessions import fields

HOME = "home"
SESSIONS = "session-state"
STORE = "session-store.db"
WRITTEN = (SESSIONS, "logs", "mcp-oauth-config", "plugin-data")
"""All that a sandboxed run can write in the user's folder, where a new file could choose the next run's provider."""
RESTRICTIONS = ("deniedUrls", "disabledSkills", "disabledMcpServers")
"""The lists that a repository can add to. Copilot ignores its additions when the prompt is piped in."""
_STARTING_PROGRAMS: Mapping[Extension, str] = {
    "hooks": "hooks",
    "mcp": "mcp-config.json mcp-config",
    "plugins": "extensions installed-plugins installedPlugins installed_plugins enabledPlugins",
}
"""The entries of the folder, and the keys of its two settings files. Older versions wrote keys in snake case."""
_TRUST = ("trustedFolders", "trusted_folders")
# Saved approvals would let a call run if Tower's hook timed out.
_NEVER_LINKED = ("settings.json", "config.json", "permissions-config.json", "permissions-config")


def make(plan: Plan, settings: CopilotSettings) -> Path:
    home, own = plan.folder / HOME, settings.own
    wiring.write(home / "settings.json", _user_settings(plan, settings))
    # Without this it exits, silently, when the sandbox keeps it from writing the file.
    launched = {"firstLaunchAt": time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())}
    wiring.write(home / "config.json", {**launched, **_kept(plan, settings.state)})
    # These are linked even before they exist, so that the user can resume and search the run's session.
    own.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in (SESSIONS, "logs"):
        (own / name).mkdir(mode=0o700, exist_ok=True)
    # SQLite writes beside its file, so a sandboxed run has a store of its own.
    unlinked = {*_NEVER_LINKED, *_left_out(plan), *([STORE] if plan.sandboxed else [])}
    for name in {STORE, *os.listdir(own)} - unlinked:
        if not name.endswith(("-wal", "-shm", ".lock")):
            (home / name).symlink_to(own.absolute() / name)
    return home


def _user_settings(plan: Plan, settings: CopilotSettings) -> Json:
    made = _kept(plan, settings.user)
    made |= {key: settings.united(key) for key in RESTRICTIONS}
    made["disabledMcpServers"] = [
        name for name in settings.united("disabledMcpServers") if name != wiring.TOWER
    ]
    if starting := list(agents.left_out(plan.runner.load, settings.own, plan.work_dir)):
        theirs = fields.table(settings.user, "subagents")
        names = (name for agent in starting for name in agent.names)
        disabled = [*fields.items(theirs, "disabledSubagents"), *dict.fromkeys(names)]
        made["subagents"] = {**theirs, "disabledSubagents": disabled}
    # Unlike the option and the variable, this keeps a version that the user has already updated to.
    made["autoUpdate"] = False
    if "hooks" in plan.runner.load and settings.trusted and not (root_of(plan.work_dir) / LOCAL).exists():
        layers = (settings.user, settings.repository[root_of(plan.checkout) / LOCAL])
        events = dict.fromkeys(event for layer in layers for event in fields.table(layer, "hooks"))
        made["hooks"] = {
            event: [hook for layer in layers for hook in fields.items(layer, "hooks", event)]
            for event in events
        }
    return made


def _left_out(plan: Plan) -> set[str]:
    unloaded = (names for kind, names in _STARTING_PROGRAMS.items() if kind not in plan.runner.load)
    return {*_TRUST, *" ".join(unloaded).split()}


def _kept(plan: Plan, settings: Json) -> dict[str, object]:
    left_out = _left_out(plan)
    return {key: value for key, value in settings.items() if key not in left_out}
