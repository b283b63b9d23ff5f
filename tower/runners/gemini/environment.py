"""The variables that a run of Gemini CLI gets, from Tower and from `.env` files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tower.runners.gemini import dotenv
from tower.runners.gemini.setup import GeminiSetup
from tower.runners.interface import Plan, Unfit

ADDRESSES = r"GOOGLE_(GEMINI|VERTEX)_BASE_URL|CODE_ASSIST_ENDPOINT"

_STEERS_THE_HOOK = re.compile(r"BASH_ENV|BASHOPTS|SHELLOPTS|GCONV_PATH|(LD|DYLD)_\w+")
"""Variables that can make the hook's shell run something else, or nothing."""
_READ_AT_START = re.compile(r"NODE_(?!ENV$)\w+|OPENSSL_\w+|GEMINI_\w+|SANDBOX")
"""Variables that act on the CLI itself if it starts with them, and not if it loads them from a file."""


def for_run(plan: Plan, setup: GeminiSetup, home: Path) -> dict[str, str]:
    if plan.sandboxed:
        _require_reachable_provider(plan, setup)
    in_project = (path for path in _loadable(setup) if path.parent not in (setup.folder, setup.home))
    steering = filter(
        _STEERS_THE_HOOK.fullmatch, (name for path in in_project for name in dotenv.variables(path))
    )
    return {
        **_left_in_the_checkout(plan, setup),
        # The CLI loads no variable from a file if it is already set.
        **{name: plan.env.get(name, "") for name in steering},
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


def users_file(home: Path) -> Path | None:
    return dotenv.nearest(home, home, plain=False)


def _loadable(setup: GeminiSetup) -> Iterator[Path]:
    # After a start of over 10 s, the CLI reads the project's settings to decide which file to load.
    plain = "env" in setup.runner.load or setup.project.get("advanced.ignoreLocalEnv") is False
    return filter(None, (dotenv.nearest(setup.work_dir, setup.home, plain=each) for each in {False, plain}))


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
