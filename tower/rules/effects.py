"""Classifies what a shell command does with its data, for labelling."""

from tower.rules.shell import Analysis, Reach
from tower.rules.shell.tables import names

_LOOKERS = names("""
    [ cat cd cut date diff du echo file find grep head jq ls nl printf pwd rg sed sleep sort stat tail test tree
    true uniq wc which
""") | {f"git {command}" for command in names("blame diff grep log show status")}
_SEARCHERS = names("diff find grep rg")


def only_looks(analysis: Analysis) -> bool:
    """Whether the command is known to change no file."""
    return not analysis.writes and all(part.program in _LOOKERS for part in analysis.parts)


def shows_what_it_finds(analysis: Analysis) -> bool:
    """Whether whatever its searches turn up goes, unchanged, to its output and nowhere else."""
    return not (analysis.writes or analysis.rewrites_input) and all(
        part.program in _LOOKERS or part.reach is Reach.BUILD or _is_local_git(part.program, part.reach)
        for part in analysis.parts
    )


def searches_only_tracked_files(analysis: Analysis) -> bool:
    """Whether git does all of its searching, so that an ignored `.env` is out of reach."""
    others = (part for part in analysis.parts if not _is_local_git(part.program, part.reach))
    return not analysis.past_the_index and all(
        part.reach is Reach.BUILD or part.program in _LOOKERS - _SEARCHERS for part in others
    )


def may_change_the_index(analysis: Analysis) -> bool:
    return any(part.program.startswith("git ") and part.program not in _LOOKERS for part in analysis.parts)


def _is_local_git(program: str, reach: Reach) -> bool:
    return reach is Reach.LOCAL and program.startswith("git ")
