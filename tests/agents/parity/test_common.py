"""What all four CLIs have: instruction files, proxies, long commands and MCP servers, in and out of the sandbox."""

import json

import pytest

from tests.agents.clis import CLAUDE, CODEX, COPILOT, GEMINI, INSTALLED
from tests.agents.parity.forwarder import Forwarder
from tower.runners.launch.wiring import inline_toml

MODEL_URL = "http://model.test"
"""Only the proxy can reach this."""
USERS_INSTRUCTIONS = {
    CLAUDE: "home/.claude/CLAUDE.md",
    CODEX: "home/.codex/AGENTS.md",
    GEMINI: "home/.gemini/GEMINI.md",
    COPILOT: "home/.copilot/copilot-instructions.md",
}
SERVER = str(INSTALLED / "mcp-server-filesystem")
EXPECTED = {
    "provider main",
    "heard mark-user",
    "heard mark-project",
    "heard mark-source",
    "heard mark-served",
}


def own_settings(cli):
    """The user's settings, with the server that the factory also declares."""
    server, own = {"command": SERVER, "args": ["."]}, cli.settings(MODEL_URL)
    match cli.name:
        case "claude":
            return {"home/.claude.json": {"mcpServers": {"files": server | {"alwaysLoad": True}}}}
        case "codex":
            server |= {"required": True, "default_tools_approval_mode": "approve"}
            table = f"mcp_servers.files = {inline_toml(server)}\n"
            return {"home/.codex/config.toml": own[".codex/config.toml"] + table}
        case "gemini":
            settings = json.loads(own[".gemini/settings.json"]) | {"mcpServers": {"files": server}}
            return {"home/.gemini/settings.json": settings}
        case "copilot":
            return {"home/.copilot/mcp-config.json": {"mcpServers": {"files": server | {"tools": ["*"]}}}}


@pytest.fixture
def compare(field, twins, cli):
    """Sets up a user behind a proxy. Each comparison begins by reading a file, and another through MCP."""
    proxy = twins.enter_context(Forwarder(field.model))
    field.env |= {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": "127.0.0.1"}
    field.put(
        {
            **own_settings(cli),
            USERS_INSTRUCTIONS[cli]: "mark-user",
            f"work/{cli.instructions}": "mark-project",
            f"work/shop/{cli.instructions}": "mark-subfolder",
            "work/shop/cart.txt": "mark-source",
            "work/served.txt": "mark-served",
        }
    )
    # Claude Code keeps its own records in the file that holds the user's servers.
    field.given.discard("home/.claude.json")

    def compare(*commands, both, sandbox=False, **options):
        steps = [cli.read("shop/cart.txt"), cli.mcp("files", "read_text_file", path="served.txt")]
        # Codex reads only the instructions of its working folder and those above.
        subfolder = set() if cli is CODEX else {"heard mark-subfolder"}
        twins.compare(
            cli,
            [*steps, *map(cli.shell, commands)],
            both=EXPECTED | subfolder | both,
            bare=f"{cli.bare} --allowedTools mcp__files" if cli is CLAUDE else None,
            runner={"env": cli.env(MODEL_URL)},
            agent={"sandbox": sandbox, "mcp": {"files": {"command": [SERVER, "."]}}},
            taint={"tools": {"files.*": {"outbound": False}}},
            **options,
        )

    return compare


def test_in_the_checkout_only_the_gate_and_the_environment_differ(field, compare):
    field.env["SHOP"] = "mark-exported"
    field.put({"work/build.sh": 'echo mark-start "$SHOP"; sleep 6; echo mark-end | tee built'})
    compare(
        "sh build.sh",
        field.fetch("out"),
        both={"heard mark-start", "heard mark-end", "wrote work/built"},
        differences={
            "all.environment": {"heard mark-exported"},
            "all.gate": {"fetched /page/out", "wrote work/out"},
        },
    )


def test_in_a_sandboxed_worktree_only_what_is_hidden_differs(field, compare, cli):
    field.put({"work/.gitignore": f"/{cli.instructions}"})
    field.put({"home/.aws/config": "mark-private", "work/build.sh": "cat ~/.aws/config; echo one > built"})
    compare(
        "sh build.sh",
        both={"wrote work/built"},
        differences={"all.sandbox": {"heard mark-private"}},
        sandbox=True,
        worktree=True,
    )
