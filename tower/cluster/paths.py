"""Maps the paths by which an engine names files to a node's disk, and back."""

import os
import re
import sys

from tower.cluster.channel import Greeting
from tower.protocol.home import Home
from tower.rules.files.path_labels import Mirror
from tower.rules.files.paths import ancestors, within


class Paths:
    """The engine's state folder is the node's `Home`. Its other folders are at their own paths under `mirror`.

    So the engine's repository `/srv/shop` is the node's clone `MIRROR/srv/shop`.
    """

    def __init__(self, greeting: Greeting, home: Home, user_home: str) -> None:
        self.mirror = os.path.dirname(home.factory)
        self.mirrored = Mirror(self.mirror, greeting.real_user_home)
        self._state = greeting.state_dir, home.folder
        self._user_home = greeting.user_home, user_home
        self._factory_dir = factory_dir = os.path.dirname(greeting.factory_file)
        self._filled = {
            greeting.python: sys.executable,
            greeting.state_dir: home.folder,
            factory_dir: self.place(factory_dir),
        }
        longest_first = "|".join(map(re.escape, sorted(self._filled, key=len, reverse=True)))
        # It may follow a short option, as in `-I{factory_dir}`.
        self._filled_in = re.compile(rf"(?:(?<![\w.])|(?<=^-\w))(?:{longest_first})(?![\w.@+-])")

    def place(self, path: str) -> str:
        """Map a path in the engine's state or in a project: a worktree, a repository or a working folder."""
        if within(path, self._state[0]):
            return _moved(path, *self._state)
        return _moved(path, "/", self.mirror)

    def path(self, path: str) -> str:
        """Map a path that the operator wrote. Outside the projects and `~`, it means the same path here."""
        if not os.path.isabs(path):
            return path
        if self._is_in_project(path) or within(path, self._state[0]):
            return self.place(path)
        return _moved(path, *self._user_home) if within(path, self._user_home[0]) else path

    def word(self, word: str) -> str:
        """Map an argument, in which the engine may have filled in `{factory_dir}` or `{python}`."""
        mapped, count = self._filled_in.subn(lambda found: self._filled[found[0]], word)
        return self.place(word) if not count and os.path.isabs(word) and self._is_in_project(word) else mapped

    def forth(self, path: str) -> str:
        """The inverse of `back`, for a path that the node has reported."""
        return self.place(path) if within(path, self._state[0]) or self._is_in_project(path) else path

    def back(self, path: str) -> str:
        """The inverse of `place`. Any other path is the node's own, and stays as it is."""
        if within(path, self._state[1]):
            return _moved(path, *reversed(self._state))
        return _moved(path, self.mirror, "/") if within(path, self.mirror) else path

    def _is_in_project(self, path: str) -> bool:
        clones = (f"{self.mirror}{folder}/.git" for folder in ancestors(path))
        # A factory file in `~` does not make a project of all that is there.
        is_apart = not within(self._user_home[0], self._factory_dir)
        return (is_apart and within(path, self._factory_dir)) or any(map(os.path.exists, clones))


def _moved(path: str, old: str, new: str) -> str:
    return f"{new.rstrip('/')}{path.removeprefix(old.rstrip('/'))}".rstrip("/") or "/"
