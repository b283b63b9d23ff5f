import os

import pytest

from tower.process import sandbox


@pytest.fixture(scope="package", autouse=True)
def _bubblewrap():
    if fault := sandbox.fault(os.environ):
        assert not os.environ.get("CI"), fault
        pytest.skip(fault)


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
