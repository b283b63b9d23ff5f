"""Which repository on GitHub a remote names."""

import pytest

from tests.support.repository import LIMITS
from tower.node.github.api import locate
from tower.node.github.interface import GitHubError, Remote
from tower.node.jobs import JobResult

pytestmark = pytest.mark.anyio


async def project_of(url):
    async def run(job):
        if job.argv[0] == "git":
            return JobResult(0, f"{url}\n".encode())
        return JobResult(0, f"user git\nhostname {job.argv[-1].replace('Work', 'github.com')}\n".encode())

    return str(await locate(run, {}, Remote("/shop", "origin"), LIMITS))


@pytest.mark.parametrize(
    ("url", "project"),
    [
        ("https://github.com/acme/shop", "github.com/acme/shop"),
        ("https://www.GitHub.com/acme/shop.js.git/", "github.com/acme/shop.js"),
        ("https://me:p@ss@github.com/acme/.github.git", "github.com/acme/.github"),
        ("git@github.com:acme/shop.git", "github.com/acme/shop"),
        ("ssh://git@ssh.github.com:443/acme/shop.git", "github.com/acme/shop"),
        ("Work:acme/shop", "github.com/acme/shop"),
        ("git+ssh://git@git.example.com:2222/acme/shop", "git.example.com/acme/shop"),
    ],
)
async def test_each_form_of_address_is_read(url, project):
    assert await project_of(url) == project


@pytest.mark.parametrize(
    "url",
    [
        "/srv/acme/shop.git",
        "../acme/shop",
        "file:///acme/shop",
        "https://me:password@example.com/group/acme/shop",
        "https://github.com/acme",
        "-v:acme/shop",
    ],
)
async def test_another_address_is_refused_without_being_shown(url):
    with pytest.raises(GitHubError, match="not a repository on GitHub") as raised:
        await project_of(url)
    assert url not in str(raised.value)
