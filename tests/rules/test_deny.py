"""Deny rules against the text of commands, which are parsed and never run."""

import pytest

from tower.factory.model import AllowRule, DenyRule, Label, TaintPolicy
from tower.rules.gate import Grant, Held, Passed, Use, judge
from tower.rules.policy import deny
from tower.rules.policy.always import programs_to_allow
from tower.rules.shell import analyse
from tower.rules.uses import shell_uses

COMMANDS = {
    DenyRule("shell", programs=("git push",)): {
        "denied": [
            "git push",
            "git -C ../x -c user.name=a push origin main",
            "/usr/bin/git push",
            "/opt/git/bin/git push",
            "env A=1 timeout 5 nice git push",
            "bash -lc 'cd x && git push'",
            "echo $(git push)",
            "echo main | xargs git push origin",
            "find . -exec git push \\;",
            "g=git; $g pu'sh'",
            "eval git push",
            "uv run git push",
            "git push; $X",
            "/usr/lib/git-core/git-push",
        ],
        "asked": [
            "git $X",
            "$GIT push",
            "git p",
            "git -c alias.p=push p",
            "echo x | sh",
            "newwrapper -f git push",
            "python -c 'import os; os.system(x)'",
            "git submodule foreach 'git push'",
            "if then (",
            "sshpass -p x git push",
            "cmake -E env git push",
            "yarn git push",
            "PS4='$(git push)' bash -xc ls",
        ],
        "free": [
            "git commit -m push",
            "git --no-pager grep push",
            "echo git push",
            "git stash push",
            "timeout 9 gh pr create -b 'git push'",
            "make",
        ],
    },
    DenyRule("shell", programs=("rm -rf", "terraform destroy", "git commit --no-verify", "sudo", "pip")): {
        "denied": [
            "rm -fr x",
            "/bin/rm -r x -f",
            "terraform -chdir=x destroy",
            "git commit -m x --no-verify",
            "sudo ls",
            "pip3.12 list",
            "python3 -m pip list",
        ],
        "asked": ["rm $FLAGS x", 'terraform "$X"', "git commit --no-veri", "npx terraform@1 destroy"],
        "free": ["rm x", "rm -- -rf", "terraform plan destroy", 'git commit -m "$(cat x)"', "ls | xargs wc"],
    },
    DenyRule("shell", to=("*.Example.com",)): {
        "denied": [
            "curl https://a.example.com./x",
            "git clone git@a.example.com:x",
            "newtool http://a.example.com",
        ],
        "asked": ["curl $URL", "git push origin", "git push", "gh pr list"],
        "free": ["curl https://example.org", "echo https://a.example.com", "newtool x", "pytest"],
    },
    DenyRule("shell", to=("remote:upstream",), programs=("git push",)): {
        "denied": ["git push upstream"],
        "asked": ["git push", "git push $R"],
        "free": ["git push origin", "git fetch upstream"],
    },
    DenyRule("shell.build"): {"denied": ["ls; pytest"], "free": ["ls", "curl example.com"]},
    DenyRule("web"): {"free": ["curl example.com", "$X"]},
}


def outcome(denial):
    return "free" if denial is None else "denied" if denial.is_certain else "asked"


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [(rule, each, kind) for rule, kinds in COMMANDS.items() for kind in kinds for each in kinds[kind]],
)
def test_a_command_is_denied_asked_about_or_free(rule, command, expected):
    assert outcome(deny.of_command([rule], analyse(command), sandboxed=False)) == expected


def test_in_the_sandbox_a_hidden_host_is_left_to_the_connection():
    rules = [DenyRule("shell", to=("example.com",))]
    assert deny.of_command(rules, analyse("curl $URL"), sandboxed=True) is None
    assert outcome(deny.of_uses(rules, [Use("net", "example.com")])) == "denied"


@pytest.mark.parametrize(
    ("rule", "use", "expected"),
    [
        (DenyRule("db.drop_*"), Use("db.drop_table"), "denied"),
        (DenyRule("db.drop_*"), Use("db.query"), "free"),
        (DenyRule("*", to=("example.com",)), Use("web", "?"), "asked"),
        (DenyRule("*", to=("example.com",)), Use("read"), "free"),
        (DenyRule("*", programs=("curl",)), Use("web", "example.com"), "free"),
        (DenyRule("web", to=("none",)), Use("web"), "denied"),
        (DenyRule("send", to=("Press",)), Use("send", "Press"), "denied"),
        (DenyRule("shell.destroy"), Use("shell.destroy", program="git reset"), "denied"),
    ],
)
def test_a_use_of_another_tool_is_denied_asked_about_or_free(rule, use, expected):
    assert outcome(deny.of_uses([rule], [use])) == expected


def test_only_an_answer_about_that_very_text_frees_a_call_that_may_be_denied():
    doubt = deny.Denial(DenyRule("shell"), "shell", is_certain=False)
    policy, use = TaintPolicy(allow=(AllowRule("*", up_to=Label.PRIVATE),)), doubt.as_use("$X")
    grants = [Grant.of("a", use, Label.PUBLIC, anywhere=True)]
    assert isinstance(judge(policy, "a", Label.PUBLIC, [use]), Held)
    assert isinstance(judge(policy, "a", Label.PUBLIC, [use], grants), Passed)
    assert isinstance(judge(policy, "a", Label.PUBLIC, [doubt.as_use("$Y")], grants), Held)


@pytest.mark.parametrize(
    ("command", "label", "offered"),
    [
        ("frob x | grep y && twiddle", "internal", ("frob", "twiddle")),
        ("frob", "private", ()),
        ("frob https://example.com", "internal", ()),
        ("frob && curl example.com", "internal", ()),
        ("gh pr list", "internal", ()),
        ("copilot -p x", "internal", ()),
        ("Rscript x.R", "internal", ()),
        ("tclsh8.6 x", "internal", ()),
        ("python -c 'import socket; socket.socket()'", "internal", ()),
        ("frob (", "internal", ()),
    ],
)
def test_always_is_offered_only_where_it_is_safe_and_would_help(command, label, offered):
    held = judge(TaintPolicy(), "a", Label(label), shell_uses(command, analyse(command)))
    assert programs_to_allow(TaintPolicy(), "a", Label(label), held) == offered


@pytest.mark.parametrize(
    "command",
    [
        "npx -y @anthropic-ai/claude-code@latest -p x",
        "npx --package=@openai/codex codex",
        "pnpm dlx @google/gemini-cli",
        "npm exec -- @github/copilot",
        "uvx --from aider-chat aider",
        "uv run aider",
        "yarn copilot",
        "node_modules/.bin/opencode run x",
        "node node_modules/@anthropic-ai/claude-code/cli.js",
        "npm pack https://example.com/x.tgz",
        "npm pack left-pad",
    ],
)
def test_a_way_out_is_held_even_where_its_launcher_is_allowed(command):
    policy = TaintPolicy(allow=(AllowRule("shell", programs=("npx", "uvx", "pnpm dlx", "npm exec")),))
    assert isinstance(judge(policy, "a", Label.INTERNAL, shell_uses(command, analyse(command))), Held)


@pytest.mark.parametrize("command", ["npm pack", "npm pack ./lib --pack-destination out", "npm pack -w lib"])
def test_packing_the_project_is_a_build(command):
    assert isinstance(
        judge(TaintPolicy(), "a", Label.INTERNAL, shell_uses(command, analyse(command))), Passed
    )
