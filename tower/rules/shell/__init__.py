"""What a shell command can reach, read and write, judged from its text alone.

`walk` follows the syntax, `programs` knows what each program does with its arguments, and `tables`
holds the lists that they go by. Whatever is not understood is outbound.
"""

from tower.rules.shell.analysis import Analysis, Part, Reach, Search
from tower.rules.shell.walk import LONGEST_COMMAND, analyse

__all__ = ["LONGEST_COMMAND", "Analysis", "Part", "Reach", "Search", "analyse"]
