"""Finds the indexes of each language's package managers. Tower knows no index by name."""

import json
import os
import re
import socket
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin

from tower.cli.starting.indexes.asking import ask_index, ask_tool
from tower.cli.starting.indexes.found import Indexes
from tower.cli.starting.suites.suite import table_at, text_of
from tower.rules.uses import host_of

_ASK_PIP = """
import glob, sys, sysconfig
# A Python without pip still has the one that it puts in a new environment.
for place in sysconfig.get_config_var("WHEEL_PKG_DIR"), sysconfig.get_path("stdlib") + "/ensurepip/_bundled":
    sys.path += glob.glob(f"{place}/pip-*.whl")
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options = create_command("install").parse_args([])[0]
print(PyPI.simple_url, PyPI.file_storage_domain, *options.find_links)
print(*([] if options.no_index else [options.index_url, *options.extra_index_urls]))
"""
_ASK_UV = "uv pip compile --emit-index-url --offline --no-cache --no-header --color never -"
_INDEX_OPTION = re.compile(r"""^\s*(?:-i|--(?:extra-)?index-url)[ ="']*([^\s"']+)""", re.MULTILINE)
_PYTHON_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_NODE_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock")
_CRATE = (
    '[package]\nname = "a"\nversion = "0.0.0"\n[lib]\npath = "a.rs"\n[dependencies]\nb = "1"\n[workspace]\n'
)
_MOST_MODULES = 64


def python(folder: Path, found: Indexes) -> None:
    facts, _, of_pip = ask_tool(["python3", "-c", _ASK_PIP])[0].partition("\n")
    public, public_files, *links = facts.split() or ("", "")
    of_uv = _INDEX_OPTION.findall(ask_tool([*_ASK_UV.split(), "--python", sys.executable], folder)[0])
    indexes = dict.fromkeys(of_uv, "uv's index")
    if not (of_uv and (folder / "uv.lock").exists()):
        # uv does not read pip's settings, so its default would open the public index beside a mirror.
        indexes = {url: source for url, source in indexes.items() if url != public}
        indexes |= dict.fromkeys(of_pip.split(), "pip's index")
        for url in links:
            found.add(url, "pip's find-links", may_be_local=True)
    for file in sorted(folder.glob("*requirements*.txt")):
        indexes |= dict.fromkeys(_INDEX_OPTION.findall(text_of(file)), file.name)
    if not facts and not indexes:
        found.gaps.append("neither pip nor uv said which index it uses")
    for url, source in indexes.items():
        found.add(url, source, may_be_local=True)
        if host_of(url) == host_of(public):
            found.add(f"https://{public_files}", f"files of {host_of(url)}")
        else:
            pages = (f"{url.rstrip('/')}/{name}/" for name in (*_requirements(folder)[:2], "pip"))
            _follow(found, url, pages, r"""href=["']([^"']+\.(?:whl|tar\.gz|zip))["'#?]""")
    _locked(found, folder, _PYTHON_LOCKS, r'\b(?:url|registry) = "(http[^"]+(?:\.whl|\.tar\.gz|/simple/?))"')


def node(folder: Path, found: Indexes) -> None:
    """pnpm, Yarn 1 and Bun read npm's settings. Unlike them, npm runs nothing of the project's to say what they are."""
    with tempfile.TemporaryDirectory() as cache:
        argv = ["npm", "config", "list", "--json", "--no-update-notifier", "--cache", cache]
        settings = _json(ask_tool(argv, folder)[0])
    if "registry" not in settings:
        found.gaps.append("npm did not say which registry it uses")
    manifest = _json(text_of(folder / "package.json"))
    names = [*table_at(manifest, "dependencies"), *table_at(manifest, "devDependencies")]
    for key, url in settings.items():
        scope, _, setting = key.rpartition(":")
        if setting == "registry" and isinstance(url, str):
            found.add(url, f"npm's {key}", may_be_local=True)
            theirs = [name for name in names if name.startswith(scope)][:3]
            pages = (f"{url.rstrip('/')}/{quote(name, '@')}" for name in theirs)
            _follow(found, url, pages, r'"tarball":\s*"([^"]+)"')
    _locked(found, folder, _NODE_LOCKS, r"""(https?://[^\s"']+/-/[^\s"']+\.tgz)""")


def cargo(folder: Path, found: Indexes) -> None:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    sources: dict[str, Any] = {}
    for place in (home, *(each / ".cargo" for each in (*reversed(folder.parents), folder))):
        settings = _toml(text_of(place / "config") or text_of(place / "config.toml"))
        sources |= table_at(settings, "source") | table_at(settings, "registries")
    name = "crates-io"
    for _ in sources:
        name = str(table_at(sources, name).get("replace-with", name))
    source = table_at(sources, name)
    own = _cargos_default(found) if name == "crates-io" else source.get("registry") or source.get("index")
    locked = re.findall(r'^source = "(sparse\+[^"]+)"', text_of(folder / "Cargo.lock"), re.MULTILINE)
    wanted = re.findall(r'\bregistry\s*=\s*"([^"]+)"', text_of(folder / "Cargo.toml"))
    of_settings = [own, *(table_at(sources, each).get("index") for each in wanted)]
    for index in dict.fromkeys(each for each in (*of_settings, *locked) if isinstance(each, str)):
        url = index.removeprefix("sparse+").rstrip("/")
        found.add(url, "cargo's index", may_be_local=index in of_settings)
        if found.may_reach(url):
            kept = sorted(home.glob(f"registry/index/{host_of(url)}-*/config.json"))
            address = f"{url}/config.json"
            page = text_of(kept[0]) if len(kept) == 1 else (ask_index(found, address) or ("", ""))[1]
            if isinstance(files := _json(page).get("dl"), str):
                found.add(files, f"files of {host_of(url)}")
            else:
                found.unanswered.append(host_of(url))


def go(folder: Path, found: Indexes) -> None:
    argv = ["go", "env", "-json", "GOPROXY", "GOSUMDB", "GONOPROXY"]
    if not (settings := _json(ask_tool(argv, env={"GOTOOLCHAIN": "local"})[0])):
        found.gaps.append("go did not say which proxy it uses")
        return
    named = re.split("[,|]", settings.get("GOPROXY", ""))
    proxies = [_with_scheme(each) for each in named if each not in ("", "direct", "off")]
    for url in proxies:
        found.add(url, "go's proxy", may_be_local=True)
    if (database := settings.get("GOSUMDB") or "off") != "off":
        found.add(_with_scheme(database.split()[-1].partition("+")[0]), "go's checksums", may_be_local=True)
    # A proxy may send large modules to another host. The name of a private module is never sent to it.
    private = [each.rstrip("/") for each in settings.get("GONOPROXY", "").split(",") if each]
    files = [
        re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", f"{module}/@v/{version}.zip")
        for module, version in re.findall(r"^(\S+) (v[^\s/]+) ", text_of(folder / "go.sum"), re.MULTILINE)
        if not any(fnmatchcase(f"{module}/", f"{pattern}/*") for pattern in private)
    ]
    for url in proxies[:1]:
        addresses = [f"{url.rstrip('/')}/{file}" for file in files[:_MOST_MODULES]]
        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(partial(ask_index, found, method="HEAD"), addresses))
        for answer in filter(None, answers):
            found.add(answer[0], f"files of {host_of(url)}")
        if answers and not any(answers):
            found.unanswered.append(host_of(url))


def _cargos_default(found: Indexes) -> str | None:
    """Stable cargo has no command that prints it, but logs it as it tries to reach it through a closed proxy."""
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        Path(scratch, "Cargo.toml").write_text(_CRATE)
        env = {
            "CARGO_HOME": scratch,
            "CARGO_HTTP_PROXY": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "CARGO_LOG": "network=debug",
            "CARGO_NET_RETRY": "0",
            "CARGO_NET_OFFLINE": "false",
            "CARGO_REGISTRIES_CRATES_IO_PROTOCOL": "sparse",
            "RUSTUP_AUTO_INSTALL": "0",
            "no_proxy": "",
            "NO_PROXY": "",
        }
        if named := re.search(
            r"(https://\S+)/config\.json", ask_tool(["cargo", "fetch"], Path(scratch), env)[1]
        ):
            return named[1]
    found.gaps.append("cargo did not say which index it uses")
    return None


def _follow(found: Indexes, index: str, pages: Iterable[str], link: str) -> None:
    """Add the hosts that an index's first page of a package links to, and any that its first file redirects to."""
    source = f"files of {host_of(index)}"
    for page in pages:
        if (answer := ask_index(found, page)) is None:
            found.unanswered.append(host_of(index))
            return
        if files := list(_links(link, *answer)):
            for url in (answer[0], *files, (ask_index(found, files[0], "HEAD") or ("", ""))[0]):
                found.add(url, source)
            return


def _links(link: str, address: str, page: str) -> Iterator[str]:
    for each in re.findall(link, page):
        with suppress(ValueError):
            yield urljoin(address, each)


def _locked(found: Indexes, folder: Path, names: Iterable[str], address: str) -> None:
    for name in names:
        for url in re.findall(address, text_of(folder / name)):
            found.add(url, name)


def _requirements(folder: Path) -> list[str]:
    declared = table_at(_toml(text_of(folder / "pyproject.toml")), "project").get("dependencies")
    lines = [
        *(declared if isinstance(declared, list) else ()),
        *text_of(folder / "requirements.txt").splitlines(),
    ]
    names = filter(None, (re.match(r"\w[\w.-]*", str(line)) for line in lines))
    return [re.sub(r"[_.-]+", "-", name[0]).lower() for name in names]


def _with_scheme(address: str) -> str:
    return address if "://" in address else f"https://{address}"


def _json(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}
