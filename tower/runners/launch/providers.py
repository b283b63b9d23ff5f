"""The variables that choose where a CLI sends its prompts. A run either gets them or does not start.

They are not passed on unasked, because they need credentials beside them, which the agent's commands could read.
"""

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from tower.factory.clis import CLIS, Cli
from tower.factory.model import Runner
from tower.runners.interface import Unfit

_OFF = ("", "0", "false", "no", "off")


def chosen(cli: Cli, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the providers that an environment chooses, by variable and strongest first."""

    def is_set(name: str) -> bool:
        return environment.get(name, "").strip().lower() not in _OFF

    return {
        name: where
        for name, provider in CLIS[cli].providers.items()
        if is_set(name) and not any(map(is_set, provider.unless))
        if (where := provider.title or host(environment[name])) != provider.usual
        if fnmatchcase(where, provider.only)
    }


def variables(cli: Cli, environment: Mapping[str, str]) -> list[str]:
    """Return the names that choose a provider in an environment, and then those there that go with them."""
    choices = chosen(cli, environment)
    globs = [glob for name in choices for glob in CLIS[cli].providers[name].companions.split()]
    companions = (name for name in sorted(environment) if any(fnmatchcase(name, glob) for glob in globs))
    return list(dict.fromkeys((*choices, *companions)))


def refuse_dropped(runner: Runner, own: Mapping[str, str], given: Mapping[str, str]) -> None:
    """Raise `Unfit` if Tower's `own` environment chooses a provider, and a run would not be `given` that choice."""
    if runner.cli is None:
        return
    spec = CLIS[runner.cli]
    dropped = {
        name: where for name, where in chosen(runner.cli, {**own, **given}).items() if name not in given
    }
    if not dropped:
        return
    needed = (name for name in variables(runner.cli, own) if name not in given)
    names = list(dict.fromkeys((*runner.env_from, *needed)))
    name, where = next(iter(dropped.items()))
    ignored = ", ".join(f'{each} = ""' for each in dropped)
    raise Unfit(
        f"{name} is set, and would send {spec.title} to {where}, but runs do not get it. "
        f"To use it, put `env_from = {json.dumps(names)}` in [runners.{runner.name}]. "
        f"To ignore it, put `env = {{ {ignored} }}` there."
    )


def host(url: str) -> str:
    """Return only the host, since the rest of a URL may hold a credential."""
    try:
        return urlsplit(url if "//" in url else f"//{url}").hostname or "another address"
    except ValueError:
        return "another address"
