"""Prints the public surface of a checkout, to pin a release.

mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
python -m tests.releases /tmp/release > tests/releases/N.txt
"""

import sys
import tempfile
from pathlib import Path

from tests.releases.surface import collect

with tempfile.TemporaryDirectory() as scratch:
    print(*sorted(collect(Path(sys.argv[1]).resolve(), Path(scratch).resolve())), sep="\n")
