"""A transcript reads as a conversation, however its lines arrive."""

import pytest

from tests.support.hostile import HOSTILE, is_harmless
from tower.protocol.transcript import LETTERS, encode
from tower.ui.transcript_file import TranscriptFile
from widgets.spans import text_of, wrap


@pytest.fixture(params=["at once", "piece by piece"])
def read(request, tmp_path):
    def rows(*pieces):
        path, shown = tmp_path / "run-1", []
        transcript = TranscriptFile(str(path), "run-1")
        for piece in [b"".join(pieces)] if request.param == "at once" else pieces:
            with path.open("ab") as file:
                file.write(piece)
            added, replacing = transcript.read()
            shown[len(shown) - replacing :] = added
        assert transcript.read() is None
        return [text_of(row).rstrip() for paragraph in shown for row in wrap(paragraph, 50)]

    return rows


def test_results_go_under_their_calls_and_a_command_keeps_its_lines(read):
    assert read(
        encode("call", "Bash cat <<EOF\none\nEOF", "a"),
        encode("call", "Edit silent.py", "b"),
        encode("call", "Bash false", "c"),
        encode("error", "Exit code 1", "c"),
        encode("result", "one\ntwo", "a"),
    ) == [
        *("› Bash cat <<EOF", "  one", "  EOF", "  └ one", "    two"),
        *("› Edit silent.py", "› Bash false", "  ✗ Exit code 1"),
    ]


def test_a_late_result_repeats_its_call(read):
    rows = read(encode("call", "Bash make\nall", "a"), *[b"busy\n"] * 50, encode("result", "made", "a"))
    assert rows[-3:] == ["busy", "› Bash make", "  └ made"]


def test_subagents_and_the_operator_are_marked(read):
    assert read(
        encode("call", "Agent Search", "a"),
        encode("call", "Read cart.py", "b", "a"),
        encode("operator", "Message 1 from the operator: Stop\nsoon"),
        encode("result", "3 lines", "b", "a"),
        encode("message", "Found it", "", "a"),
        encode("result", "It is in cart.py", "a"),
    ) == [
        *("› Agent Search", "  ╭ subagent", "  │ › Read cart.py", "  │   └ 3 lines", ""),
        *("┃ Message 1 from the operator: Stop", "┃ soon"),
        *("  ╭ subagent of Agent Search", "  │ Found it", "  └ It is in cart.py"),
    ]


def test_markdown_is_rendered_and_hides_nothing(read):
    said = (
        "# Done\nSee **[this](http://a.test)** <!-- b -->\n\n[c]: http://c.test\n\n"
        "1. `one`\n   - two\n\n```sh\n*x*\n```\n|a|b|\n|-|-|\n|long|d|"
    )
    assert read(encode("message", said)) == [
        *("Done", "", "See this (http://a.test) <!-- b -->", "", "[c]: http://c.test", ""),
        *("1. one", "   • two", "", "  sh", "  *x*", "", "a    │ b", "long │ d"),
    ]


@pytest.mark.parametrize(
    "said", ["|a|\n|-|\n|b|lost|", "> " * 200 + "deep", "![" + "*" * 2000 + "deep" + "*" * 2000 + "](a)"]
)
def test_markdown_that_would_lose_words_or_is_nested_too_deeply_is_shown_as_written(read, said):
    assert "".join(read(encode("message", said))).replace(" ", "") == "".join(said.split())


def test_no_kind_of_entry_or_id_carries_escapes_or_forges_another(read):
    rows = read(
        *(encode(kind, f"{HOSTILE}\n\x1eoforged", "a\n\x1eoforged") for kind in LETTERS.keys() - {"operator"})
    )
    assert is_harmless("\n".join(rows))
    assert not any(row.startswith("┃") for row in rows)


def test_a_transcript_of_release_1_still_reads(read):
    old = (b"\x1em**Two**\n\x1emlines\n", b"\x1ecRead a\n\x1ecRead b\n", b"\x1erone\n\x1ertwo\n", b"plain\n")
    assert read(*old) == ["Two", "lines", "› Read a", "› Read b", "  └ one", "    two", "plain"]
