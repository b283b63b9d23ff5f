"""Deny rules, "always allow this program", suggested rules, and git's hooks. No command here is run."""

import json

from tests.support.waiting import until

AGENTS = """
[agents.coder]
entry = true
[agents.spy]
entry = true
taint = "private"
[[routes]]
from = "coder"
to = "spy"
"""
RULES = """
[[taint.allow]]
tool = "*"
up_to = "private"
[[taint.deny]]
tool = "shell"
programs = ["git tag"]
agents = ["coder"]
why = "Releases are made by hand."
[[taint.deny]]
tool = "*"
to = ["example.com", "spy"]
[[taint.deny]]
tool = "db.drop_*"
"""


def test_a_deny_rule_wins_without_a_prompt_and_a_call_that_it_may_cover_is_asked_about(tower):
    shop = tower(AGENTS + RULES)
    coder = shop.fly("coder")
    message = coder.gate("shell", command="env git -C . tag v1")["message"]
    assert message.startswith("[blocked] Releases are made by hand.")
    assert not coder.gate("web", url="https://example.com/a")["allowed"]
    assert not coder.gate("db.drop_table")["allowed"]
    assert "a rule denies" in str(coder.call("send", to="spy", body="hi"))
    assert [(each["kind"], each["by"]) for each in shop.events("gate.")] == [("gate.denied", "rule")] * 4
    assert shop.events("gate.")[0]["why"] == "Releases are made by hand."
    assert shop.fly("spy").gate("shell", command="git tag v1")["allowed"]
    verdict = coder.ask_gate("shell", command="git $WHAT v1")
    assert "cannot tell whether a deny rule" in shop.answer("once")["why"]
    assert verdict.result(30)["allowed"]


def test_with_the_gate_off_a_rule_still_denies_and_refuses_what_it_may_cover(tower):
    builds = "programs.build = ['frob']\n[[taint.deny]]\ntool = 'shell.build'"
    coder = tower(f"[taint]\nenabled = false\n{builds}\n{AGENTS}{RULES}").fly("coder")
    commands = ("git tag v1", "git $WHAT", "frob", "curl example.org")
    assert [coder.gate("shell", command=each)["allowed"] for each in commands] == [False, False, False, True]


def test_always_frees_every_such_call_and_a_new_deny_rule_ends_a_prompt(tower):
    shop = tower(f"{AGENTS}[taint.programs] # ours\nlocal = ['a']  # kept\n")
    file = shop.folder / "factory.toml"
    before = file.read_text()
    commands = ("frob a", "frob b", "curl example.com")
    first, second, fetch = [shop.fly("coder").ask_gate("shell", command=each) for each in commands]
    ids = {prompt["input"]["command"]: prompt["id"] for prompt in shop.prompts(3)}
    assert "unknown program" in shop.cli("gate", ids["curl example.com"], "always", code=3).stderr
    shop.cli("gate", ids["frob a"], "always")
    assert file.read_text() == before.replace("# kept\n", '# kept\nbuild = ["frob"]\n')
    assert [each.result(30)["allowed"] for each in (first, second)] == [True, True]
    assert json.loads(shop.cli("gate", "suggest", "--json").stdout)["still_held"] == 1
    assert shop.prompt()["id"] == ids["curl example.com"]
    file.write_text(file.read_text() + RULES)
    shop.cli("reload")
    assert "a rule denies" in fetch.result(30)["message"]


def test_each_suggestion_frees_what_it_counts(tower):
    shop = tower(AGENTS)
    commands = [
        *(f"curl https://example.com/{page}" for page in "abc"),
        *["gh pr list && git fetch origin"] * 2,
        "frob",
        "curl $URL",
    ]
    coder = shop.fly("coder", attended=False)

    def freed():
        return sum(coder.gate("shell", command=each)["allowed"] for each in commands)

    assert freed() == 0
    found = json.loads(shop.cli("gate", "suggest", "--json").stdout)
    assert [each["frees"] for each in found["suggestions"]] == [3, 2, 1]
    printed = shop.cli("gate", "suggest").stdout
    file = shop.folder / "factory.toml"
    before = file.read_text()
    for pasted, count in [*((each["toml"], each["frees"]) for each in found["suggestions"]), (printed, 6)]:
        file.write_text(f"{before}\n{pasted}")
        shop.ask("reload")
        assert freed() == count
    shop.stop()
    assert json.loads(shop.cli("gate", "suggest", "--json").stdout)["suggestions"] == []


def test_a_call_that_a_deny_rule_may_cover_is_still_held_and_gets_no_suggestion(tower):
    shop = tower(AGENTS + '[[taint.deny]]\ntool = "*"\nto = ["example.com"]')
    assert not shop.fly("coder", attended=False).gate("shell", command="gh pr list")["allowed"]
    found = json.loads(shop.cli("gate", "suggest", "--json").stdout)
    assert found == {"holds": 1, "still_held": 1, "suggestions": []}


def test_a_private_runs_git_command_is_a_build_where_it_would_run_a_hook(tower):
    shop = tower(AGENTS, files={"lib/a.py": ""}).commit_all()
    spy = shop.fly("spy", attended=False)

    def passes(command):
        return spy.gate("shell", command=command)["allowed"]

    assert passes("git commit -m x")
    assert not passes("cp a .git/hooks/pre-commit && git commit -m x")
    shop.put(".git/hooks/post-commit", "").chmod(0o755)
    assert (passes("git -C lib commit -nm x"), passes("git add . && git checkout main")) == (False, True)
    assert shop.fly("coder").gate("shell", command="git commit -m x")["allowed"]
    shop.git("config", "core.hooksPath", "checks")
    assert passes("git commit -m x")
    shop.put("checks/post-checkout", "").chmod(0o755)
    assert not passes("cd lib && git switch main")


def test_notify_gets_nothing_that_a_private_run_wrote(tower):
    shop = tower(f"[tower]\nnotify = ['sh', '-c', 'echo \"$0\" >> told']\n{AGENTS}")
    shop.fly("spy").later("help", question="is it hunter2?")
    shop.fly("spy").ask_gate("hunter2.tool")
    shop.fly("coder").later("help", question="which colour?")
    told = shop.folder / "told"
    until(lambda: told.exists() and told.read_text().count("\n") == 3)
    assert ("hunter2" in told.read_text(), "which colour?" in told.read_text()) == (False, True)


def test_damage_gets_no_offer_and_keeps_its_prompt_until_a_rule_denies_it(tower):
    shop = tower(AGENTS, files={"a.py": ""}).commit_all()
    shop.put("a.py", "the operator's")
    verdict = shop.fly("coder").ask_gate("shell", command="frob; git checkout a.py")
    prompt = shop.prompt()
    assert (prompt["tool"], prompt["always"]) == ("shell.destroy", [])
    assert json.loads(shop.cli("gate", "suggest", "--json").stdout)["suggestions"] == []
    shop.rewrite(f"[taint]\ntimeout = '2h'\n{AGENTS}")
    shop.ask("reload")
    shop.rewrite(f"{AGENTS}[[taint.deny]]\ntool = 'shell.destroy'\nwhy = 'Never.'\n")
    shop.ask("reload")
    assert verdict.result(30)["message"].startswith("[blocked] Never.")
    assert len(shop.events("gate.held")) == 1
