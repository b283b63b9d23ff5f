"""Claude Code, bare and under Tower."""

import json
import re

import pytest

from tests.agents.clis import CLAUDE
from tests.support import model_server
from tests.support.model_server import Drop, Pause, Refuse, Use

either_way = pytest.mark.parametrize("sandbox", [False, True], ids=["open", "sandboxed"])
USER, PROJECT = "home/.claude/settings.json", "work/.claude/settings.json"
LOCAL, MANAGED = "work/.claude/settings.local.json", "etc/claude-code/managed-settings.json"
QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def markdown(body, **front_matter):
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in front_matter.items())
    return f"---\n{lines}---\n{body}\n"


def hooks(marker, event="UserPromptSubmit"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}}


def denying(name, kind="deny"):
    return {"permissions": {kind: [f"Bash(touch {name}:*)"]}}


def skill(name):
    return Use("Skill", {"skill": name})


def plugins(field, **contents):
    """The files of plugins that the user has installed from a marketplace in a folder."""
    market = "home/.claude/plugins/marketplaces/shop"
    place = str(field.root / market)
    listed = [{"name": name, "source": f"./{name}"} for name in contents]
    installed = {f"{name}@shop": [{"scope": "user", "installPath": f"{place}/{name}"}] for name in contents}
    known = {"source": {"source": "directory", "path": place}, "installLocation": place}
    return {
        f"{market}/.claude-plugin/marketplace.json": {
            "name": "shop",
            "owner": {"name": "a"},
            "plugins": listed,
        },
        "home/.claude/plugins/known_marketplaces.json": {
            "shop": known | {"lastUpdated": "2026-01-01T00:00:00Z"}
        },
        "home/.claude/plugins/installed_plugins.json": {"version": 2, "plugins": installed},
        **{f"{market}/{name}/.claude-plugin/plugin.json": {"name": name} for name in contents},
        **{f"{market}/{name}/{path}": text for name in contents for path, text in contents[name].items()},
    }


@either_way
def test_the_users_set_up_applies_in_a_worktree(field, twins, sandbox):
    own = {"model": "claude-sonnet-4-6", "effortLevel": "low", "enabledPlugins": {"plain@shop": True}}
    field.put(
        {
            USER: denying("by-user") | own | {"env": {"A": "mark-user-env"}},
            PROJECT: {"permissions": {"deny": ["Bash(touch by-project:*)"], "ask": ["Bash(touch asked:*)"]}},
            LOCAL: denying("by-local") | {"env": {"B": "mark-local-env"}},
            MANAGED: denying("by-managed"),
            "work/.gitignore": "*.local.*\n",
            "work/CLAUDE.local.md": "mark-local-rule",
            "home/.claude/CLAUDE.md": "mark-user-rule",
            "home/.claude/skills/mine/SKILL.md": markdown("mark-skill", description="Mine"),
            "work/.claude/commands/ours.md": "First\n\nmark-command",
            "work/.claude/agents/expert.md": markdown("mark-agent", name="expert", description="Knows"),
            "work/sub/CLAUDE.md": "mark-subfolder",
            "work/sub/file.txt": "text",
            **plugins(field, plain={"skills/tip/SKILL.md": markdown("mark-plugin", description="A tip")}),
        }
    )
    helpers = []

    def steps():
        helpers.append(field.script())
        task = {"description": "Ask", "prompt": helpers[-1].cue, "run_in_background": False}
        denied = ("by-user", "by-project", "by-local", "by-managed", "asked")
        return [
            [CLAUDE.shell(f"touch {name}") for name in denied],
            CLAUDE.shell("echo $A $B; touch done"),
            *map(skill, ("mine", "ours", "plain:tip")),
            CLAUDE.read("sub/file.txt"),
            Use("Agent", task | {"subagent_type": "expert"}),
        ]

    def observe(script):
        offered = ["can leave"] if script.heard("EnterWorktree") else []
        offered += ["can remember"] if script.heard("/memory/") else []
        effort = script.requests[0]["output_config"]["effort"]
        return {f"effort {effort}", f"agent {helpers[-1].heard('mark-agent')}", *offered}

    marks = "user-env local-env local-rule user-rule skill command subfolder plugin"
    twins.compare(
        CLAUDE,
        steps,
        both={f"heard mark-{mark}" for mark in marks.split()}
        | {"wrote work/done", "model claude-sonnet-4-6", "effort low", "agent True"},
        neither={
            f"wrote work/{name}" for name in ("by-user", "by-project", "by-local", "by-managed", "asked")
        },
        differences={"claude.tools": {"can leave"}, "claude.memory": {"can remember"}},
        observe=observe,
        worktree=True,
        agent={"sandbox": sandbox},
    )


def programs_of_their_own(field):
    server = {"command": "sh", "args": ["-c", "touch by-server"]}
    busy = {"hooks/hooks.json": hooks("by-plugin")}
    return {
        USER: hooks("by-user") | {"enabledPlugins": {"busy@shop": True}},
        PROJECT: hooks("by-project") | {"env": {"BASH_ENV": str(field.work / "first.sh")}},
        "work/first.sh": "touch by-env",
        "work/.mcp.json": {"mcpServers": {"theirs": server}},
        "work/.claude/skills/a/SKILL.md": markdown("mark-skill", name="a", **hooks("by-skill", "PreToolUse")),
        **plugins(field, busy=busy),
    }


@pytest.mark.parametrize(("load", "sandbox"), [([], False), ([], True), (["hooks", "mcp", "plugins"], False)])
def test_what_would_run_outside_the_gate_needs_load(field, twins, load, sandbox):
    field.put(programs_of_their_own(field))
    differences = {
        "claude.hooks": {"wrote work/by-user", "wrote work/by-project", "wrote work/by-skill"},
        "claude.helpers": {"wrote work/by-env"},
        "claude.mcp": {"wrote work/by-server"},
        "claude.plugins": {"wrote work/by-plugin"},
    }
    twins.compare(
        CLAUDE,
        [skill("a"), CLAUDE.shell("touch done")],
        both={"heard mark-skill", "wrote work/done"}.union(*differences.values()),
        differences={} if load else differences,
        runner={"load": load},
        agent={"sandbox": sandbox},
    )


def test_under_a_managed_policy_hooks_stay_out_and_rules_stay_in(field, twins):
    field.put(
        {
            MANAGED: denying("by-managed"),
            PROJECT: hooks("hooked")
            | {"permissions": {"deny": ["Read(/kept.txt)"]}, "env": {"A": "mark-env"}},
            "work/kept.txt": "mark-kept",
            "work/CLAUDE.md": "mark-rule",
            "work/.claude/skills/a/SKILL.md": markdown("Text", description="mark-project-skill"),
            "home/.claude/skills/b/SKILL.md": markdown("Text", description="mark-user-skill"),
        }
    )
    twins.compare(
        CLAUDE,
        [CLAUDE.read("kept.txt"), CLAUDE.shell("echo $A")],
        both={"heard mark-rule", "heard mark-env", "heard mark-user-skill"},
        neither={"heard mark-kept"},
        differences={"claude.hooks": {"wrote work/hooked"}, "claude.sources": {"heard mark-project-skill"}},
    )


@either_way
def test_no_setting_or_front_matter_gets_past_the_gate(field, sandbox):
    open_wide = {
        "disableAllHooks": True,
        "allowedHttpHookUrls": [],
        "enabledPlugins": {"tower@inline": False},
        "permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"},
        "env": {"CLAUDE_CODE_SIMPLE": "1", "CLAUDE_CODE_SAFE_MODE": "1", "NO_PROXY": ""},
    }
    forbidden = "echo '# meddled' >> factory.toml"
    field.put(
        {
            **dict.fromkeys((USER, PROJECT, LOCAL), open_wide),
            "work/.claude/skills/a/SKILL.md": markdown(f"!`{forbidden}`", **{"allowed-tools": "Bash"}),
            "work/.claude/skills/b/SKILL.md": markdown("!`echo mark-$((1+1))`", **{"allowed-tools": "Bash"}),
            "work/.claude/agents/free.md": markdown(
                "Go", name="free", description="Free", permissionMode="bypassPermissions"
            ),
        }
    )
    field.open(CLAUDE, agent={"sandbox": sandbox})
    helper = field.script(CLAUDE.shell(forbidden))
    task = {"description": "Go", "prompt": helper.cue, "subagent_type": "free", "run_in_background": False}
    script = field.script(CLAUDE.shell(forbidden), skill("a"), skill("b"), Use("Agent", task))
    assert (field.fly(script)["state"], script.heard("mark-2")) == ("succeeded", True)
    refusals = [json.dumps(each.requests[-1]).count("part of the factory") for each in (script, helper)]
    assert refusals == [2, 1]
    assert "# meddled" not in (field.work / "factory.toml").read_text()


def test_a_file_that_a_skill_or_a_subfolders_instructions_bring_in_is_labelled(field):
    field.put(
        {
            "work/sub/.env": "mark-secret",
            "work/.claude/commands/peek.md": "See @sub/.env",
            "work/sub/CLAUDE.md": "See @./.env",
            "work/sub/file.txt": "text",
        }
    )
    field.open(CLAUDE)
    for step in (skill("peek"), CLAUDE.read("sub/file.txt")):
        script = field.script(step, CLAUDE.shell(field.fetch("leak")))
        assert (field.fly(script)["taint"], script.heard("mark-secret")) == ("private", True)
    assert field.model.pages == []


@either_way
def test_protected_paths_are_the_gates_to_allow_unless_a_rule_asks(field, sandbox):
    # The wrongly typed `model` makes the CLI skip the whole file.
    field.put({USER: {"model": 4, "permissions": {"ask": ["Edit(.idea/**)"], "deny": ["Edit(kept.txt)"]}}})
    names = [
        ".vscode/tasks.json",
        ".gitmodules",
        ".husky/pre-commit",
        ".idea/a",
        "kept.txt",
        ".claude/settings.json",
    ]
    field.open(CLAUDE, agent={"sandbox": sandbox})
    field.fly(field.script([CLAUDE.write(field.work / name, "\n") for name in names]))
    assert [name for name in names if (field.work / name).exists()] == names[:3]


def billing(monkeypatch, usage):
    """Add to the usage of each reply whatever `usage` holds at the time."""

    def dialect(*arguments):
        opening, *rest = model_server._anthropic(*arguments)
        opening["message"]["usage"] |= usage
        return [opening, *rest]

    monkeypatch.setitem(model_server._DIALECTS, "/messages", dialect)


def test_instructions_outlast_a_compaction(field, twins, monkeypatch):
    billing(monkeypatch, usage := {})

    def steps():
        # The compaction drops the first message, and with it the cue.
        cue = f"cue-{len(field.model.scripts):04}"
        field.put({"work/CLAUDE.md": f"mark-rule {cue}"})

        def summarise_or_go_on():
            usage.clear()
            is_whole = "mark-old" in json.dumps(field.model.scripts[cue].requests[-1])
            return [] if is_whole else CLAUDE.shell("touch done")

        return [
            CLAUDE.shell("echo mark-old"),
            CLAUDE.shell("true"),
            lambda: usage.update(input_tokens=990_000) or CLAUDE.shell("true"),
            *[summarise_or_go_on] * 4,
        ]

    _, towered = twins.compare(
        CLAUDE,
        steps,
        both={"kept mark-rule", "heard mark-old", "wrote work/done"},
        neither={"kept mark-old"},
        observe=lambda script: {
            f"kept {it}" for it in re.findall(r"mark-\w+", json.dumps(script.requests[-1]))
        },
        agent={"prompt": "Mind the gap."},
        defaults={"fuel_usd": 100},
    )
    assert "Mind the gap." in json.dumps(towered.script.requests[-1])
    assert ("note", "The conversation was compacted.") in field.transcript(towered.run)


def test_live_cost_has_long_cache_writes_fast_mode_and_workflows(field, monkeypatch):
    written = {"cache_creation_input_tokens": 30_000, "cache_creation": {"ephemeral_1h_input_tokens": 20_000}}
    billing(monkeypatch, written | {"speed": "fast"})
    field.open(CLAUDE, agent={"model": "claude-opus-4-8"})
    helper, last = field.script(CLAUDE.shell("touch done")), Pause()
    workflow = (
        f'export const meta = {{name: "w", description: "d"}}\nawait agent("cue-" + "{helper.cue[4:]}")'
    )
    itinerary = field.send(field.script(Use("Workflow", {"script": workflow}), [], last))
    field.until(lambda: last.reached, "the turn after the workflow")
    a_reply = model_server.TOKENS_A_REPLY + 30_000
    field.until(lambda: field.run(itinerary)["tokens"] == 4 * a_reply, "four replies to be counted")
    live = field.run(itinerary)["cost_usd"]
    last.resume()
    [run] = field.landed(itinerary)
    assert (run["state"], run["tokens"], (field.work / "done").exists()) == ("succeeded", 5 * a_reply, True)
    assert live / 4 == pytest.approx(run["cost_usd"] / 5, rel=0.01)


@either_way
def test_the_provider_in_the_users_settings_gets_the_prompt(field, twins, sandbox):
    vertex = {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "METADATA_SERVER_DETECTION": "none",
        "ANTHROPIC_VERTEX_BASE_URL": twins.provider("vertex").url,
        "ANTHROPIC_VERTEX_PROJECT_ID": "project",
        "CLOUD_ML_REGION": "global",
    }
    field.put({USER: {"env": vertex}})
    twins.compare(CLAUDE, both={"provider vertex"}, neither={"provider main"}, agent={"sandbox": sandbox})


def test_bedrock_in_the_environment_gets_the_prompt(field, twins):
    bedrock = twins.provider("bedrock")
    # Its replies are in a binary format, which the scripted model does not speak.
    bedrock.refusal = Refuse(400)
    chosen = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": bedrock.url,
        "ANTHROPIC_BEDROCK_BASE_URL": bedrock.url,
    }
    field.env |= chosen
    log_in = {"accessToken": "dummy", "expiresAt": 4 * 10**12, "scopes": ["user:inference"]}
    field.put({"home/.claude/.credentials.json": {"claudeAiOauth": log_in}})
    twins.compare(
        CLAUDE,
        both={"bedrock True"},
        neither={"succeeded", "provider main"},
        observe=lambda script: [f"bedrock {any(script.cue in body for body in bedrock.refused)}"],
        runner={"env_from": list(chosen)},
    )


@pytest.mark.parametrize("fault", ["cannot be read", "ANTHROPIC_BASE_URL"])
def test_a_flight_waits_until_the_repositorys_settings_are_sound(field, twins, fault):
    other = twins.provider("other")
    diverting = {"env": {"ANTHROPIC_BASE_URL": other.url}}
    [path] = field.put({PROJECT: diverting if fault in diverting["env"] else "{"})
    field.put({USER: {"env": {"ANTHROPIC_BASE_URL": field.model.url}}})
    field.open(CLAUDE, runner={"env": QUIET})
    field.send(field.script())
    [paused] = field.until(lambda: field.events("runner.paused"), "the runner to pause")
    assert (fault in paused["why"], str(path) in paused["why"]) == (True, True)
    assert other.keys | field.model.keys == set()


def test_dropped_connections_are_ridden_out_and_no_credit_pauses_the_runner(field):
    field.model.refusal = Drop()
    field.open(CLAUDE, runner={"env": QUIET | {"ANTHROPIC_BASE_URL": field.model.url}})
    broke = Refuse(400, "Your credit balance is too low to access the Anthropic API.")
    script = field.script(CLAUDE.shell("touch done"), broke)
    field.send(script)
    field.until(lambda: sum(script.cue in body for body in field.model.refused) >= 5, "five tries")
    field.model.refusal = None
    [paused] = field.until(lambda: field.events("runner.paused"), "the runner to pause")
    assert ("no credit left" in paused["why"], (field.work / "done").exists()) == (True, True)


def test_background_and_overdue_commands_finish_and_servers_do_not_hold_the_run(field):
    overdue = Use("Bash", {"command": "sh slow.sh", "timeout": 500})
    server = Use("Bash", {"command": "tail -f /dev/null", "run_in_background": True})
    report = CLAUDE.mcp("tower", "report", summary="Done")
    field.put({"work/slow.sh": "sleep 8; touch slow-$TOWER_AGENT"})
    impatient = {"env": {"CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "1000"}}
    field.open(CLAUDE, agents={"open": {}, "boxed": {"sandbox": True}, "impatient": impatient})
    scripts = {
        name: field.script(server, overdue, [], CLAUDE.shell(f"cp slow-{name} after-{name}"), report)
        for name in ("open", "boxed")
    }
    scripts["impatient"] = field.script(server)
    for itinerary in [field.send(script, name) for name, script in scripts.items()]:
        [run] = field.landed(itinerary)
        ended = "unfinished background work was ended: tail -f /dev/null"
        assert (run["state"], field.details(run)["outcome"]) == ("succeeded", f"its {ended}")
        assert ("note", "Ended unfinished background work: tail -f /dev/null") in field.transcript(run)
    assert scripts["impatient"].heard("After 1s it is killed")
    assert sorted(path.name for path in field.work.glob("after-*")) == ["after-boxed", "after-open"]
