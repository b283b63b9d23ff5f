"""Generates git repositories of a given size: `python -m tests.bench.large_repository FOLDER TRACKED IGNORED`."""

import atexit
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

FILES_A_FOLDER = 50
IGNORED_FOLDERS = ("build", "out")


def tracked_file(number):
    """The relative path of a tracked file."""
    return f"src/{_folder(number)}/file{number}.py"


def ignored_file(number):
    """The relative path of an ignored file."""
    top = IGNORED_FOLDERS[number // FILES_A_FOLDER % len(IGNORED_FOLDERS)]
    return f"{top}/{_folder(number)}/file{number}.o"


def generate(folder, tracked, ignored):
    """Makes a clean checkout of one commit on `main`. Tracked files all differ; ignored ones are empty."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    git = functools.partial(_git, folder)
    git("init", "--quiet", "--initial-branch=main")
    git("fast-import", "--quiet", "--depth=0", input=b"".join(_commit(tracked)))
    git("read-tree", "--reset", "-u", "HEAD")
    for number in range(ignored):
        path = f"{folder}/{ignored_file(number)}"
        if number % FILES_A_FOLDER == 0:
            os.makedirs(os.path.dirname(path))
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644))
    return folder


@functools.cache
def shared(tracked, ignored):
    """A repository that is made once and deleted when this process ends. Leave it as you found it."""
    scratch = tempfile.mkdtemp()
    atexit.register(subprocess.run, ["rm", "-rf", scratch])
    return generate(Path(scratch).resolve() / "repository", tracked, ignored)


def large(size):
    return shared(size.tracked, size.ignored)


def small(size):
    """The repository that the large one is compared with: a hundredth of it, 1,000 tracked files at full size."""
    return shared(size.tracked // 100, size.ignored // 100)


def _folder(number):
    outer, inner = divmod(number // FILES_A_FOLDER, FILES_A_FOLDER)
    return f"package{outer}/module{inner}"


def _commit(tracked):
    def file(path, text):
        return f"M 100644 inline {path}\ndata {len(text)}\n{text}\n".encode()

    yield b"commit refs/heads/main\ncommitter Bench <bench@localhost> 1700000000 +0000\ndata 5\nStart\n"
    yield file(".gitignore", "".join(f"{name}/\n" for name in IGNORED_FOLDERS))
    for number in range(tracked):
        yield file(tracked_file(number), f"def function{number}():\n    return {number}\n")


def _git(folder, *arguments, **options):
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", "-C", folder, *arguments], check=True, env=environment, **options)


if __name__ == "__main__":
    generate(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
