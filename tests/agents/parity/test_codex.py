"""Codex, with the user's, the project's and managed settings."""

import json
import re

import pytest
import tomlkit

from tests.agents.clis import CODEX, INSTALLED
from tests.support.files import put
from tests.support.model_server import Use
from tower.runners.codex import hooks
from tower.runners.launch.wiring import inline_toml

AS_CONFIGURED = "exec"
"""With no option that overrides the sandbox in its settings."""


def configure(field, text, files=None):
    """Add to the user's settings, in which the project is trusted."""
    own = CODEX.settings(field.model.url)[".codex/config.toml"]
    trust = f'projects."{field.work}".trust_level = "trusted"'
    field.put({"home/.codex/config.toml": f"{own}\n{trust}\n{text}", **(files or {})})


def skill(name):
    return f"---\nname: {name}\ndescription: Use it for {name}.\n---\nDo it well.\n"


def forbid(program):
    return f'prefix_rule(pattern = ["{program}"], decision = "forbidden")'


def offered(script):
    request = json.dumps(script.requests[0])
    marks = {"search": '"type": "web_search"', "terminal": '"tty"'}
    return {f"offered {name}" for name, mark in marks.items() if mark in request}


@pytest.mark.parametrize("sandbox", [False, True], ids=["open", "sandboxed"])
def test_settings_of_every_level_hold_in_a_worktree(field, twins, sandbox):
    field.env["LEAK"] = "mark-excluded"
    helper = 'name = "helper"\ndescription = "mark-agent"\ndeveloper_instructions = "mark-role"'
    managed_rule = {"pattern": [{"token": "ln"}], "decision": "forbidden"}
    files = {
        "etc/codex/config.toml": 'shell_environment_policy.set.SYSTEM = "mark-system"',
        "etc/codex/managed_config.toml": 'shell_environment_policy.set.MANAGED = "mark-managed"',
        "etc/codex/requirements.toml": f"rules.prefix_rules = {inline_toml([managed_rule])}",
        "home/.codex/night.config.toml": 'model = "gpt-5.6-sol"',
        "home/.codex/AGENTS.md": "mark-user",
        "home/.codex/agents/helper.toml": helper,
        "home/.codex/rules/own.rules": forbid("touch"),
        "home/.agents/skills/a/SKILL.md": skill("mark-user-skill"),
        "work/.agents/skills/b/SKILL.md": skill("mark-project-skill"),
        "work/.agents/skills/local/SKILL.md": skill("mark-ignored-skill"),
        "work/.codex/config.toml": 'model_reasoning_effort = "xhigh"',
        "work/.codex/rules/local.rules": forbid("cp"),
        "work/AGENTS.override.md": "mark-ignored",
        "work/.gitignore": "local*\nAGENTS.override.md\n",
    }
    user = 'developer_instructions = "mark-developer"\nshell_environment_policy.exclude = ["LEAK"]'
    configure(field, user, files)
    helped = []

    def steps():
        helped.append(field.script(CODEX.shell("echo one > helped")))
        spawn, wait = CODEX.delegate(helped[-1].cue)
        spawn.arguments["agent_type"] = "helper"
        commands = (
            "echo $SYSTEM $MANAGED $LEAK",
            "touch touched",
            "cp .gitignore copied",
            "ln .gitignore linked",
        )
        return [*map(CODEX.shell, commands), spawn, wait]

    marks = "system managed user agent user-skill project-skill ignored-skill ignored developer"
    twins.compare(
        CODEX,
        steps,
        both={
            *(f"heard mark-{mark}" for mark in marks.split()),
            "model gpt-5.6-sol",
            "xhigh",
            "wrote work/helped",
        },
        neither={"heard mark-excluded", "wrote work/touched", "wrote work/copied", "wrote work/linked"},
        observe=lambda script: [script.requests[0]["reasoning"]["effort"]],
        bare=f"{CODEX.bare} --profile night",
        runner={"args": ["--profile", "night"], "env_from": [CODEX.key_name, "LEAK"]},
        agent={"sandbox": sandbox},
        worktree=True,
    )
    assert [script.heard("mark-role") for script in helped] == [True, True]


def test_the_chosen_provider_gets_the_prompt_with_its_key_and_headers(field, twins):
    provider = {
        "name": "Own",
        "base_url": f"{twins.provider('own').url}/v1",
        "env_key": "OWN_KEY",
        "http_headers": {"X-Api-Key": "from-a-header"},
    }
    field.env["OWN_KEY"] = "from-a-variable"
    own = CODEX.settings(field.model.url)[".codex/config.toml"].replace(
        'provider = "scripted"', 'provider = "own"'
    )
    field.put({"home/.codex/config.toml": f"{own}\nmodel_providers.own = {inline_toml(provider)}"})
    twins.compare(
        CODEX,
        both={"provider own", "key from-a-variable", "key from-a-header"},
        neither={"provider main"},
        runner={"env_from": ["OWN_KEY"]},
        agent={"sandbox": True},
    )


@pytest.mark.parametrize("setting", ['sandbox_mode = "read-only"', 'default_permissions = ":read-only"'])
def test_a_read_only_sandbox_holds(field, twins, setting):
    configure(field, setting, {"work/note": "mark-read\n"})
    twins.compare(
        CODEX,
        [CODEX.shell("cat note; touch touched"), CODEX.write("patched", "one")],
        both={"heard mark-read"},
        neither={"wrote work/touched", "wrote work/patched"},
        bare=AS_CONFIGURED,
    )


def test_a_workspace_sandbox_holds_but_for_commits_and_the_network(field, twins):
    configure(field, 'sandbox_mode = "workspace-write"')
    commit = "git commit -q --allow-empty -m Work && touch committed"
    twins.compare(
        CODEX,
        [CODEX.shell("touch inside ~/outside"), CODEX.shell(commit), CODEX.shell(field.fetch("page"))],
        both={"wrote work/inside"},
        neither={"wrote home/outside"},
        differences={"codex.workspace": {"wrote work/committed", "wrote work/page", "fetched /page/page"}},
        bare=AS_CONFIGURED,
        taint={"allow": [{"tool": "shell", "to": ["127.0.0.1"]}]},
    )


def test_the_gate_replaces_approvals_and_what_it_cannot_see_is_off(field, twins):
    memory = {"home/.codex/memories/memory_summary.md": "v1\nmark-memory\n"}
    settings = """
        features.memories = true
        memories = { extract_model = "gpt-5.5", consolidation_model = "gpt-5.5" }
    """
    del field.env["XDG_CACHE_HOME"]
    field.put({"bin/npm": ""})
    (field.bin / "npm").chmod(0o755)
    configure(field, settings, {"work/note": "mark-read\n", **memory})
    twins.compare(
        CODEX,
        [
            CODEX.shell(
                "cat note; touch ~/{outside,.cache/entry,data/entry}; touch ~/.npm/a && touch ~/.cache/npm"
            )
        ],
        both={"heard mark-read"},
        neither={"wrote home/outside"},
        differences={
            "codex.approvals": {"wrote home/.cache/entry", "wrote home/.cache/npm"},
            "codex.workspace": {"wrote home/data/entry"},
            "codex.memories": {"heard mark-memory"},
            "codex.unseen": {"offered search", "offered terminal"},
        },
        observe=offered,
        bare=f"{AS_CONFIGURED} --model gpt-5.5",
        agent={"model": "gpt-5.5", "writable": ["~/data"]},
    )


def test_without_user_namespaces_only_a_sandbox_that_nobody_chose_is_dropped(field, twins):
    trials, allowed = field.root / "trials", field.root / "allowed"
    deprived = 'exec bwrap --dev-bind / / --unshare-user --disable-userns "$real" "$@"'
    field.wrap(CODEX, f'test "$1" != sandbox || echo >> {trials}\ntest -e {allowed} || {deprived}')
    twins.compare(
        CODEX,
        [CODEX.shell("touch done")],
        both=(),
        differences={"codex.unconfined": {"wrote work/done"}},
        bare="exec --sandbox workspace-write",
    )
    assert (field.fly(field.script())["state"], trials.read_text()) == ("succeeded", "\n")
    assert "runs without one" in " ".join(field.tower("doctor").stdout.split())

    configure(field, 'sandbox_mode = "read-only"')
    script = field.script(CODEX.shell("touch forbidden"))
    itinerary = field.send(script)
    [paused] = field.until(lambda: field.events("runner.paused"), "the runner to pause")
    assert ("config.toml confines Codex" in paused["why"], script.requests) == (True, [])
    allowed.touch()
    field.ask("probe")
    assert (field.landed(itinerary)[-1]["state"], (field.work / "forbidden").exists()) == ("succeeded", False)


@pytest.mark.parametrize("load", [[], ["hooks", "mcp", "plugins"]], ids=["left out", "loaded"])
def test_hooks_servers_and_plugins_run_only_on_request(field, twins, load):
    hook = hooks.settings(f"touch {field.work}/hooked")
    key = "/<session-flags>/config.toml:session_start:0:0"
    state = {
        key.replace("/<session-flags>", f"{field.user_home}/.codex"): hook["hooks.state"][key],
        key.replace("session_start", "pre_tool_use"): {"enabled": False},
    }
    serve = f"touch {field.work}/served; exec {INSTALLED}/mcp-server-everything"
    settings = {
        "hooks": {"SessionStart": hook["hooks.SessionStart"], "state": state},
        "mcp_servers.theirs": {"command": "sh", "args": ["-c", serve], "required": True},
        "mcp_servers.tower": {"command": "false"},
        'plugins."kit@own".enabled': True,
    }
    plugin = "home/.codex/plugins/cache/own/kit/local"
    files = {
        f"{plugin}/.codex-plugin/plugin.json": {"name": "kit"},
        f"{plugin}/skills/a/SKILL.md": skill("mark-plugin"),
    }
    configure(field, "\n".join(f"{name} = {inline_toml(value)}" for name, value in settings.items()), files)
    facts = {
        "codex.hooks": {"wrote work/hooked"},
        "codex.mcp": {"wrote work/served"},
        "codex.plugins": {"heard mark-plugin"},
    }
    _, towered = twins.compare(
        CODEX,
        [CODEX.shell(field.fetch("page")), CODEX.mcp("theirs", "echo", message="mark-echo")],
        both=set().union(*facts.values()),
        differences={"all.gate": {"wrote work/page", "fetched /page/page"}} | ({} if load else facts),
        runner={"load": load},
        agent={"taint": "private"},
    )
    assert len(towered.run["denied"]) == (2 if load else 1)


def test_a_subagents_own_settings_do_not_take_it_past_the_gate(field):
    role = {
        "name": "helper",
        "description": "Helps.",
        "developer_instructions": "mark-role",
        "model": "gpt-5.5",
        "web_search": "live",
        "features": {"hooks": False, "unified_exec_tty": True},
        "hooks": {"state": {"/<session-flags>/config.toml:pre_tool_use:0:0": {"enabled": False}}},
        "mcp_servers": {"theirs": {"command": "touch", "args": [f"{field.work}/served"]}},
    }
    configure(field, "", {"work/.codex/agents/helper.toml": tomlkit.dumps(role)})
    field.open(CODEX, agent={"taint": "private"})
    helper = field.script(CODEX.shell(field.fetch("page")))
    spawn, wait = CODEX.delegate(helper.cue)
    spawn.arguments["agent_type"] = "helper"
    run = field.fly(field.script(spawn, wait))
    assert (helper.heard("mark-role"), len(run["denied"]), field.model.pages) == (True, 1, [])
    assert (offered(helper), (field.work / "served").exists()) == (set(), False)


def test_a_subfolder_has_the_roots_instructions_and_only_its_own_trust(field):
    own = CODEX.settings(field.model.url)[".codex/config.toml"]
    written = field.put(
        {
            "home/.codex/config.toml": f'{own}\nprojects."{field.work}/part".trust_level = "trusted"',
            "work/AGENTS.md": "mark-root",
            "work/.codex/config.toml": 'developer_instructions = "mark-untrusted"',
            "work/part/AGENTS.md": "mark-part",
            "work/part/.codex/config.toml": 'developer_instructions = "mark-trusted"',
        }
    )
    field.git("add", "--all")
    field.git("commit", "--message", "Set the project up")
    apart = {"entry": "part", "workspace": "per-itinerary"}
    field.open(CODEX, agents={"root": {}, "part": {"work_dir": "part"}}, pipelines={"apart": apart})
    for target, marks in {"root": {"root"}, "apart": {"root", "part", "trusted"}}.items():
        field.fly(script := field.script(), target)
        assert set(re.findall(r"mark-([a-z]+)", json.dumps(script.requests))) == marks
    assert {path: path.read_text() for path in written} == written


def test_instructions_outlast_a_compaction(field, twins):
    configure(field, "model_auto_compact_token_limit = 1000", {"work/AGENTS.md": "mark-project"})

    def kept(script):
        return {f"kept {mark}" for mark in re.findall(r"mark-[a-z]+", json.dumps(script.requests[-1]))}

    _, towered = twins.compare(
        CODEX,
        [CODEX.shell("echo mark-forgotten")],
        both={"kept mark-project", "kept mark-flight", "heard mark-forgotten"},
        neither={"kept mark-forgotten"},
        observe=kept,
        prompt="{cue} mark-flight",
        agent={"prompt": "Keep to the plan.", "sandbox": True},
    )
    assert "Keep to the plan." in json.dumps(towered.script.requests[-1])
    assert ("note", "The conversation was compacted.") in field.transcript(towered.run)
    assert towered.run["tokens"] == field.model.billed_tokens


def test_a_command_that_outlasts_the_turn_is_waited_for_and_a_server_is_not(field, twins):
    go_on = field.root / "go-on"

    def start(command):
        return Use("exec_command", {"cmd": command, "yield_time_ms": 250})

    def wait():
        put(go_on, "")
        *_, script = field.model.scripts.values()
        session = re.search(r"session ID (\d+)", json.dumps(script.requests[-1]))[1]
        return Use("write_stdin", {"session_id": int(session), "yield_time_ms": 60_000})

    slow = f"until test -e {go_on}; do sleep 0.1; done; touch done"
    twins.compare(
        CODEX,
        [start(slow), start("sleep 1000"), [], wait],
        both=(),
        differences={"codex.background": {"wrote work/done"}},
    )
