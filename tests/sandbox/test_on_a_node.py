"""A sandbox on a node that is in the engine's process. Only the node's environment names an upstream proxy."""

import sys

import pytest

from tests.support.nodes import TABLE, Nodes
from tests.support.puppets import in_background
from tests.support.waiting import until

pytestmark = pytest.mark.slow
