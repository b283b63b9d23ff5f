"""An MCP server's entry, as each agent CLI writes it in its own configuration."""

import pytest

from tower.factory.servers import McpServer, OAuthClient

URL = "https://wiki.example/mcp"
ENTRIES = {
    "claude": (
        f'type = "http"\nurl = "{URL}"\noauth = {{ clientId = "abc", callbackPort = 8123 }}',
        {
            "url": URL,
            "type": "http",
            "oauth": OAuthClient("abc", redirect_uri="http://localhost:8123/callback"),
        },
    ),
    "codex over http": (
        f'url = "{URL}"\nbearer_token_env_var = "T"\nhttp_headers.A = "a"\nenv_http_headers.B = "B"',
        {"url": URL, "headers": {"A": "a", "B": "${B:-}", "Authorization": "Bearer ${T}"}},
    ),
    "codex over stdio": (
        'command = "sh"\nargs = ["x"]\nenv_vars = ["T"]\nstartup_timeout_ms = "20000"\nenabled_tools = ["a"]',
        {"command": ("sh", "x"), "env_from": ("T",), "start_timeout": 20, "tools": ("a",)},
    ),
    "gemini": (
        f'httpUrl = "{URL}"\ntimeout = 5000\ntrust = true\nexcludeTools = ["a"]\noauth.scopes = ["r", "w"]',
        {"url": URL, "call_timeout": 5, "disabled_tools": ("a",), "oauth": OAuthClient(scopes=("r", "w"))},
    ),
    "gemini's variables": (
        'command = "sh"\nenv = { API_KEY = "$MY_KEY", PRICE = "$5" }\nauthProviderType = "dynamic_discovery"',
        {"command": ("sh",), "env": {"API_KEY": "${MY_KEY}", "PRICE": "$5"}},
    ),
    "codex with approvals": (
        'command = "sh"\nrequired = true\nenabled_tools = ["a"]\ntools.a.approval_mode = "approve"',
        {"command": ("sh",), "required": True, "tools": ("a",)},
    ),
    "vs code": (
        'command = "${userHome}/serve"\nargs = ["${env:dir}/x", "$${env:X}"]\ngallery = true\n'
        'env.API_KEY = "${input:api-key}"',
        {"command": ("${HOME}/serve", "${dir}/x", "$${env:X}"), "env": {"API_KEY": "${API_KEY}"}},
    ),
    "copilot": (
        'type = "local"\ncommand = "/opt/my tools/serve"\nargs = []\ntools = ["*"]',
        {"command": ("/opt/my tools/serve",), "type": "stdio"},
    ),
}


@pytest.mark.parametrize(("entry", "meant"), ENTRIES.values(), ids=ENTRIES)
def test_an_entry_means_what_it_means_to_its_cli(factory, entry, meant):
    assert factory(f"[agents.b.mcp.s]\n{entry}").agents["b"].mcp == {"s": McpServer("s", **meant)}


@pytest.mark.parametrize("off", ["enabled = false", "disabled = true"])
def test_a_server_that_is_switched_off_is_not_given_to_the_agent(factory, off):
    assert factory(f"[agents.b.mcp.s]\nurl = '{URL}'\n{off}").agents["b"].mcp == {}


def test_a_shells_script_is_left_to_the_shell():
    script = 'for f in *; do serve "${f}" "${KEY}"; done'
    server = McpServer("s", command=("/bin/bash", "-lc", script, "${ZERO}"))
    filled = server.filled({"KEY": "a b", "ZERO": "0"})
    assert (server.needs(), filled.command[2:], filled.env_from) == (("ZERO",), (script, "0"), ("f", "KEY"))


@pytest.mark.parametrize(
    ("command", "needs"),
    [
        (("node", "-e", "for (const n of all) log(`${n}`)"), ()),
        (("env", "A=${A}", "bash", "-o", "pipefail", "-c", "n=1; serve ${n}"), ("A",)),
        (("python3", "-m", "server", "-c", "${CONFIG}"), ("CONFIG",)),
        (("docker", "run", "-e", "AUTH=Bearer ${T}", "node"), ("T",)),
    ],
)
def test_only_an_interpreters_script_keeps_its_own_variables(command, needs):
    assert McpServer("s", command=command).needs() == needs


def test_a_header_whose_variable_is_empty_is_not_sent():
    server = McpServer("s", url=URL, headers={"A": "${A:-}", "B": "${B:-}", "C": ""})
    assert server.filled({"B": "b"}).headers == {"B": "b", "C": ""}


def test_a_servers_own_env_fills_its_other_keys():
    server = McpServer("s", command=("remote", "Authorization:${AUTH}"), env={"AUTH": "Bearer ${T}"})
    assert (server.needs(), server.filled({"T": "${X}"}).command[1]) == (("T",), "Authorization:Bearer ${X}")
