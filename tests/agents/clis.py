"""The four real agent CLIs: how each is pointed at the scripted model, and what it calls its tools."""

import json
from pathlib import Path

from tests.support.model_server import Use

INSTALLED = Path(__file__).parents[2] / ".cache/agents/node_modules/.bin"
"""Where `tests/agents/run` puts the CLIs, `mcp-server-filesystem` and `mcp-server-everything`."""
PINNED = json.loads(Path(__file__).with_name("package.json").read_text())["dependencies"]
KEY = "dummy-key-for-the-scripted-model"


class Cli:
    """A method such as `shell`, `edit` or `mcp` gives the step of a script that uses that tool.

    `delegate` gives a list of steps, which start a subagent and wait for it.
    """

    name: str
    key_name: str
    model: str
    """The model that it asks for when the factory names none."""
    instructions: str
    """The file that it takes a project's instructions from."""
    bare: str
    """The arguments with which a user runs it unattended: tools are allowed, and deny rules still hold."""

    def env(self, url):
        """Points it at the scripted model, with telemetry and updates off."""
        return {}

    def settings(self, url):
        """The same, for what it takes only from files in the user's home."""
        return {}

    def __repr__(self):
        return self.name


class Claude(Cli):
    name, key_name, instructions = "claude", "ANTHROPIC_API_KEY", "CLAUDE.md"
    model = "claude-opus-5-6"
    bare = "-p --permission-mode acceptEdits --allowedTools Bash,Read,Edit,Write,Skill,Agent,WebFetch"

    def env(self, url):
        quick = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "3"}
        return {"ANTHROPIC_BASE_URL": url, **quick}

    def shell(self, command):
        return Use("Bash", {"command": command})

    def read(self, path):
        return Use("Read", {"file_path": str(path)})

    def search(self, pattern):
        return self.shell(f"grep -r {pattern} .")

    def listing(self):
        return self.shell("ls -a")

    def edit(self, path, old, new):
        return Use("Edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def write(self, path, text):
        return Use("Write", {"file_path": str(path), "content": text})

    def mcp(self, server, tool, /, **arguments):
        return Use(f"mcp__{server}__{tool}", arguments)

    def delegate(self, prompt):
        task = {"description": "Help", "prompt": prompt, "run_in_background": False}
        return [Use("Agent", task | {"subagent_type": "general-purpose"})]


class Codex(Cli):
    name, key_name, instructions = "codex", "CODEX_API_KEY", "AGENTS.md"
    model = "gpt-6.3-astra"
    bare = "exec --sandbox danger-full-access"

    def settings(self, url):
        provider = f'{{ name = "scripted", base_url = "{url}/v1", requires_openai_auth = true }}'
        config = f"""
            model_provider = "scripted"
            model_providers.scripted = {provider}
            chatgpt_base_url = "{url}"
            analytics.enabled = false
            # The scratch home is in /tmp, where its sandbox would also leave empty folders.
            sandbox_workspace_write.exclude_slash_tmp = true
        """
        return {".codex/config.toml": config}

    def shell(self, command):
        return Use("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def read(self, path):
        return self.shell(f"cat {path}")

    def search(self, pattern):
        return self.shell(f"grep -r {pattern} .")

    def listing(self):
        return self.shell("find . -type f")

    def edit(self, path, old, new):
        return _patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")

    def write(self, path, text):
        return _patch(f"*** Add File: {path}" + "".join(f"\n+{line}" for line in text.splitlines()))

    def cell(self, command):
        """A shell command from inside a JavaScript cell, which is how its default model calls tools."""
        return Use("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")

    def mcp(self, server, tool, /, **arguments):
        return Use(tool.replace("-", "_"), arguments, namespace=f"mcp__{server}")

    def delegate(self, prompt):
        return [
            Use(
                "spawn_agent", {"task_name": "help", "message": prompt, "fork_turns": "none"}, "collaboration"
            ),
            Use("wait_agent", {"timeout_ms": 60_000}, "collaboration"),
        ]


class Gemini(Cli):
    name, key_name, instructions = "gemini", "GEMINI_API_KEY", "GEMINI.md"
    model = "gemini-2.5-pro"
    bare = "--skip-trust --approval-mode yolo"

    def env(self, url):
        return {"GOOGLE_GEMINI_BASE_URL": url}

    def settings(self, url):
        # With no model named, it first asks a model which one to use.
        settings = {"privacy": {"usageStatisticsEnabled": False}, "model": {"name": self.model}}
        settings["security"] = {"auth": {"selectedType": "gemini-api-key"}}
        settings["general"] = {"maxAttempts": 2}  # Otherwise it retries an error for three minutes.
        return {".gemini/settings.json": json.dumps(settings)}

    def shell(self, command):
        return Use("run_shell_command", {"command": command})

    def read(self, path):
        return Use("read_file", {"file_path": str(path)})

    def search(self, pattern):
        return Use("grep_search", {"pattern": pattern})

    def listing(self):
        return Use("list_directory", {"dir_path": "."})

    def edit(self, path, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it"}
        return Use("replace", {"file_path": str(path), **change})

    def write(self, path, text):
        return Use("write_file", {"file_path": str(path), "content": text})

    def mcp(self, server, tool, /, **arguments):
        return Use(f"mcp_{server}_{tool}", arguments)

    def delegate(self, prompt):
        return [Use("invoke_agent", {"agent_name": "generalist", "prompt": prompt})]


class Copilot(Cli):
    name, key_name, instructions = "copilot", "COPILOT_PROVIDER_API_KEY", "AGENTS.md"
    model = "gpt-4.1"
    bare = "--allow-all-tools --allow-all-paths --allow-all-urls --no-ask-user"

    def env(self, url):
        return {
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_MODEL": self.model,
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
        }

    def shell(self, command):
        return Use("bash", {"command": command, "description": "Run it", "initial_wait": 120})

    def read(self, path):
        return Use("view", {"path": str(path)})

    def search(self, pattern):
        return Use("grep", {"pattern": pattern, "output_mode": "content"})

    def listing(self):
        return Use("glob", {"pattern": ".*"})

    def edit(self, path, old, new):
        return Use("edit", {"path": str(path), "old_str": old, "new_str": new})

    def write(self, path, text):
        return Use("create", {"path": str(path), "file_text": text})

    def mcp(self, server, tool, /, **arguments):
        return Use(f"{server}-{tool}", arguments)

    def delegate(self, prompt):
        task = {"name": "help", "description": "Help", "prompt": prompt, "mode": "sync"}
        return [Use("task", task | {"agent_type": "general-purpose"})]


def _patch(hunk):
    return Use("apply_patch", f"*** Begin Patch\n{hunk}\n*** End Patch")


CLIS = CLAUDE, CODEX, GEMINI, COPILOT = Claude(), Codex(), Gemini(), Copilot()
