import os

import pytest

from tests.support.skipping import skip_except_in_ci
from tower.process import sandbox


@pytest.fixture(scope="package", autouse=True)
def _bubblewrap():
    if fault := sandbox.fault(os.environ):
        skip_except_in_ci(fault)


@pytest.fixture
def confined(factory, web):
    """A factory whose agent `coder` is in the sandbox, and whose engine has `web` for its upstream proxy."""

    def write(agent="", rest="", **options):
        proxies = {"http_proxy": web.url, "https_proxy": web.url, "no_proxy": "", "NO_PROXY": ""}
        shop = factory("", env=proxies | options.pop("env", {}), **options)
        shop.rewrite(
            f'[agents.coder]\nentry = true\nsandbox = true\nwritable = ["{shop.puppets}"]\n{agent}\n{rest}'
        )
        return shop

    return write
