import re
from pathlib import Path

import tower


def test_no_pattern_repeats_a_group_possessively():
    """Debian 12's Python, 3.11.2, matches such a group wrongly. An atomic group does the same job."""
    sources = Path(tower.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"\)[*+?]\+", path.read_text())] == []
