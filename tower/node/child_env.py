"""Builds the environment of every process that a node starts: scrubbed, unattended, and with `tower` on its path."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import tower
from tower.protocol.home import Home
from tower.rules.briefing import scrubbed

_SEQUENCE_EDITOR = (
    r"""sh -c "$(git config --show-scope sequence.editor | sed -n 's/^command.//p' | grep . """
    r"""|| printf %s "${GIT_EDITOR:-true}") \"\$@\"" sh"""
)
"""Passes over the editor in git's files, but not one that a script gives with `git -c` or `GIT_EDITOR`."""
_UNATTENDED = {
    # A pager prints, and an editor accepts the text as it is. So a merge or a rebase goes on, and a commit
    # with no message fails.
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR"), "true"),
    "GIT_SEQUENCE_EDITOR": _SEQUENCE_EDITOR,
    # A prompt for a password, a passphrase or a new host's key fails at once.
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
}
"""Defaults that keep a program from waiting for a person, even where a CLI gives it a terminal."""


def child_environment(
    home: Home, own: Mapping[str, str], env_from: Sequence[str], literal: Mapping[str, str]
) -> dict[str, str]:
    """`own` is the node's environment, and `env_from` names what may be passed on besides the harmless."""
    environment = _UNATTENDED | scrubbed(own, env_from) | dict(literal)
    environment["PATH"] = f"{environment.get('PATH', os.defpath)}{os.pathsep}{home.bin}"
    if any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        # The agents' API is on loopback, and a run's token must not go by way of a proxy.
        for name in ("no_proxy", "NO_PROXY"):
            listed = environment.get(name) or environment.get(name.swapcase())
            environment[name] = (
                f"{listed},127.0.0.1" if listed and "127.0.0.1" not in listed else listed or "127.0.0.1"
            )
    return environment


def install_command(home: Home) -> None:
    """Write the `tower` that runs find. It is this very Tower, whatever their own Python and folder hold."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(tower.__file__)))
    program = f"import sys; sys.path.append({package!r}); from tower.cli.entry import main; sys.exit(main())"
    script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-c", program])} "$@"\n'.encode()
    command = Path(home.bin, "tower")
    if not command.exists() or command.read_bytes() != script:
        draft = Path(home.folder, "tower.new")
        draft.write_bytes(script)
        draft.chmod(0o700)
        draft.replace(command)
