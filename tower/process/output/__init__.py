"""A run's output files: noticing that they grow, reading them by the line, and sealing them at the end."""

from tower.process.output.sealing import blank_folder, seal
from tower.process.output.tail import Tail
from tower.process.output.watcher import Watcher

__all__ = ["Tail", "Watcher", "blank_folder", "seal"]
