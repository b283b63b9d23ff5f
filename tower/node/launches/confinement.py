"""Puts a prepared launch in a sandbox."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from tower.node.launches import caches, npmrc
from tower.node.launches.interface import LaunchError, SandboxSpec, SandboxTerms
from tower.process import sandbox
from tower.process.interface import Launch
from tower.protocol.home import Home
from tower.rules.files.paths import ancestors

_PYTHON = (sys.executable, "-I", "-S")


def confine(home: Home, launch: Launch, spec: SandboxSpec, environment: Mapping[str, str]) -> Launch:
    """Return the same launch, inside a sandbox. Blocks."""
    if (bwrap := sandbox.find(environment)) is None:
        raise LaunchError("its sandbox needs `bwrap`, which has gone from PATH")
    scratch, exit, terms = launch.folder / "tmp", launch.folder / "exit", spec.terms
    for folder in (scratch, exit):
        folder.mkdir(mode=0o700, exist_ok=True)
    sandbox.install_bridge(exit)
    (exit / "terms").write_text(json.dumps(asdict(terms)))
    replaced = {**spec.replaced, **npmrc.stand_in(launch.env, spec.access)}
    stand_ins = {path: f"{exit}/replaced-{number}" for number, path in enumerate(replaced)}
    for path, stand_in in stand_ins.items():
        Path(stand_in).write_bytes(replaced[path])
    is_writable = partial(_is_writable, spec.access)
    cache, variables = caches.furnish(home, launch.folder, spec.label, launch.env, is_writable)
    if not is_writable(os.path.realpath(launch.cwd)) and "CARGO_TARGET_DIR" not in launch.env:
        variables["CARGO_TARGET_DIR"] = "/tmp/target"  # so that a read-only agent can run the tests
    confinement = sandbox.Confinement(
        spec.access,
        stand_ins,
        str(scratch),
        str(exit),
        [terms.proxy, *terms.ports],
        str(launch.cwd),
        str(cache),
        spec.sources,
        spec.links,
    )
    argv = launch.argv
    if inlet := spec.inlet:
        argv = (*_PYTHON, f"{sandbox.EXIT}/inlet.py", "inside", str(inlet.port), *argv)
    argv = sandbox.confine(argv, confinement, bwrap)
    if inlet:
        outside = ("outside", str(launch.folder / "inlet.sock"), str(inlet.port), inlet.ready)
        argv = (*_PYTHON, f"{exit}/inlet.py", *outside, *argv)
    return replace(launch, argv=argv, env={**launch.env, **variables, **_environment(terms.proxy)})


def load_terms(folder: Path) -> SandboxTerms | None:
    try:
        return SandboxTerms(**json.loads((folder / "exit" / "terms").read_bytes()))
    except FileNotFoundError:
        return None


def _is_writable(access: Mapping[str, sandbox.Access], path: str) -> bool:
    return next((access[place] for place in ancestors(path) if place in access), None) is sandbox.Access.WRITE


def _environment(proxy: int) -> dict[str, str]:
    """A sandbox's loopback is its own, so that a test can reach a server which it has just started."""
    settings = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{proxy}")
    settings["no_proxy"] = "127.0.0.1,localhost,::1"
    return {
        **settings,
        **{name.upper(): value for name, value in settings.items()},
        "TMPDIR": "/tmp",
        "NODE_USE_ENV_PROXY": "1",
    }
