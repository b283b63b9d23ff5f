"""Reads the settings files that Codex will load, to learn what a run must override or refuse.

Codex applies them itself. Asking it for the result would double the time that a run takes to start.
"""

import argparse
import os
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Literal

from tower.process.readable import IfReadable
from tower.runners.interface import Json
from tower.runners.launch.checkout import is_repository, root_of
from tower.runners.sessions import fields

SYSTEM = Path("/etc/codex")
WORKSPACE, UNCONFINED = "workspace-write", "danger-full-access"

Source = Literal["system", "user", "project", "args", "managed"]


class UnreadableConfig(Exception):
    """The message names the file and what is wrong with it."""


@dataclass(frozen=True)
class Layer:
    source: Source
    file: Path
    values: Json


@dataclass(frozen=True)
class Layers:
    loaded: tuple[Layer, ...]
    """Weakest first. Only a managed layer outranks the command line."""
    untrusted: tuple[Layer, ...]
    """A project's files that Codex skips, because the user has not trusted the project."""
    requirements: Layer
    inherited: Json
    """The `projects` entries that give a worktree's folders the trust of the checkout's."""

    @property
    def merged(self) -> Json:
        return _merged(self.loaded)

    @property
    def personal(self) -> tuple[Layer, ...]:
        """The user's and the project's."""
        return tuple(layer for layer in self.loaded if layer.source in ("user", "project"))

    @property
    def managed(self) -> tuple[Layer, ...]:
        return (*(layer for layer in self.loaded if layer.source == "managed"), self.requirements)

    def setting(self, *keys: str) -> Any:
        return fields.at(self.merged, *keys)

    def without(self, source: Source) -> "Layers":
        return replace(self, loaded=tuple(layer for layer in self.loaded if layer.source != source))

    def deciding(self, *names: str) -> Layer | None:
        """Return the strongest layer that sets any of the names."""
        return next((layer for layer in reversed(self.loaded) if layer.values.keys() & names), None)


def read(codex_home: Path, folder: Path, args: Sequence[str], checkout: Path | None = None) -> Layers:
    """Read the layers of a run in `folder`, or raise `UnreadableConfig`."""
    options = _options(args)
    own = [] if options.ignore_user_config else ["config.toml"]
    own += [f"{options.profile}.config.toml"] if options.profile else []
    loaded = [_layer("system", SYSTEM / "config.toml"), *(_layer("user", codex_home / name) for name in own)]
    given = [Layer("args", Path(), values) for values in _overrides(options)]
    managed = _layer("managed", SYSTEM / "managed_config.toml")
    inherited = dict(_inherited_trust(_merged([*loaded, *given, managed]), folder, checkout or folder))
    given.append(Layer("args", Path(), {"projects": inherited}))
    untrusted = []
    for file, trust in _project_files(folder, _merged([*loaded, *given, managed])):
        if file.parent == codex_home:
            continue
        if trust == "trusted" or (options.trust and not trust):
            loaded.append(_layer("project", file))
        else:
            with suppress(UnreadableConfig):
                untrusted.append(_layer("project", file))
    requirements = _layer("managed", SYSTEM / "requirements.toml")
    return Layers((*loaded, *given, managed), tuple(untrusted), requirements, inherited)


def without_sandbox_options(args: Sequence[str]) -> tuple[str, ...]:
    """Remove the options that `read` has made a layer of, and that would outrank the mode that Tower gives."""
    return tuple(_sandbox_parser().parse_known_args(args)[1])


def git_folders(folder: Path) -> list[str]:
    """Return the folders that a commit writes to: `.git`, or a worktree's own and then its repository's."""
    git = root_of(folder) / ".git"
    folders = [git]
    with IfReadable(ValueError):
        # In a worktree it is a file that names a folder, which in turn names the repository's.
        folders = [git.parent / git.read_text(encoding="utf-8").removeprefix("gitdir:").strip()]
        folders.append(folders[0] / (folders[0] / "commondir").read_text(encoding="utf-8").strip())
    return [os.path.realpath(each) for each in folders if os.path.isfile(each / "HEAD")]


def _layer(source: Source, file: Path) -> Layer:
    try:
        return Layer(
            source, file, tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
        )
    except (OSError, ValueError, RecursionError) as error:
        raise UnreadableConfig(f"{file} cannot be read ({error}).") from error


def _inherited_trust(config: Json, folder: Path, checkout: Path) -> Iterator[tuple[str, Json]]:
    """Codex itself carries over only the trust of the repository's main checkout, and only of its root."""
    for ours, theirs in zip((folder, *folder.parents), (checkout, *checkout.parents), strict=False):
        if ours != theirs and (level := fields.text(config, "projects", str(theirs), "trust_level")):
            yield str(ours), {"trust_level": level}
        if is_repository(ours):
            return


def _project_files(folder: Path, config: Json) -> Iterator[tuple[Path, str]]:
    """Return each file from the project's root down, with its level of trust if it has one."""
    markers = config.get("project_root_markers", [".git"])
    names = [name for name in markers if isinstance(name, str)] if isinstance(markers, list) else []
    upwards = [folder, *folder.parents]
    root = next((each for each in upwards if any(_has_marker(each, name) for name in names)), folder)
    repository = [os.path.dirname(git) for git in git_folders(folder)[-1:]]
    for each in reversed(upwards[: upwards.index(root) + 1]):
        levels = (fields.text(config, "projects", str(at), "trust_level") for at in (each, root, *repository))
        yield each / ".codex/config.toml", next(filter(None, levels), "")


def _has_marker(folder: Path, name: str) -> bool:
    return is_repository(folder) if name == ".git" else os.path.exists(folder / name)


def _options(args: Sequence[str]) -> argparse.Namespace:
    """Pick out the options that choose settings. Codex itself complains of any that is malformed."""
    parser = _sandbox_parser()
    parser.add_argument("-p", "--profile", nargs="?")
    parser.add_argument("--trust", nargs="?", const=True)
    parser.add_argument("-c", "--config", nargs="?", action="append", const="", default=[])
    parser.add_argument("--ignore-user-config", nargs="?", const=True)
    return parser.parse_known_args(args)[0]


def _sandbox_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-s", "--sandbox", nargs="?")
    for mode, *names in (
        (WORKSPACE, "--full-auto"),
        (UNCONFINED, "--yolo", "--dangerously-bypass-approvals-and-sandbox"),
    ):
        parser.add_argument(*names, dest="sandbox", nargs="?", const=mode)
    return parser


def _overrides(options: argparse.Namespace) -> Iterator[Json]:
    for key, _, text in (override.partition("=") for override in options.config):
        value: Any = text
        with suppress(ValueError, RecursionError):
            value = tomllib.loads(f"value={text}")["value"]
        yield reduce(lambda inner, name: {name: inner}, reversed(key.strip().split(".")), value)
    if options.sandbox:
        yield {"sandbox_mode": options.sandbox}


def _merged(layers: Sequence[Layer]) -> Json:
    merged: Json = {}
    for layer in layers:
        merged = _overlaid(merged, layer.values)
    return merged


def _overlaid(weak: Any, strong: Any) -> Any:
    if isinstance(weak, dict) and isinstance(strong, dict):
        return weak | {key: _overlaid(weak.get(key), value) for key, value in strong.items()}
    return strong
