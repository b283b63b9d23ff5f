"""Finds a Python project's tests.

Each worktree gets a virtual environment of its own. The checkout's will not do: its editable install imports
the checkout's code, so the tests would pass whatever an agent had broken.
"""

import glob
import os
import shlex
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tower.cli.starting.git import ask_git
from tower.cli.starting.suites.suite import Suite, table_at, text_of
from tower.factory.credentials import without_log_ins

_PYTHON = ".venv/bin/python"
_DECLARATIONS = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "requirements.txt", "manage.py")
_TEST_FOLDERS = ("tests", "test")
_TEST_FILES = ("test_*.py", "*_test.py")
_TEST_GROUPS = ("test", "tests", "testing", "dev")
"""The names of extras and dependency groups that hold what tests need."""
_REQUIREMENTS = (
    "requirements.txt",
    "*requirements*test*.txt",
    "test*requirements.txt",
    "requirements*dev.txt",
)
_COMPILED = (".so", ".mo")
_OWN_VENV = """\
python3 -m venv .venv
echo '*' >.venv/.gitignore
.venv/bin/python -m pip install --quiet {}
"""
_LAYERED_VENV = """\
"$0/bin/python" -m venv --without-pip .venv
echo '*' >.venv/.gitignore
for folder in "$@" "$0"/lib/python*/site-packages; do
    (cd "$folder" && pwd)
done >"$(echo .venv/lib/python*/site-packages)/tower.pth"
"""
"""`$0` is the checkout's environment. Python does not read the `.pth` files of a folder that is added so."""


def find(folder: Path) -> Suite | None:
    try:
        project = tomllib.loads(text_of(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError:
        project = {}
    if not _has_tests(folder):
        return None
    return (
        _with_lock_file(folder, project)
        or _with_checkouts_venv(folder)
        or _with_tox(folder, project)
        or _with_pip(folder, project)
    )


def is_declared(folder: Path) -> bool:
    """Return whether this is a Python project, and not another kind that has a few Python scripts."""
    return any((folder / name).exists() for name in _DECLARATIONS)


def _has_tests(folder: Path) -> bool:
    places = ("", "*/", "*/*/", "*/*/tests/", *(f"{name}/**/" for name in _TEST_FOLDERS))
    found = (
        file.relative_to(folder)
        for place in places
        for name in (*_TEST_FILES, "tests.py")
        for file in folder.glob(place + name)
    )
    return any(not file.parts[0].startswith((".", "node_modules")) for file in found)


def _with_lock_file(folder: Path, project: dict[str, Any]) -> Suite | None:
    extras = [word for name in _extras(project) for word in ("--extra", name)]
    if (folder / "uv.lock").exists() and shutil.which("uv"):
        groups = [word for name in _groups(project) for word in ("--group", name)]
        lock, setup = "uv.lock", ["uv", "sync", "--frozen", *extras, *groups]
    elif (folder / "poetry.lock").exists() and shutil.which("poetry"):
        # Poetry would install into whichever environment is active, which is the operator's.
        inside = ["env", "-u", "VIRTUAL_ENV", "POETRY_VIRTUALENVS_IN_PROJECT=true"]
        lock, setup = "poetry.lock", [*inside, "poetry", "install", "--all-extras"]
    else:
        return None
    verify = _command(folder, has_pytest='name = "pytest"' in text_of(folder / lock))
    return Suite(lock, verify, tuple(setup), "gets a .venv of its own, with the locked packages")


def _with_checkouts_venv(folder: Path) -> Suite | None:
    for name in (".venv", "venv"):
        for packages in (folder / name).glob("lib/python*/site-packages"):
            roots = _import_roots(folder, packages)
            return Suite(
                name,
                _command(folder, has_pytest=(packages / "pytest").is_dir()),
                ("sh", "-ec", _LAYERED_VENV, f"{{factory_dir}}/{name}", *roots),
                f"gets a .venv that imports the worktree's code, and the packages of your {name}",
                tuple(_generated_files(folder, roots)),
            )
    return None


def _with_tox(folder: Path, project: dict[str, Any]) -> Suite | None:
    files = [name for name in ("tox.ini", "tox.toml") if (folder / name).exists()]
    if "tox" in table_at(project, "tool"):
        files.append("pyproject.toml")
    return Suite(files[0], ("tox", "-e", "py")) if files and shutil.which("tox") else None


def _with_pip(folder: Path, project: dict[str, Any]) -> Suite:
    files = sorted({file.name for pattern in _REQUIREMENTS for file in folder.glob(pattern)})
    wanted = [word for name in files for word in ("-r", name)]
    if "project" in project or "build-system" in project or (folder / "setup.py").exists():
        extras = ",".join(_extras(project))
        wanted += ["-e", f".[{extras}]" if extras else "."]
    for group in _groups(project).values():
        wanted += [without_log_ins(each) for each in group if isinstance(each, str)]
    script = _OWN_VENV.format(shlex.join([*wanted, "pytest"]))
    return Suite(
        "its test files",
        _command(folder, has_pytest=True),
        ("sh", "-ec", script),
        "gets a .venv of its own, which pip fills",
    )


def _command(folder: Path, *, has_pytest: bool) -> tuple[str, ...]:
    if has_pytest:
        return _PYTHON, "-m", "pytest", "-q"
    if (folder / "manage.py").exists():
        return _PYTHON, "manage.py", "test"
    # Discovery passes over a folder that is not a package, and before Python 3.12 it passes with no tests.
    loose = [n for n in _TEST_FOLDERS if (folder / n).is_dir() and not (folder / n / "__init__.py").exists()]
    return _PYTHON, "-m", "unittest", "discover", *loose[:1]


def _import_roots(folder: Path, packages: Path) -> list[str]:
    """Return the folders that editable installs put on the path. Those of the project are relative to it."""
    lines = (line for file in sorted(packages.glob("*.pth")) for line in text_of(file).splitlines())
    paths = [Path(line).resolve() for line in lines if line.startswith("/") and Path(line).is_dir()]
    own = [
        path for path in paths if path.is_relative_to(folder) and not path.is_relative_to(packages.parents[2])
    ]
    roots = [str(path.relative_to(folder) if path in own else path) for path in paths]
    return list(dict.fromkeys([*roots, "src" if (folder / "src").is_dir() else "."]))


def _generated_files(folder: Path, roots: list[str]) -> Iterator[str]:
    """Find the ignored files that an install builds inside the packages, such as `_version.py`, as globs."""
    inner = [folder / root for root in roots if not Path(root).is_absolute()]
    for package in sorted(file.parent for root in inner for file in root.glob("*/__init__.py")):
        ignored = ("--full-name", "--others", "--ignored", "--exclude-standard")
        listed = (ask_git(package, "ls-files", "-z", *ignored) or "").split("\0")
        yield from (glob.escape(file) for file in listed if file.endswith(".py"))
        for suffix in _COMPILED:
            if folders := [os.path.dirname(file) for file in listed if file.endswith(suffix)]:
                yield f"{glob.escape(os.path.commonpath(folders))}/**/*{suffix}"


def _extras(project: dict[str, Any]) -> list[str]:
    return list(_for_tests(table_at(project, "project", "optional-dependencies")))


def _groups(project: dict[str, Any]) -> dict[str, list[Any]]:
    return _for_tests(table_at(project, "dependency-groups"))


def _for_tests(lists: dict[str, Any]) -> dict[str, list[Any]]:
    return {name: lists[name] for name in _TEST_GROUPS if isinstance(lists.get(name), list)}
