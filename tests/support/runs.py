"""A run that is prepared and read without any process: for the tests of the runners' dialects."""

import json
import tomllib

from tests.support.files import put
from tower.factory.model import Runner, Tuning
from tower.runners.interface import Plan, Prices
from tower.runners.registry import preset_for

CLIS = ("claude", "codex", "gemini", "copilot")
API_URL = "http://127.0.0.1:4100"
TOKEN = "the-run-token"
_HOOK_EVENTS = {
    "claude": ("PreToolUse", "PostToolUse"),
    "codex": ("PreToolUse", "PostToolUse"),
    "gemini": ("BeforeTool", "AfterTool"),
    "copilot": ("preToolUse", "postToolUse"),
}


class Run:
    def __init__(self, root, cli=None, *, tuning=None, env=None, servers=(), plan=None, **runner):
        self.folder, self.work, self.home = root / "run", root / "work", root / "home"
        for folder in (self.folder, self.work, self.home):
            folder.mkdir(exist_ok=True)
        runner = Runner("runner", cli, **runner)
        self.preset = preset_for(runner)
        given = {
            "runner": runner,
            "agent": "builder",
            "tuning": tuning or Tuning(),
            "factory_dir": root,
            "work_dir": self.work,
            "checkout": self.work,
            "folder": self.folder,
            "instructions": put(root / "instructions.md", "Build it."),
            "env": {"HOME": str(self.home), **(env or {})},
            "api_url": API_URL,
            "token": TOKEN,
            "servers": servers,
        }
        self.plan = Plan(**given | (plan or {}))
        self.invocation = self.preset.prepare(self.plan)
        self.argv = self.invocation.argv
        self.restart()

    def restart(self):
        """Forget whatever a crashed engine would."""
        self.session = self.preset.session(self.folder, Prices())

    def read(self, *events, source="stdout"):
        lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
        return list(self.session.read(source, "".join(f"{line}\n" for line in lines).encode()))

    def written(self, name):
        return json.loads((self.folder / name).read_text())


def payload(cli, tool, arguments, *, after=False, **more):
    """What a CLI sends its hook before a call, or after it."""
    name, given = ("toolName", "toolArgs") if cli == "copilot" else ("tool_name", "tool_input")
    return {"hook_event_name": _HOOK_EVENTS[cli][after], "cwd": "/w", name: tool, given: arguments, **more}


def codex_settings(run):
    pairs = zip(run.argv, run.argv[1:], strict=False)
    given = (value.partition("=") for option, value in pairs if option == "-c")
    return {key: tomllib.loads(f"v={value}")["v"] for key, _, value in given}


def only(kind, observations):
    return [each for each in observations if isinstance(each, kind)]
