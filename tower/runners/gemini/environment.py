"""The variables that a run of Gemini CLI gets, from Tower and from `.env` files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tower.runners.gemini import dotenv
from tower.runners.gemini.setup import GeminiSetup
from tower.runners.interface import Obstacle, Plan, Unfit
from tower.runners.launch.variables import PROXY, direct_to

ADDRESSES = r"GOOGLE_(GEMINI|VERTEX)_BASE_URL|CODE_ASSIST_ENDPOINT"

_STEERS_THE_HOOK = re.compile(r"BASH_ENV|BASHOPTS|SHELLOPTS|GCONV_PATH|(LD|DYLD)_\w+")
"""Variables that can make the hook's shell run something else, or nothing."""
_READ_AT_START = re.compile(r"NODE_(?!ENV$)\w+|OPENSSL_\w+|GEMINI_\w+|SANDBOX")
"""Variables that act on the CLI itself if it starts with them, and not if it loads them from a file."""
_TELEMETRY = re.compile(r"GEMINI_TELEMETRY_\w+|OTEL_EXPORTER_OTLP_ENDPOINT")


def for_run(plan: Plan, setup: GeminiSetup, home: Path) -> dict[str, str]:
    if plan.sandboxed:
        _require_reachable_provider(plan, setup)
    named = {name for path in _of_the_project(setup) for name in dotenv.possible_names(path)}
    # A worktree's own file may be an earlier run's work, so only the checkout's chooses the provider.
    pinned = (name for name in named if _STEERS_THE_HOOK.fullmatch(name) or re.fullmatch(ADDRESSES, name))
    has_proxy = any(map(PROXY.fullmatch, (*named, *setup.variables)))
    return {
        **_left_in_the_checkout(plan, setup),
        # The CLI loads no variable from a file if it is already set.
        **{name: plan.env.get(name, "") for name in pinned},
        **({"GEMINI_TELEMETRY_ENABLED": "false"} if steering_telemetry(setup) else {}),
        **(direct_to(plan.api_url, setup.variables) if has_proxy else {}),
        **setup.model_variables(),
        "GEMINI_CLI_HOME": str(home),
        # This keeps it from reading the project's settings. `--skip-trust` takes effect only afterwards.
        "GEMINI_CLI_TRUST_WORKSPACE": "false",
        "GEMINI_SANDBOX": "false",
        # With a lapsed log-in it would ask whether to open a browser, and read the answer from the prompt.
        "NO_BROWSER": "true",
    }


def general_files(setup: GeminiSetup) -> set[str]:
    """Return each `.env` that the run may get whole although it is not meant for the CLI alone."""
    found = {*_loadable(setup), _of_the_checkout(setup)}
    return {
        os.path.realpath(path)
        for path in found
        if path and path.parent.name != ".gemini" and path.parent != setup.home
    }


def steering_telemetry(setup: GeminiSetup) -> list[Path]:
    """Return the project's files that could have telemetry, and so the prompts, sent elsewhere."""
    return [
        path
        for path in _of_the_project(setup)
        if any(map(_TELEMETRY.fullmatch, dotenv.possible_names(path) - setup.env.keys()))
    ]


def obstacles(setup: GeminiSetup) -> Iterator[Obstacle]:
    """Alone, the CLI would not load such a file before the user had trusted the folder."""
    for path in () if setup.trusted else filter(None, {*_of_the_project(setup), setup.env_file}):
        added = sorted(dotenv.possible_names(path) - setup.env.keys())
        routes = (name for name in added if re.fullmatch(ADDRESSES, name) or PROXY.fullmatch(name))
        if not _is_the_users(path, setup) and (name := next(routes, None)):
            yield Obstacle(
                f"{name} in {path} would send your key and prompts elsewhere, and you have not trusted that folder.",
                f"Trust it in Gemini CLI, or set {name} in `env` of [runners.{setup.runner.name}].",
            )


def users_file(home: Path) -> Path | None:
    return dotenv.nearest(home, home, plain=False)


def _loadable(setup: GeminiSetup) -> Iterator[Path]:
    # After a start of over 10 s, the CLI reads the project's settings to decide which file to load.
    plain = "env" in setup.runner.load or setup.project.get("advanced.ignoreLocalEnv") is False
    return filter(None, (dotenv.nearest(setup.work_dir, setup.home, plain=each) for each in {False, plain}))


def _of_the_project(setup: GeminiSetup) -> Iterator[Path]:
    return (path for path in _loadable(setup) if not _is_the_users(path, setup))


def _is_the_users(path: Path, setup: GeminiSetup) -> bool:
    return any(os.path.realpath(path.parent) == os.path.realpath(own) for own in (setup.folder, setup.home))


def _of_the_checkout(setup: GeminiSetup) -> Path | None:
    """Return the file that the CLI would load in the checkout, if git has not put it in the worktree."""
    plain = "env" in setup.runner.load and not setup.get("advanced.ignoreLocalEnv")
    path = dotenv.nearest(setup.checkout, setup.home, plain=plain)
    if path is None or path == users_file(setup.home) or not setup.trusted:
        return None
    return (
        None
        if Path(os.path.normpath(setup.work_dir / os.path.relpath(path, setup.checkout))).exists()
        else path
    )


def _left_in_the_checkout(plan: Plan, setup: GeminiSetup) -> dict[str, str]:
    """A sandbox would hide the file, so a sandboxed run gets none of these."""
    variables = {} if plan.sandboxed else dotenv.variables(_of_the_checkout(setup))
    return {
        name: value
        for name, value in variables.items()
        if not (
            name in plan.env
            or "\0" in value
            or _STEERS_THE_HOOK.fullmatch(name)
            or _READ_AT_START.fullmatch(name)
        )
    }


def _require_reachable_provider(plan: Plan, setup: GeminiSetup) -> None:
    """A sandbox opens no host for a project's `.env`, in which a run could name any for the next."""
    opened = {**dotenv.variables(users_file(setup.home)), **plan.env}
    for name, url in setup.model_variables().items():
        if re.fullmatch(ADDRESSES, name) and url and url != opened.get(name):
            raise Unfit(
                f"{name} in {setup.env_file} names a provider that the sandbox does not reach. "
                f"Set it in `env` of [runners.{plan.runner.name}]."
            )
