"""`python -m tower`."""

import sys

from tower.cli.entry import main

sys.exit(main())
