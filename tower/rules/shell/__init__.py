"""Static analysis of what a shell command can reach, read and write.

`walk` follows the syntax, `programs` knows what each program does with its arguments, and `tables` holds the
lists that they use. Whatever is not understood is outbound.
"""

from tower.rules.shell.analysis import Analysis, Doubt, Part, Reach, Search
from tower.rules.shell.walk import LONGEST_COMMAND, analyse

__all__ = ["LONGEST_COMMAND", "Analysis", "Doubt", "Part", "Reach", "Search", "analyse"]
