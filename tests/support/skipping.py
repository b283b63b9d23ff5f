import os

import pytest


def skip_except_in_ci(why):
    """Skip a test that this machine cannot run. CI must run every test, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
