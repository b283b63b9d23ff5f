from hypothesis import given
from hypothesis import strategies as st

from widgets.spans import Paragraph, end_of, fit, meter, spread, text_of, width_of, wrap

lines = st.lists(st.tuples(st.text("ab 日é", max_size=30), st.sampled_from(["", "bad"])), max_size=4)


@given(st.lists(st.tuples(st.text(max_size=20), st.just("")), max_size=3), st.integers(0, 30))
def test_whatever_is_fitted_has_no_control_character(line, width):
    assert text_of(fit(line, width)).isprintable()


@given(lines, lines, st.integers(0, 60))
def test_a_row_is_exactly_as_wide_as_its_room(left, right, width):
    assert width_of(fit(left, width)) == width_of(spread(left, right, width)) == width


@given(lines, st.integers(2, 40))
def test_wrapping_drops_no_character_and_overflows_no_row(line, width):
    rows = wrap(Paragraph(line), width)
    assert "".join(map(text_of, rows)) == text_of(line)
    assert max(map(width_of, rows)) <= width


def test_a_path_that_is_too_long_keeps_its_end():
    assert text_of(end_of([("src/shop/", ""), ("cart.py", "")], 10)) == "…p/cart.py"


def test_a_meter_shows_any_amount_above_nothing_and_never_overflows():
    assert [text_of(meter(share, 4, "")) for share in (0, 0.001, 0.5, 9)] == ["────", "╸───", "━━──", "━━━━"]
