"""Keeps bundles on disk while they travel, so that only one chunk of each is in memory."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from tower.node.jobs import Jobs, in_thread

CHUNK = 1 << 20


async def new_file(jobs: Jobs) -> Path:
    """Name a file in a folder of its own. If it is left behind, the next engine deletes it."""
    folder = await jobs.new_folder()
    await in_thread(folder.mkdir, 0o700)
    return folder / "bundle"


async def delete(file: Path) -> None:
    await in_thread(shutil.rmtree, file.parent, True)


@asynccontextmanager
async def temporary_file(jobs: Jobs) -> AsyncIterator[Path]:
    file = await new_file(jobs)
    try:
        yield file
    finally:
        await delete(file)


async def read(file: Path, offset: int) -> bytes:
    def chunk() -> bytes:
        with file.open("rb") as source:
            source.seek(offset)
            return source.read(CHUNK)

    return await in_thread(chunk)


async def append(file: Path, chunk: bytes) -> None:
    def write() -> None:
        with file.open("ab") as sink:
            sink.write(chunk)

    await in_thread(write)
