"""Every tool that a pinned CLI offers its model is classed. One that Tower switches off is not offered."""

import json
import re
from contextlib import suppress

import pytest

from tests.agents.clis import CLAUDE, CLIS, CODEX, COPILOT
from tests.support.runs import Run, payload
from tower.runners.interface import Unfit

NEVER_HOOKED = {
    # It stands for the deferred tools, and cannot be called.
    CLAUDE: {"DeferredToolPlaceholder"},
    # A JavaScript cell's inner calls are hooked, and without a terminal `write_stdin` can only wait.
    CODEX: {"exec", "wait", "write_stdin"},
}
HOOKED_AS = {"exec_command": "Bash"}


def declared(tools, namespace=""):
    """The names in a list of tools, in any provider's format, as the CLI's hook gives them."""
    for tool in tools:
        if group := tool.get("tools") or tool.get("functionDeclarations"):
            yield from declared(group, tool.get("name", "").removeprefix("functions"))
        else:
            kind = tool.get("type")
            yield namespace + tool.get(kind, tool).get("name", kind)


def offered(request):
    """Codex also lists tools in its input and in a cell's description, and Claude Code in a message."""
    text = json.dumps(request)
    lists = (part.get("tools", ()) for part in (request, *request.get("input", ())))
    in_cells = re.findall(r"declare const tools: \{ (\w+)", text)
    deferred = re.findall(r"deferred tools are now available.*?:((?:\\n\w+)+)", text)
    return {
        *(name for tools in lists for name in declared(tools)),
        *(name.replace("__", "") for name in in_cells),
        *(name for names in deferred for name in names.split("\\n") if name),
    }


def is_unclassed(session, cli, name):
    # Only a classed tool can be found to lack an argument.
    with suppress(Unfit):
        return not session.hook(payload(cli.name, HOOKED_AS.get(name, name), {})).before.is_classed
    return False


@pytest.mark.parametrize(
    ("cli", "model_name"),
    [*((cli, cli.model) for cli in CLIS), (CODEX, "gpt-5.5"), (COPILOT, "gpt-5.5")],
    ids=str,
)
def test_every_offered_tool_is_classed(field, tmp_path_factory, cli, model_name):
    field.open(cli, agent={"model": model_name})
    script = field.script()
    field.fly(script)
    names = {name for name in offered(script.requests[0]) if "tower" not in name} - NEVER_HOOKED.get(
        cli, set()
    )
    assert cli.shell("").tool in names
    assert cli is not CLAUDE or "WebFetch" in names, "the list of deferred tools was not found"

    session = Run(tmp_path_factory.mktemp("run"), cli.name).session
    assert is_unclassed(session, cli, "Novelty")
    unclassed = sorted(name for name in names if is_unclassed(session, cli, name))
    assert not unclassed, f"class these in tower/runners/{cli}, or switch them off: {' '.join(unclassed)}"
