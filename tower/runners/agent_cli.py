"""What the presets of the four agent CLIs share: finding the program, its version and its arguments."""

import json
import os
import re
import shutil
import subprocess
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from tower.factory.clis import CLIS, Capabilities, Cli, CliSpec
from tower.factory.model import Runner
from tower.rules.health.blame import failure_to_start
from tower.runners.interface import Invocation, Json, Obstacle, Plan, Preset, Unfit
from tower.runners.launch import checkout, credentials, providers, wiring
from tower.runners.launch.placeholders import expand
from tower.runners.launch.variables import PROXY, direct_to, own_folder
from tower.runners.sessions.journal import Journal
from tower.text import one_line

_VERSION_TIMEOUT = 60
_STRING = r'("(?:[^"\\]|\\.)*")'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


class AgentCli(Preset):
    cli: ClassVar[Cli]
    opens_conversation: ClassVar[tuple[str, ...]] = ("--resume={id}",)
    """The arguments that open its interactive screen on the conversation `{id}`, to work in `{folder}`."""
    local_files: ClassVar[tuple[str, ...]]
    """Globs for the files that a worktree gets from the checkout if git ignores them there."""

    @property
    def spec(self) -> CliSpec:
        return CLIS[self.cli]

    @property
    def capabilities(self) -> Capabilities:
        return self.spec.capabilities

    @property
    def home_names(self) -> tuple[str, ...]:
        return (self.spec.folder_variable,)

    def log_in(self, plan: Plan) -> tuple[Path, ...]:
        return tuple(own_folder(self.cli, plan.env) / name for name in self.spec.log_in)

    @abstractmethod
    def configure(self, plan: Plan) -> Invocation:
        """Write the CLI's files. The result's `argv` holds only the preset's own arguments."""

    def vet(self, runner: Runner, env: Mapping[str, str]) -> str:
        install = f"`npm install -g {self.spec.package}@latest`"
        name = runner.program or self.cli
        program = shutil.which(name, path=env.get("PATH", os.defpath))
        if program is None:
            raise Unfit(
                f"{self.spec.title} was not found as `{name}`. Install version {self.spec.oldest} or later with "
                f"{install}, or set `program` in [runners.{runner.name}]."
            )
        version = self._version(program, env, fix=f"Install it again with {install}.")
        if numbers(version) < numbers(self.spec.oldest):
            raise Unfit(
                f"{self.spec.title} {version} is too old for Tower's gate, which needs {self.spec.oldest} or later. "
                f"Update it with {install}."
            )
        return version

    def provider(self, runner: Runner, env: Mapping[str, str], folder: Path) -> str:
        """A CLI whose settings can choose a provider overrides this."""
        return next(iter(providers.chosen(self.cli, env).values()), self.spec.maker)

    def out_of_sandbox(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[str]:
        return credentials.out_of_reach(self.cli, env)

    def _version(self, program: str, env: Mapping[str, str], fix: str) -> str:
        try:
            asked = subprocess.run(
                [program, "--version"],
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_VERSION_TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unfit(f"{self.spec.title} could not be started: {error}. {fix}") from error
        if asked.returncode == 0 and (version := re.search(r"\d+\.\d+\.\d+", asked.stdout)):
            return version[0]
        if (failed := failure_to_start(asked.returncode, asked.stderr)).unfit:
            raise Unfit(failed.message)
        said = one_line(failed.message or asked.stdout, 200) or "nothing"
        raise Unfit(f"`{program} --version` gave no version; it said: {said}. {fix}")

    def own_screen(self, plan: Plan, conversation: str) -> Invocation:
        resuming = (each.format(id=conversation, folder=plan.work_dir) for each in self.opens_conversation)
        return Invocation((plan.runner.program or self.cli, *tuned(plan, "--model", "{model}"), *resuming))

    def prepare(self, plan: Plan) -> Invocation:
        args = expand(wiring.with_placeholder(plan.runner.args, "{args}"), wiring.placeholder_values(plan))
        for option in (argument.partition("=")[0] for argument in args):
            if option in self.spec.ungating:
                raise Unfit(
                    f"`{option}` would hide {self.spec.title}'s work from Tower. Remove it from `args`."
                )
        journal, servers = Journal(plan.folder), wiring.server_urls(plan)
        journal.add("server", *servers)
        journal.add("url", *servers.values())
        journal.add("work_dir", str(plan.work_dir))
        checkout.copy_ignored(plan, self.local_files)
        own = self.configure(plan)
        read = (*own.instructed_by, *checkout.originals(plan, self.local_files, own.instructed_by))
        argv = (plan.runner.program or self.cli, *own.argv, *args)
        direct = direct_to(plan.api_url, plan.env) if any(map(PROXY.fullmatch, plan.env)) else {}
        return replace(own, argv=argv, env={**direct, **own.env}, instructed_by=read)


def refuse(obstacles: Iterable[Obstacle]) -> None:
    """Raise `Unfit` for the first obstacle, if there is one."""
    if obstacle := next(iter(obstacles), None):
        raise Unfit(f"{obstacle.cause} {obstacle.fix}")


def tuned(plan: Plan, *options: str) -> tuple[str, ...]:
    """Return the options, such as `--model {model}`, that the plan has a value for."""
    return expand(options, wiring.placeholder_values(plan))


def unless_set(plan: Plan, **defaults: str) -> dict[str, str]:
    """Return environment defaults, which the factory may override."""
    return {name: value for name, value in defaults.items() if name not in plan.env}


def base_urls(settings: Json, pattern: str) -> tuple[str, ...]:
    """Return the values of the variables that give a model's URL."""
    return tuple(
        url for name, url in settings.items() if re.fullmatch(pattern, name) and isinstance(url, str)
    )


def settings_in(folder: Path, blank: Mapping[str, str], others: str) -> tuple[Path, ...]:
    """Return a CLI's settings paths.

    Those in `blank` are created if missing, so that they can be protected.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, nothing in blank.items():
        if not os.path.lexists(folder / name):
            wiring.write(folder / name, nothing)
    return tuple(folder / name for name in (*blank, *others.split()))


class UnreadableSettings(Unfit):
    fix = "Correct it, or remove it."

    def __init__(self, path: Path, why: str) -> None:
        self.cause = f"{path} cannot be read: {why}."
        super().__init__(f"{self.cause} {self.fix}")


def read_settings(path: Path, *, lenient: bool = False) -> Json:
    """Read a JSON settings file, which may have comments. A missing one is empty, and a broken one is `Unfit`.

    If `lenient`, it may also be blank or have trailing commas.
    """
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        for pattern in (_STRING_OR_COMMENT, *([_STRING_OR_LAST_COMMA] if lenient else [])):
            # Spaces take their place, so that an error has its true line and column.
            text = pattern.sub(lambda it: it[1] or re.sub(".", " ", it[0]), text)
        settings = {} if lenient and not text.strip() else json.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise UnreadableSettings(path, str(error)) from error
    if not isinstance(settings, dict):
        raise UnreadableSettings(path, "it does not hold a JSON object")
    return settings


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
