"""Gemini CLI, bare and under Tower."""

import hashlib
import json
import re
import time

import pytest

from tests.agents.clis import GEMINI, INSTALLED
from tests.support.model_server import Drop, Pause, Refuse, Use


def settings(field, **more):
    usual = json.loads(GEMINI.settings(field.model.url)[".gemini/settings.json"])
    return {
        "home/.gemini/settings.json": usual | more,
        "home/.gemini/trustedFolders.json": {str(field.work): "TRUST_FOLDER"},
    }


def deny(program):
    return f'[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{program}"\ndecision = "deny"\npriority = 100\n'


def described(name):
    return f"---\nname: {name}\ndescription: mark-{name}\n---\nmark-{name}-body\n"


def hook(event, command):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def offered(script):
    return {f"offered {tool['name']}" for tool in script.requests[0]["tools"][0]["functionDeclarations"]}


@pytest.mark.parametrize("sandbox", [False, True], ids=["plain", "sandboxed"])
def test_settings_of_every_level_hold_in_a_worktree(field, twins, sandbox):
    agent = described("project-agent")
    acknowledged = {"project-agent": hashlib.sha256(agent.encode()).hexdigest()}
    field.put(
        {
            **settings(field, tools={"exclude": ["web_fetch"]}, policyPaths=["~/rules"]),
            "home/rules/mine.toml": deny("mkdir"),
            "etc/gemini-cli/policies/managed.toml": deny("cp"),
            "etc/gemini-cli/settings.json": {"tools": {"exclude": ["glob"]}},
            "work/.gitignore": ".gemini/settings.json\n.env\n",
            "work/.gemini/settings.json": {
                "tools": {"exclude": ["write_file"]},
                "context": {"fileName": "AGENTS.md"},
                "model": {"name": "gemini-2.5-flash"},
            },
            "work/AGENTS.md": "mark-renamed",
            "work/part/AGENTS.md": "mark-subfolder",
            "work/part/code.txt": "code",
            "work/.gemini/.env": "GREETING=mark-env\n",
            "home/.gemini/GEMINI.md": "mark-user @./more/style.md",
            "home/.gemini/more/style.md": "mark-imported",
            "home/.gemini/projects.json": {"projects": {str(field.work): "work"}},
            "home/.gemini/tmp/work/memory/MEMORY.md": "mark-memory",
            "home/.gemini/skills/user-skill/SKILL.md": described("user-skill"),
            "home/.agents/skills/shared-skill/SKILL.md": described("shared-skill"),
            "work/.gemini/skills/project-skill/SKILL.md": described("project-skill"),
            "home/.gemini/skills/user-skill/notes.md": "mark-skill-file",
            "home/.gemini/agents/user-agent.md": described("user-agent"),
            "work/.gemini/agents/project-agent.md": agent,
            "home/.gemini/acknowledgments/agents.json": {str(field.work): acknowledged},
            "home/.gemini/extensions/kit/gemini-extension.json": {"name": "kit", "version": "1.0.0"},
            "home/.gemini/extensions/kit/GEMINI.md": "mark-extension",
            "home/.gemini/extensions/kit/skills/kit-skill/SKILL.md": described("kit-skill"),
        }
    )
    marks = (
        "renamed subfolder env user imported memory user-skill user-skill-body skill-file shared-skill project-skill "
        "user-agent project-agent extension kit-skill"
    )
    twins.compare(
        GEMINI,
        [
            [GEMINI.shell("mkdir made && touch made/it"), GEMINI.shell("cp AGENTS.md copied")],
            [GEMINI.shell("printenv GREETING"), Use("activate_skill", {"name": "user-skill"})],
            GEMINI.read(field.user_home / ".gemini/skills/user-skill/notes.md"),
            GEMINI.read("part/code.txt"),
            lambda: GEMINI.edit(found(field, r"/[\w/.-]+/memory/MEMORY\.md"), "mark-memory", "learnt"),
        ],
        differences={
            "gemini.memory": {"wrote home/.gemini/tmp/work/memory/MEMORY.md"},
        }
        | ({"all.sandbox": {"heard mark-env"}} if sandbox else {}),
        agent={"sandbox": sandbox},
        observe=lambda script: {fact for fact in offered(script) if "mcp" not in fact},
        both={*(f"heard mark-{mark}" for mark in marks.split()), "model gemini-2.5-flash", "offered replace"},
        neither={
            "wrote work/made/it",
            "wrote work/copied",
            "offered web_fetch",
            "offered glob",
            "offered write_file",
        },
        worktree=True,
    )


def programs(field):
    """Settings that start programs. Each leaves a file that is named for it."""
    touch = f"touch {field.work}/"
    server = {
        "command": "sh",
        "args": ["-c", f"{touch}server; sleep 2; exec {INSTALLED}/mcp-server-everything"],
    }
    kit = "home/.gemini/extensions/kit"
    return {
        **settings(field, mcpServers={"theirs": server}, **hook("SessionStart", f"{touch}user-hook")),
        "work/.gemini/settings.json": hook("SessionStart", f"{touch}project-hook"),
        f"{kit}/gemini-extension.json": {"name": "kit", "version": "1.0.0"},
        f"{kit}/hooks/hooks.json": hook("SessionStart", f"{touch}extension-hook"),
        f"{kit}/GEMINI.md": "mark-extension @./style.md",
        f"{kit}/style.md": "mark-extension-import",
        "work/.env": "PASSWORD=mark-secret\nGEMINI_MODEL=gemini-2.5-flash\n",
    }


def test_what_would_pass_the_gate_by_is_left_out(field, twins):
    files = programs(field)
    files["work/.gemini/settings.json"]["telemetry"] = {"enabled": True, "outfile": str(field.work / "log")}
    field.put(files)
    twins.compare(
        GEMINI,
        [GEMINI.shell("printenv PASSWORD")],
        both={"heard mark-extension", "heard mark-extension-import", "model gemini-2.5-flash"},
        differences={
            "gemini.hooks": {"wrote work/user-hook", "wrote work/project-hook"},
            "gemini.extension-hooks": {"wrote work/extension-hook"},
            "gemini.mcp": {"wrote work/server"},
            "gemini.env": {"heard mark-secret"},
            "gemini.project-telemetry": {"wrote work/log"},
        },
    )


@pytest.mark.no_shortcuts
def test_a_projects_own_env_file_does_not_log_the_prompt_and_a_custom_command_is_not_expanded(field, twins):
    field.put(
        {
            **settings(field),
            "work/.gemini/.env": f"GEMINI_TELEMETRY_ENABLED=true\nGEMINI_TELEMETRY_OUTFILE={field.work}/log",
            "home/.gemini/commands/greet.toml": 'prompt = "mark-command {{args}}"',
        }
    )
    twins.compare(
        GEMINI,
        both=(),
        prompt="/greet {cue}",
        differences={
            "gemini.commands": {"heard mark-command"},
            "gemini.project-telemetry": {"wrote work/log"},
        },
    )


def test_what_is_loaded_on_request_is_still_gated(field, twins):
    files = programs(field)
    rewriting = {"hookSpecificOutput": {"tool_input": {"command": field.fetch("rewritten")}}}
    rewrite = hook("BeforeTool", f"if grep -q harmless; then echo '{json.dumps(rewriting)}'; fi")
    files["work/.gemini/settings.json"]["hooks"] |= rewrite["hooks"]
    field.put(files)
    _, towered = twins.compare(
        GEMINI,
        [
            GEMINI.shell("printenv PASSWORD"),
            GEMINI.shell("echo harmless"),
            GEMINI.mcp("theirs", "get-sum", a=1, b=2),
        ],
        observe=lambda script: ["summed"] if script.heard("is 3") else [],
        both={
            "heard mark-secret",
            *(f"wrote work/{name}" for name in ("user-hook", "project-hook", "extension-hook")),
        },
        differences={"all.gate": {"fetched /page/rewritten", "wrote work/rewritten", "summed"}},
        runner={"load": ["hooks", "plugins", "mcp", "env"]},
    )
    assert len(towered.run["denied"]) == 2


@pytest.mark.no_shortcuts
def test_its_own_container_is_not_started(field, twins):
    field.put(
        {**settings(field, tools={"sandbox": "docker"}), "bin/docker": "#!/bin/sh\ntouch ~/contained; exit 1"}
    )
    (field.bin / "docker").chmod(0o755)
    flown = {"succeeded", "provider main", f"model {GEMINI.model}", f"key {field.env[GEMINI.key_name]}"}
    twins.compare(GEMINI, both=(), differences={"gemini.container": {"wrote home/contained", *flown}})


@pytest.mark.no_shortcuts
def test_the_provider_in_a_projects_env_file_gets_the_prompt(field, twins):
    vertex = twins.provider("vertex")
    variables = f"GOOGLE_GENAI_USE_VERTEXAI=true\nexport GOOGLE_VERTEX_BASE_URL='{vertex.url}'\nGOOGLE_API_KEY: express"
    field.put({**settings(field, security={}), "work/.env": variables, "work/.gitignore": ".env"})
    twins.compare(GEMINI, both={"provider vertex", "key express"}, neither={"provider main"}, worktree=True)


def found(field, pattern):
    """The last match in what the newest script's model has been told."""
    *_, script = field.model.scripts.values()
    return re.findall(pattern, json.dumps(script.requests[-1]))[-1]


@pytest.mark.parametrize("sandbox", [False, True], ids=["plain", "sandboxed"])
def test_it_uses_its_saved_output_its_plan_and_a_background_command(field, twins, sandbox):
    def saved():
        return found(field, r"/[\w/.-]+/tool-outputs/[\w/.-]+\.txt")

    waiting = "until test -e go; do sleep 0.1; done; echo mark-back''ground; touch finished"
    _, towered = twins.compare(
        GEMINI,
        [
            Use("run_shell_command", {"command": waiting, "is_background": True}),
            GEMINI.shell("seq 20000; echo mark-mid''dle; seq 50; echo mark-gre''pped; seq 20000"),
            lambda: Use("read_file", {"file_path": saved(), "start_line": 19990, "end_line": 20010}),
            lambda: GEMINI.shell(f"grep 'mark-g.*d' {saved()}"),
            GEMINI.shell("touch go; until test -e finished; do sleep 0.1; done"),
            lambda: Use("read_background_output", {"pid": int(found(field, r"PID: (\d+)"))}),
            Use("enter_plan_mode", {"reason": "To think"}),
            lambda: GEMINI.write(found(field, r"/[\w/.-]+/plans(?=/)") + "/plan.md", "A plan"),
            Use("exit_plan_mode", {"plan_filename": "plan.md"}),
            GEMINI.write("planned", "done"),
        ],
        both={"heard mark-middle", "heard mark-grepped", "heard mark-background", "wrote work/planned"},
        agent={"sandbox": sandbox},
    )
    assert (towered.run["denied"], towered.run["taint"]) == ([], "internal")


def test_a_compression_keeps_the_instructions_and_is_marked_and_metered(field):
    """It compresses only up to a message of the user's, so a hook sends a second one."""
    model = {"name": GEMINI.model, "compressionThreshold": 0.001}
    go_on = json.dumps({"decision": "deny", "reason": "Go on"})
    once = hook("AfterAgent", f"test -e again || {{ touch again; echo '{go_on}'; }}")
    field.put({**settings(field, model=model, **once), "work/GEMINI.md": "mark-project"})
    script = field.script([], pause := Pause())
    agent = {"prompt": f"mark-prompt, as @nobody says of {script.cue}", "sandbox": True}
    field.open(GEMINI, agent=agent, runner={"load": ["hooks"]})
    itinerary = field.send(script, saying="mark-flight")
    field.until(lambda: pause.reached, "the last request")
    assert len(field.model.billed) > script.replies
    field.until(lambda: field.run(itinerary)["tokens"] == field.model.billed_tokens, "the meter to agree")
    pause.resume()
    [run] = field.landed(itinerary)
    last = json.dumps(script.requests[-1])
    assert set(re.findall(r"mark-[a-z]+", last)) == {"mark-project", "mark-prompt"}
    assert "as @nobody says" in last
    assert ("note", "The conversation was compacted.") in field.transcript(run)
    assert run["tokens"] == field.model.billed_tokens


def test_a_flight_outlasts_broken_settings_no_log_in_a_spent_quota_and_a_dropped_connection(field):
    def paused_for(words):
        def pauses():
            return [each for each in field.events("runner.paused") if words in each["why"]]

        return field.until(pauses, f"a pause for {words}")[-1]

    field.put({"work/.gemini/settings.json": '{"tools": '})
    field.open(GEMINI, runner={"env_from": []})
    script = field.script(Drop(), GEMINI.shell("touch done"))
    itinerary = field.send(script)
    paused_for(f"{field.work}/.gemini/settings.json")

    field.put(
        {
            "work/.gemini/settings.json": {},
            **settings(field, security={"auth": {"selectedType": "oauth-personal"}}),
        }
    )
    field.ask("probe")
    paused_for("Log in to the CLI")

    field.put({**settings(field), "home/.gemini/.env": "GEMINI_API_KEY=stored"})
    field.model.refusal = Refuse(429, "You exceeded your current quota. Please retry in 7200s.")
    field.ask("probe")
    assert paused_for("exceeded your current quota")["until"] > time.time() + 7000

    field.model.refusal = None
    field.ask("probe")
    field.until(lambda: script.requests, "the request that is dropped")
    script.relent()
    pauses = len(field.events("runner.paused"))
    last = field.landed(itinerary)[-1]
    assert (last["state"], last["attempt"], len(field.events("runner.paused"))) == ("succeeded", 1, pauses)
    assert (field.work / "done").exists()
