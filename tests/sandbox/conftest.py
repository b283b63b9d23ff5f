import os

import pytest

from tests.support.files import put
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


@pytest.fixture
def broken_bubblewrap(tmp_path):
    """An environment whose `bwrap` fails as it does where user namespaces are forbidden."""
    script = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"
    put(tmp_path / "bin/bwrap", script).chmod(0o755)
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
