"""What a node remembers of each worktree that it has for the engine. It outlasts the node's process."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tower.node.durable import replace_file
from tower.node.jobs import in_thread
from tower.node.workspaces.captures import Capture
from tower.protocol.home import Home


@dataclass(frozen=True)
class HeldWorktree:
    branch: str
    saved: str
    """The last commit that the engine's branch is known to have been given."""
    offered: Capture
    """The last work that the engine was told of. It may have taken that too."""


class HeldWorktrees:
    def __init__(self, home: Home) -> None:
        self._folder = Path(home.folder, "holds")

    async def ids(self) -> list[str]:
        return await in_thread(lambda: sorted(file.stem for file in self._folder.glob("*.json")))

    async def branches(self, *, but: str | None = None) -> set[str]:
        """Return the full name of each worktree's branch, leaving out one worktree."""
        holds = [await self.get(worktree) for worktree in await self.ids() if worktree != but]
        return {f"refs/heads/{hold.branch}" for hold in holds if hold}

    async def get(self, worktree: str) -> HeldWorktree | None:
        try:
            fields = json.loads(await in_thread(self._file(worktree).read_bytes))
        except FileNotFoundError:
            return None
        return HeldWorktree(fields["branch"], fields["saved"], Capture(**fields["offered"]))

    async def put(self, worktree: str, hold: HeldWorktree) -> None:
        def write() -> None:
            file = self._file(worktree)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            replace_file(file, json.dumps(asdict(hold)).encode(), draft=file.with_suffix(".new"))

        await in_thread(write)

    async def delete(self, worktree: str) -> None:
        await in_thread(self._file(worktree).unlink, True)

    def _file(self, worktree: str) -> Path:
        return self._folder / f"{worktree}.json"
