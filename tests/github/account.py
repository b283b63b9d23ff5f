"""An operator whose `gh` and git are logged in to the stand-in, and to nothing else."""

import os
import subprocess
from pathlib import Path

from tests.github.stand_in.hub import HOST, LOGIN, URL
from tests.github.stand_in.server import TOKEN

CACHE = Path(__file__).parents[2] / ".cache/github"
BUILDS = ("debian", "conda")
_HELPER = (
    "!f() { sed s/^protocol=http$/protocol=https/ | gh auth git-credential $1 | grep -v ^protocol=; }; f"
)
"""What `gh auth setup-git` sets, but that answers only for HTTPS."""


def is_installed(build):
    return all((CACHE / each / "installed").exists() for each in (build, "npm"))


def log_in(github, home, build):
    """Leaves in a scratch home what `gh auth login` would, and returns the variables to add to the environment."""
    settings, programs = Path(home, ".config/gh"), Path(home, "bin")
    for folder in (settings, programs):
        folder.mkdir(parents=True)
    (programs / "gh").symlink_to(CACHE / build / "bin/gh")
    (settings / "config.yml").write_text('version: "1"\ntelemetry: disabled\n')
    (settings / "hosts.yml").write_text(
        f"{HOST}:\n  user: {LOGIN}\n  oauth_token: {TOKEN}\n  users:\n    {LOGIN}:\n      oauth_token: {TOKEN}\n"
    )
    with Path(home, ".gitconfig").open("a") as config:
        config.write(f'[credential "http://{HOST}"]\nhelper =\nhelper = "{_HELPER}"\n')
    return {
        "HOME": str(home),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "GH_CONFIG_DIR": str(settings),
        "GH_NO_UPDATE_NOTIFIER": "1",
        "GH_TELEMETRY": "false",
        **dict.fromkeys(("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"), github.proxy),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
    }


def publish(github, folder, remote="origin"):
    """Makes the stand-in a remote of a checkout, with its `main`."""
    github.git("fetch", "--quiet", str(folder), "main:main")
    for arguments in (
        ("remote", "add", remote, f"{URL}.git"),
        ("update-ref", f"refs/remotes/{remote}/main", "main"),
    ):
        subprocess.run(["git", "-C", folder, *arguments], check=True)
