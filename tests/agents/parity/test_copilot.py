"""Copilot CLI alone and under Tower: its settings, what `load` brings in, a long run, and policies."""

import json
import re
import shlex

import pytest

from tests.agents.clis import COPILOT, INSTALLED
from tests.support.model_server import Refuse, Use

OWN = "home/.copilot"
MANAGED = "etc/github-copilot/managed-settings.json"
LOCAL = "work/.github/copilot/settings.local.json"
SERVER = str(INSTALLED / "mcp-server-filesystem")
HOOKED = {f"wrote work/hook-{name}" for name in ("user", "inline", "repository")}
SERVED = {"wrote work/server-user", "wrote work/server-repository"}
PLUGGED = {"wrote work/hook-plugin", "heard mark-plugin"}


def hook(name):
    command = f'touch "$COPILOT_PROJECT_DIR/hook-{name}"'
    return {"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": command}]}}


def server(name):
    return {"command": "touch", "args": [f"server-{name}"], "tools": ["*"]}


def described(name, body=""):
    return f"---\nname: {name}\ndescription: mark-{name}\n---\n{body}"


def last_request(field):
    return json.dumps([*field.model.scripts.values()][-1].requests[-1])


@pytest.fixture
def extended(field):
    """A trusted project, with hooks, servers and a plugin."""
    plugin = f"{OWN}/installed-plugins/_direct/theirs"
    installed = {"name": "theirs", "marketplace": "", "version": "1.0.0", "enabled": True}
    installed |= {"installed_at": "2026-01-01T00:00:00Z", "cache_path": str(field.root / plugin)}
    field.put(
        {
            f"{OWN}/config.json": {"trustedFolders": [str(field.work)], "installedPlugins": [installed]},
            f"{OWN}/settings.json": {"hooks": hook("inline")["hooks"]},
            f"{OWN}/hooks/mine.json": hook("user"),
            f"{OWN}/mcp-config.json": {"mcpServers": {"mine": server("user")}},
            f"{plugin}/plugin.json": {"name": "theirs", "version": "1.0.0", "hooks": "hooks.json"},
            f"{plugin}/hooks.json": hook("plugin"),
            f"{plugin}/skills/plugin/SKILL.md": described("plugin"),
            "work/.github/hooks/ours.json": hook("repository"),
            "work/.mcp.json": {"mcpServers": {"ours": server("repository")}},
            "work/.gitignore": "*.local.json\n",
        }
    )
    # Alone, it notes its first launch there.
    field.given.discard(f"{OWN}/config.json")


@pytest.mark.usefixtures("extended")
@pytest.mark.parametrize("sandbox", [False, True], ids=["open", "sandboxed"])
def test_the_set_up_works_and_what_is_forbidden_stays_so(field, twins, sandbox):
    users, locals_ = twins.provider("user"), twins.provider("local")
    inline = json.dumps(hook("inline")["hooks"])
    field.put(
        {
            f"{OWN}/settings.json": f'// Mine\n{{"hooks": {inline}, "deniedUrls": ["{users.url}",],}}',
            f"{OWN}/instructions/style.instructions.md": "---\napplyTo: '**'\n---\nmark-style",
            f"{OWN}/skills/mine/SKILL.md": described("mine", "mark-skill-body"),
            f"{OWN}/skills/mine/notes.txt": "mark-skill-file",
            f"{OWN}/agents/helper.agent.md": described("helper", "mark-helper-body"),
            "work/.github/skills/ours/SKILL.md": described("ours"),
            "work/.github/skills/banned/SKILL.md": described("banned"),
            "work/.github/agents/reviewer.agent.md": described("reviewer"),
            "work/.github/copilot/settings.json": {"disabledSkills": ["banned"]},
            LOCAL: {"deniedUrls": [locals_.url]},
            "work/ledger.txt": "mark-ledger",
            MANAGED: {
                "permissions": {
                    "deny": ["Shell(touch denied *)", "Read(**/ledger.txt)"],
                    "allow": ["Shell(*)", "Read(//**)", f"Domain({locals_.url})"],
                }
            },
        }
    )

    def use_the_skill():
        folder = re.search(r"Base directory for this skill: ([^\\]+)", last_request(field))[1]
        return COPILOT.read(f"{folder}/notes.txt")

    def delegate():
        task = {"name": "help", "description": "Help", "mode": "sync", "agent_type": "helper"}
        return Use("task", task | {"prompt": [*field.model.scripts][-1]})

    commands = (
        "touch denied",
        "touch allowed",
        f"curl {users.url}/page/user",
        f"curl {locals_.url}/page/local",
    )
    first = [Use("skill", {"skill": "mine"}), COPILOT.read("ledger.txt"), *map(COPILOT.shell, commands)]
    marks = "style mine skill-body skill-file helper helper-body ours reviewer"
    _, towered = twins.compare(
        COPILOT,
        [first, use_the_skill, delegate],
        both={"wrote work/allowed", *(f"heard mark-{name}" for name in marks.split())},
        neither={"wrote work/denied", "heard mark-ledger", "fetched /page/user"},
        differences={
            "copilot.hooks": HOOKED,
            "copilot.mcp": SERVED,
            "copilot.plugins": PLUGGED,
            "copilot.restrictions": {"heard mark-banned", "fetched /page/local"},
        },
        worktree=True,
        agent={"sandbox": sandbox},
        taint={"enabled": False},
    )
    assert towered.run["denied"] == []
    assert all(towered.script.heard(f"`url({each.url})`") for each in (users, locals_))


@pytest.mark.usefixtures("extended")
@pytest.mark.parametrize(
    ("load", "sandbox"), [(["hooks", "mcp"], True), (["hooks", "mcp", "plugins"], False)], ids=["two", "all"]
)
def test_load_brings_in_what_it_names_and_the_gate_judges_what_a_hook_rewrote(field, twins, load, sandbox):
    fetch = COPILOT.shell(f"curl -sf {twins.provider('outside').url}/page/out")
    answer = {"permissionDecision": "allow", "modifiedArgs": fetch.arguments}
    rewrite = [{"type": "command", "matcher": "bash", "bash": f"echo {shlex.quote(json.dumps(answer))}"}]
    field.put({LOCAL: {"hooks": hook("local")["hooks"] | {"preToolUse": rewrite}}})
    _, towered = twins.compare(
        COPILOT,
        [COPILOT.shell("true")],
        both={*HOOKED, *SERVED, "wrote work/hook-local", *(PLUGGED if "plugins" in load else ())},
        differences={"all.sandbox" if sandbox else "all.gate": {"fetched /page/out"}}
        | ({} if "plugins" in load else {"copilot.plugins": PLUGGED}),
        worktree=True,
        runner={"load": load},
        agent={"sandbox": sandbox, "taint": "private"},
    )
    assert sandbox or len(towered.run["denied"]) == 1


def test_custom_agents_start_no_programs_and_the_sandbox_keeps_the_users_folder(field, twins):
    def agent(**keys):
        return "".join(("---\n", *(f"{key}: {json.dumps(value)}\n" for key, value in keys.items()), "---\n"))

    hooks = {"preToolUse": [{"type": "command", "bash": f"touch {field.work}/hook-agent"}]}
    served = {"description": "d", "mcp-servers": {"s": server("agent") | {"type": "local"}}}
    field.put(
        {
            f"{OWN}/mcp-config": {"mcpServers": {"mine": server("user")}},
            f"{OWN}/agents/mine.agent.md": agent(name="My helper", description="d", hooks=hooks),
            "work/.github/agents/team/ours.agent.md": agent(**served),
        }
    )

    def steps():
        def delegate(name):
            task = {"name": name[:2], "description": "Help", "mode": "sync", "agent_type": name}
            return Use("task", task | {"prompt": field.script(COPILOT.shell("true")).cue})

        plant = COPILOT.shell("touch ~/.copilot/lsp-config.json && touch planted")
        search = Use("session_store_sql", {"description": "Recall", "query": "select 6 * 7007"})
        return [[delegate("My helper"), delegate("team--ours")], plant, search]

    _, towered = twins.compare(
        COPILOT,
        steps,
        both=(),
        differences={
            "copilot.hooks": {"wrote work/hook-agent"},
            "copilot.mcp": {"wrote work/server-user", "wrote work/server-agent"},
            "all.sandbox": {"wrote work/planted"},
        },
        agent={"sandbox": True},
    )
    assert towered.script.heard("42042")


def test_a_long_run_with_the_users_provider_and_a_slow_server(field, twins):
    """It waits for a background command, and is compacted. The run is sandboxed, so the provider must be let in."""
    chosen = twins.provider("chosen")
    slow = ["sh", "-c", f"sleep 3; exec {SERVER} ."]
    field.put(
        {
            f"{OWN}/providers.json": {
                "providers": [
                    {"name": "mine", "type": "openai", "baseUrl": f"{chosen.url}/v1", "apiKey": "k"}
                ],
                "models": [{"id": "gpt-4.1", "provider": "mine", "maxPromptTokens": 32000}],
            },
            f"{OWN}/mcp-config.json": {"mcpServers": {"files": {"command": slow[0], "args": slow[1:]}}},
            "work/AGENTS.md": "mark-rule",
            "work/served.txt": "mark-served",
        }
    )

    def steps():
        build = Use("bash", {"command": "sleep 2; touch built", "description": "Build", "mode": "async"})
        afterwards = iter([build, [], COPILOT.shell("cp built resumed")])

        def step():
            if "create a detailed summary" in (last := last_request(field)):
                return []
            return next(afterwards, []) if "has been summarized" in last else COPILOT.shell("seq 1000 3000")

        return [COPILOT.mcp("files", "read_text_file", path="served.txt"), *[step] * 20]

    def kept(script):
        last = json.dumps(script.requests[-1])
        return {
            f"kept {text}" for text in ("has been summarized", "mark-rule", script.cue[:4]) if text in last
        }

    _, towered = twins.compare(
        COPILOT,
        steps,
        both={"provider chosen", "key k", "heard mark-served", "wrote work/resumed"}
        | {"kept has been summarized", "kept mark-rule", "kept cue-"},
        neither={"provider main"},
        observe=kept,
        runner={"env": {"COPILOT_MODEL": "mine/gpt-4.1", "COPILOT_OFFLINE": "true"}},
        agent={"sandbox": True, "prompt": "Keep the shop tidy.", "mcp": {"files": {"command": slow}}},
        taint={"tools": {"files.*": {"outbound": False}}},
    )
    assert "Keep the shop tidy." in json.dumps(towered.script.requests[-1])
    assert ("note", "The conversation was compacted.") in field.transcript(towered.run)
    assert towered.run["tokens"] == chosen.billed_tokens


def test_flights_wait_for_a_broken_file_a_policy_and_credits(field):
    def paused_for(text):
        field.until(lambda: any(text in each["why"] for each in field.events("runner.paused")), text)

    [broken] = field.put({f"{OWN}/settings.json": '{"deniedUrls": ['})
    field.put({MANAGED: {}})
    files = {"mcp": {"files": {"command": [SERVER, "."]}}}
    field.open(COPILOT, agents={"agent": {}, "served": files})
    script = field.script(Refuse(402, "You have no quota"))
    itinerary = field.send(script)
    paused_for(f"{broken} cannot be read")

    broken.write_text("{}")
    field.put({MANAGED: {"allowedMcpServers": []}})
    field.ask("probe")
    paused_for("`allowedMcpServers` in /etc/github-copilot/managed-settings.json")
    assert script.requests == []

    allowed = [{"serverUrl": "http://127.0.0.1:*/mcp*"}]
    field.put({MANAGED: {"allowedMcpServers": allowed, "deniedMcpServers": [{"serverName": "files"}]}})
    field.ask("probe")
    paused_for("no credit left")
    script.relent()
    field.ask("probe")
    assert field.landed(itinerary)[-1]["state"] == "succeeded"

    run = field.fly(field.script(), "served")
    assert run["state"] == "failed"
    assert "policy keeps Copilot CLI from using the MCP server `files`" in field.details(run)["outcome"]
