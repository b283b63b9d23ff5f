"""`tower demo`: a fresh copy of the demo factory, which is tidied away afterwards."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from tower.cli import output, reach
from tower.cli.operating.lifetime import stop_engine
from tower.cli.options import examples, factory_option
from tower.client.control import ask
from tower.protocol import requests
from tower.protocol.errors import BadUsage, NoAnswer, NoEngine
from tower.protocol.home import Home


def factories() -> Path:
    """The example factories: inside the package when it came from a wheel, else beside it."""
    package = Path(__file__).parents[2]
    return package / "factories" if (package / "factories").is_dir() else package.parent / "factories"


def copy_demo(folder: Path) -> Path:
    """Copy the demo into a folder, with its scratch repository there too. Returns the factory file."""
    shutil.copytree(
        factories() / "demo",
        folder,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    folder.chmod(0o700)
    file = folder / "factory.toml"
    written = file.read_text(encoding="utf-8")
    file.write_text(re.sub(r"(?m)^work_dir\b.*", 'work_dir = "shop"', written, count=1), encoding="utf-8")
    return file


@click.command(epilog=examples("tower demo"))
@factory_option
def demo() -> int:
    """Open the demo, which needs no key, model or network.

    Its agents are scripts that work in a scratch git repository. All of it is removed when you quit, unless
    you leave it flying.
    """
    output.need_terminal()
    if not shutil.which("git"):
        raise BadUsage("the demo's agents work in a git repository; install git")
    from tower.cli.screen import open_screen

    folder = Path(tempfile.mkdtemp(prefix="tower-demo-"))
    home = Home(copy_demo(folder))
    return open_screen(home, tidy=lambda: _tidy(home, folder))


def _tidy(home: Home, folder: Path) -> None:
    if _is_left_flying(home):
        output.tell(f"The demo is kept, in {folder} and {home.folder}; delete both when it has ended.")
    else:
        _remove(home, folder)


def _is_left_flying(home: Home) -> bool:
    try:
        return bool(ask(home, requests.WatchBoard(topics=["summary"]))["summary"]["detached"])
    except (NoEngine, NoAnswer):
        return False


def _remove(home: Home, folder: Path) -> None:
    # The engine may be on its way out already, or dead.
    with suppress(NoEngine, NoAnswer):
        stop_engine(home, now=True)
    if home.live_folders():
        reach.clear_leftovers(home)
    shutil.rmtree(home.folder, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
