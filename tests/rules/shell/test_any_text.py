"""What holds for any text at all, however large or strange."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tower.rules.shell import Reach, analyse

PIECES = [
    *"; & && | || ( ) { } $( ` ' \" \\ < > << <<< <( $ ${ = , * # -c -e -- E x $x a=b".split(" "),  # noqa: SIM905
    *["\n", " ", " ", " ", "ls ", "cat ", "git ", "sed ", "python ", "curl ", "env ", "sh ", "pytest "],
]
shell_like = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400)


@seeded
@given(st.text() | shell_like)
def test_any_text_is_judged_and_every_outbound_part_says_why(text):
    assert all(part.why for part in analyse(text).parts if part.reach == Reach.OUTBOUND)


@seeded
@given(shell_like)
def test_a_network_program_before_or_after_any_text_is_found(text):
    assert analyse(f"curl x; {text}").reach == Reach.OUTBOUND
    if "#" not in text and not text.endswith("\\"):  # These would make the rest a comment or an argument.
        assert analyse(f"{text}; curl x").reach == Reach.OUTBOUND


@seeded
@given(shell_like, st.sampled_from(["sh -c", "timeout 5 bash -lc", "uv run sh -c", "eval"]))
def test_wrapping_never_lowers_the_reach(text, wrapper):
    assert analyse(f"{wrapper} -- {shlex.quote(text)}").reach >= analyse(text).reach


def test_no_character_after_a_brace_crashes_the_parser():
    for point in range(0x10000, 0x110000, 0x1001):
        assert analyse(f"curl {{{chr(point)} {{1..{chr(point)}").reach == Reach.OUTBOUND


def test_words_outside_ascii_are_kept_as_written():
    assert analyse("cat café/日本.txt").reads == ("café/日本.txt",)
    assert analyse("é=1 ls").reach == Reach.OUTBOUND


HUGE = {
    "long": "ls " * 400_000,
    "many commands": "ls;" * 100_000,
    "substitutions": "echo " + "$(echo " * 3_000 + ")" * 3_000,
    "subshells": "( " * 20_000 + "ls" + " )" * 20_000,
    "wrappers": "env " * 5_000 + "ls",
    "brace lists": "echo " + "{a,b}" * 60,
    "doubling": "a=aaaaaaaa;" + "a=$a$a;" * 80,
    "loops": "".join(f"for {v} in 1 2 3 4 5 6 7 8 9; do " for v in "abcdefg")
    + "echo $a$b$c$d$e$f$g"
    + "; done" * 7,
    "here-documents": "cat <<E " * 300 + "\n",
    "unclosed": "${a[" * 50_000,
    "null": "ls \0",
    "surrogate": "\ud801ls",
}


@pytest.mark.parametrize("kind", HUGE)
def test_what_is_too_big_or_too_strange_to_follow_is_outbound(kind):
    assert analyse(HUGE[kind]).reach == Reach.OUTBOUND


def test_a_long_chain_and_a_large_new_file_are_still_followed():
    assert analyse(" && ".join(["ls"] * 500)).reach == Reach.LOCAL
    assert analyse("cat > a.py <<'EOF'\n" + "    print('$(curl x)')\n" * 8_000 + "EOF").reach == Reach.LOCAL
