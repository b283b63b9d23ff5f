"""A user with a home of their own, a project, and Tower installed from its wheel."""

import json
import os
import subprocess
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from tests.agents.airfield import link_system_programs
from tests.agents.clis import CLAUDE, CODEX, INSTALLED, KEY
from tests.night.projects import CACHE, REGISTRY, venv_with
from tests.support.files import put
from tests.support.processes import kill_tree, working_in
from tests.support.tmux import Tmux
from tests.support.waiting import until

PATIENCE = 900
"""Seconds to wait for a part of the night."""
SCREEN = (120, 40)


class Operator:
    def __init__(self, root, project, model_url, proxy_url):
        self.root, self.project, self.folder = root, project, root / project.name
        home, programs = root / "home", root / "bin"
        programs.mkdir()
        self.env = {
            "PATH": f"{programs}{os.pathsep}{link_system_programs(root / 'system')}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "COLORTERM": "truecolor",
            "http_proxy": proxy_url,
            "https_proxy": proxy_url,
            "no_proxy": "127.0.0.1",
            "ANTHROPIC_BASE_URL": model_url,
        }
        for cli in (CLAUDE, CODEX):
            (programs / cli.name).symlink_to(INSTALLED / cli.name)
            self.env[cli.key_name] = KEY
        for name, text in CODEX.settings(model_url).items():
            put(home / name, text)
        put(home / ".gitconfig", "[user]\nname = Operator\nemail = operator@localhost\n")
        put(home / ".npmrc", f"registry=http://{REGISTRY}/\nupdate-notifier=false\n")
        (programs / "tower").symlink_to(root / "venv/bin/tower")

    def install(self):
        """Install Tower, and make the project a repository whose tests pass."""
        self.project.unpack(self.folder)
        self.sh(venv_with("factory-tower", "../venv"))
        self.sh(f"{self.project.install} && {self.project.test}")
        self.sh("git init -qb main && git add --all && git commit -qm Begin")

    def sh(self, script):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def edit(self, old, new):
        factory = self.folder / "factory.toml"
        text = factory.read_text()
        assert old in text
        factory.write_text(text.replace(old, new))

    def ask(self, command):
        return json.loads(self.sh(f"tower {command} --json"))

    def tasks(self):
        return {task["key"]: task for task in self.ask("tasks --all")}

    def until(self, predicate, what):
        """Each look starts a command, so the looks are far apart."""
        return until(predicate, what, PATIENCE, pause=2)

    @contextmanager
    def screen(self):
        """Open `tower` in a terminal, which is closed afterwards without quitting."""
        with Tmux(self.root, env=self.env, cwd=self.folder, patience=120, size=SCREEN) as terminal:
            terminal.type("tower")
            yield terminal

    def photograph(self, terminal, name):
        """Keep the terminal as a picture in the cache, for a person to look at."""
        with open(os.devnull, "w") as nowhere:
            console = Console(record=True, width=SCREEN[0], file=nowhere)
            console.print(Text.from_ansi(terminal.styled_text), no_wrap=True)
        console.save_svg(str(CACHE / f"{self.project}-{name}.svg"), title="tower")

    def end_processes(self):
        for pid in working_in(self.root):
            kill_tree(pid)
