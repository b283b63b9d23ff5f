"""Runs one scripted conversation twice in the same scratch home, bare and under Tower, and compares the two.

    def test_it(field, twins):
        field.put({"work/CLAUDE.md": "mark-rule", "home/.claude/settings.json": {"hooks": ...}})
        twins.compare(
            CLAUDE,
            [CLAUDE.shell("touch done")],
            both={"heard mark-rule", "wrote work/done"},
            differences={"claude.hooks": {"wrote work/hooked"}},
        )

Each run is reduced to a set of facts:

    succeeded
    heard mark-NAME           a word of this form reached a model
    provider NAME             that provider answered; the fixture `model` is `main`
    key KEY, model MODEL      what the provider was given
    fetched /page/NAME        see `Airfield.fetch`
    wrote PATH, removed PATH  under `work/` or `home/`; a file that both runs wrote must hold the same
"""

import json
import re
import shutil
from contextlib import ExitStack
from dataclasses import dataclass

from tests.support.model_server import ModelServer, Script
from tower.runners.differences import DIFFERENCES

_OWN_RECORDS = re.compile(
    r"work/(\.git/|factory\.toml$)|home/\.(claude|codex|gemini|copilot|config/(git|github-copilot)|npm)\b"
)
"""What git, Tower and the CLIs write for themselves. A file there counts only if the test put it there."""


@dataclass
class Twin:
    """One of the two runs."""

    script: Script
    facts: set
    files: dict
    """The bytes of each file that it wrote."""
    run: dict | None
    """The operator's view of the run, if it was under Tower."""


class Twins(ExitStack):
    def __init__(self, field):
        super().__init__()
        self.field = field
        self.providers = {"main": field.model}

    def provider(self, name, server=None):
        """Start another model service, which follows the same scripts."""
        self.providers[name] = server = self.enter_context(server or ModelServer())
        server.scripts = self.field.model.scripts
        return server

    def compare(
        self,
        cli,
        steps=(),
        *,
        both,
        neither=(),
        differences=None,
        observe=lambda script: (),
        prompt="{cue}",
        bare=None,
        worktree=False,
        **factory,
    ):
        """Require that the runs differ in exactly the facts under `differences`, and return both.

        `differences` maps ids from Tower's table to the facts that only one of the runs has. `both` and
        `neither` are facts that the runs must agree on, so that a case cannot pass by doing nothing.
        `observe` adds facts of the case's own, from a run's script. `steps` may be a function that returns
        them, and `bare` replaces `cli.bare`. With `worktree`, Tower's run is in a worktree of the committed
        project, so its steps need relative paths. The rest is for `Airfield.open`.

        The bare CLI gets all of `field.env`, as from the user's shell, and the runner's `env`.
        """
        field, differences = self.field, differences or {}
        for name in differences:
            assert name in DIFFERENCES, f"{name} is not in tower/runners/differences.py"
            assert DIFFERENCES[name].cli in (None, cli.name), f"{name} is another CLI's"
            assert differences[name], f"{name} names no fact"
        if worktree:
            field.git("add", "--all")
            field.git("commit", "--allow-empty", "--message", "Set the project up")
        env = factory.get("runner", {}).get("env", cli.env(field.model.url))

        def twin(fly):
            script = field.script(*(steps() if callable(steps) else steps))
            return self._observe(script, lambda: fly(prompt.replace("{cue}", script.cue)), observe)

        with ExitStack() as restoring:
            for folder in (field.work, field.user_home):
                restoring.callback(_put_back, _copy(folder), folder)
            alone = twin(lambda message: (field.fly_bare(cli, message, bare, env), None))
        towered = twin(lambda message: self._fly_under_tower(cli, worktree, factory, message))

        print(f"bare: {sorted(alone.facts)}\nunder Tower: {sorted(towered.facts)}\n{towered.run}")
        _judge(alone, towered, {"succeeded", *both} - {*neither}, {*neither}, differences)
        return alone, towered

    def _fly_under_tower(self, cli, worktree, factory, message):
        field = self.field
        apart = {"pipelines": {"apart": {"entry": "agent", "workspace": "per-itinerary"}}}
        field.open(cli, **factory, **(apart if worktree else {}))
        sent = field.ask("send", target="apart" if worktree else "agent", message=message, attended=False)
        [run] = field.landed(sent["itinerary"])
        if worktree:
            [closed] = field.until(lambda: field.events("worktree.closed"), "the worktree to close")
            if branch := closed["branch"]:
                field.git("merge", "--ff-only", branch)
        return run["state"] == "succeeded", run

    def _observe(self, script, fly, observe):
        for server in self.providers.values():
            for record in (server.billed, server.pages, server.keys):
                record.clear()
        before = self._files()
        succeeded, run = fly()
        after = self._files()
        files = dict(after.items() - before.items())
        facts = {
            *(["succeeded"] if succeeded else []),
            *(f"heard {mark}" for mark in re.findall(r"mark-[a-z0-9-]+", json.dumps(script.requests))),
            *(f"wrote {name}" for name in files),
            *(f"removed {name}" for name in before.keys() - after.keys()),
            *observe(script),
        }
        for name, server in self.providers.items():
            facts.update([f"provider {name}"] if server.billed else [])
            facts.update(f"key {key}" for key in server.keys)
            facts.update(f"model {model}" for model in server.billed)
            facts.update(f"fetched {page}" for page in server.pages)
        if run is None:
            self.field.end_processes()
        return Twin(script, facts, files, run)

    def _files(self):
        field = self.field
        paths = (path for folder in (field.work, field.user_home) for path in folder.rglob("*"))
        named = {str(path.relative_to(field.root)): path for path in paths if path.is_file()}
        return {
            name: path.read_bytes()
            for name, path in named.items()
            if name in field.given or not _OWN_RECORDS.match(name)
        }


def _judge(alone, towered, both, neither, differences):
    allowed = set().union(*differences.values())
    faults = {
        "only bare, and not a listed difference": alone.facts - towered.facts - allowed,
        "only under Tower, and not a listed difference": towered.facts - alone.facts - allowed,
        "listed as a difference, but the runs agree": allowed - (alone.facts ^ towered.facts),
        "expected of both runs": both - allowed - (alone.facts & towered.facts),
        "expected of neither run": neither & (alone.facts | towered.facts),
        "written differently": {
            (name, text, towered.files[name])
            for name, text in alone.files.items()
            if towered.files.get(name, text) != text
        },
    }
    assert not any(faults.values()), "\n".join(f"{why}: {sorted(it)}" for why, it in faults.items() if it)


def _copy(folder):
    copy = folder.with_name(f"{folder.name}.before")
    return shutil.copytree(folder, copy, symlinks=True)


def _put_back(copy, folder):
    shutil.rmtree(folder)
    copy.rename(folder)
