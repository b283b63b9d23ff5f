"""Each error and warning, with its place and its fix. In every case `¦` marks where it must point."""

import subprocess

import pytest

from tower.factory.loader import load
from tower.factory.problems import position


def route(sender, to, more=""):
    return f"[[routes]]\nfrom = {sender!r}\nto = {to!r}\n{more}\n"


def agent(body):
    return f"[agents.b]\nentry = true\n{body}"


def pipeline(body):
    return f"[pipelines.p]\nentry = 'lead'\n{body}"


def with_worktrees(body):
    return pipeline(f"workspace = 'per-itinerary'\n{body}")


def server(body):
    return agent(f"[agents.b.mcp.s]\n{body}")


SYNTAX = [
    ("[tower]\nname = ¦“x”", "curly quote", "straight quotes"),
    ("[tower]\nname¦\u00a0= 'x'", "no-break space", "type a space"),
    ("¦```toml", "Markdown fence", "remove"),
    ("¦<<<<<<< HEAD", "merge conflict", "resolve"),
    ('[agents.b.mcp.s]\n¦"command": "npx",', "JSON, not TOML", "key = value"),
    ("¦// a note", "not a TOML comment", "#"),
    ("[tower]\nname¦: 'x'", "colon", "key = value"),
    ("[tower]\nname = ¦\n", "no value", "give it one"),
    ('[tower]\nname = ¦"x\n', "never closed", "quote"),
    ('[tower]\nwork_dir = "C:\\¦work"', "backslash", "single quotes"),
    ("[tower]\nnotify = ['a' ¦'b']", "lacks a comma", "comma"),
    ("[taint]\nenabled = ¦True", "not a TOML value", "lower case"),
    ("[reserve]\nwindow = ¦30m", "not a number", "quotes"),
    ("[tower]\nname = 'a'\n¦name = 'b'", "already defined on line 2", "keep one"),
    ("[agents.b]\n¦[agents.b]", "already defined on line 1", "keep one"),
]
KEYS = [
    ("[tower]\n¦nmae = 'x'", "unknown key `tower.nmae`", "did you mean `name`?"),
    ("¦[reserv]", "unknown key `reserv`", "did you mean `reserve`?"),
    (agent("¦max_hops = 3"), "unknown key", "`[defaults]` or `[pipelines.NAME]`"),
    ("[scent]\nhalf_life = { ¦zzz = 1 }", "unknown key", "the keys here are `claimed`"),
    ("¦[pipelines.p]", "needs `entry`", "add it"),
    ("[pipelines.p]\n¦entyr = 'lead'", "unknown key", "did you mean `entry`?"),
    ("¦[routes]\nfrom = 'lead'\nto = 'lead'", "list of tables", "[[routes]]"),
    ("[agents.b]\nentry = ¦'yes'", "true or false", "no quotes"),
    (agent("access = ¦'readonly'"), "cannot be `readonly`", "did you mean `read-only`?"),
    (agent("taint = ¦'x'"), "cannot be `x`", "`public`, `internal` or `private`"),
    (agent("args = ['a', ¦1]"), "item 2 of `agents.b.args` must be text", "quotes"),
    (agent("paths = [¦'#']"), "not a glob", ".gitignore"),
    (agent("loopback_ports = [¦70000]"), "too large", "65535"),
    (agent("env_from = [¦'$HOME']"), "not a variable's name", "name alone"),
    ("[tower]\nname = ¦' '", "is empty", "give it a value"),
    ("[tower]\nnotify = ¦'say hello'", "no shell will split it", "write a list"),
    ("[tower]\nnotify = ¦[]", "names no program", "program first"),
    ("[[routes]]\nfrom = 'lead'\nto = ¦[]", "empty list", "at least one"),
    (pipeline("verify = ¦'pytest -q'"), "no shell will split it", "write a list"),
    (pipeline("verify = [['true'], ¦'pytest -q']"), "no shell will split it", "write a list"),
    (pipeline("verify = ¦[]"), "names no program", "program first"),
    (pipeline("verify = ['sleep', ¦1]"), "item 2 of `pipelines.p.verify` must be text", "quotes"),
    (with_worktrees("merge = ¦true"), "cannot be `True`", "`none`, `review`, `auto` or `pull-request`"),
    *(
        (with_worktrees(f"into = ¦'{bad}'"), "cannot name a branch", '"main"')
        for bad in ("--force", "a b", "a..b", "refs/heads/main", "HEAD")
    ),
    *(
        (with_worktrees(f"copy = [¦'{bad}']"), "outside the repository", "repository's root")
        for bad in ("/etc/passwd", "~/.env", "a/../../b")
    ),
    *((with_worktrees(f"copy = [¦'{bad}']"), "git's own files", ".env") for bad in (".", ".git/config")),
    (server("url = ¦'example.com'"), "not an http or https address", "in full"),
]
AMOUNTS = [
    *((f"[reserve]\nfuel_usd = ¦{bad}", "finite", '"none"') for bad in ("nan", "inf", "-1")),
    ("[rates.m]\ninput_usd = ¦-0.5", "not negative", "number"),
    ("[reserve]\nfuel_usd = ¦'25'", "must be a number", "no quotes"),
    ("[reserve]\nfuel_usd = ¦true", "must be a number", "write a number"),
    *((f"[reserve]\nwindow = ¦{bad}", "not a duration", '"30m"') for bad in ("'7w'", "'h'", "-5", "nan")),
    (agent("timeout = ¦0"), "no time at all", "longer than 0"),
    (agent("max_concurrent = ¦0"), "nothing could start", "1 or more"),
    *(
        (pipeline(f"{key} = ¦0"), "nothing could start", "1 or more")
        for key in ("max_hops", "max_runs", "max_attempts", "max_tasks")
    ),
    *((pipeline(f"{key} = ¦0"), "nothing could start", '"none"') for key in ("fuel_usd", "max_tokens")),
    (pipeline("max_tokens = ¦1.5"), "whole number", "round"),
    (pipeline("trigger = ¦{ every = '59s' }"), "once a minute", '"1m"'),
    (pipeline("trigger = ¦{ cron = '* * * * * *' }"), "once a minute", "five cron fields"),
    (pipeline("trigger = ¦{ cron = '61 * * * *' }"), "bad minute", "0 9 * * 1-5"),
    (pipeline("trigger = ¦'manaul'"), "not a trigger", "did you mean `manual`?"),
    ("[copilot]\n¦usd_per_credit = 0", "no fuel would ever be spent", "price"),
]
NAMES = [
    ("[[routes]]\nfrom = ¦'laed'\nto = 'lead'", "no agent is named `laed`", "did you mean `lead`?"),
    ("[[routes]]\nfrom = 'lead'\nto = ['lead', ¦'x']", "no agent is named `x`", "[agents.x]"),
    (route("lead", "lead", "pipelines = ¦'p'"), "no pipeline is named `p`", "[pipelines.p]"),
    ("[pipelines.p]\nentry = ¦'ｌｅａｄ'", "no agent is named", "did you mean `lead`?"),
    (pipeline("ends_at = [¦'x']"), "no agent is named `x`", "or name `lead`"),
    (pipeline("¦[pipelines.p.agents.x]"), "no agent is named `x`", "declare it"),
    (agent("runner = ¦'Script'"), "no runner is named", "did you mean `script`?"),
    *((agent(f"{key} = [¦'web']"), "no template", "[templates.web]") for key in ("deploy", "call")),
    (agent("adds_tasks = [¦'q']") + "\n" + pipeline(""), "no pipeline is named `q`", "or name `p`"),
    ("[[taint.allow]]\ntool = 'web'\nagents = [¦'x']", "no agent is named `x`", "declare it"),
    ("¦[agents.' b']\nentry = true", "cannot be a name", "no space"),
    ("[flags]\n¦'a b' = {}", "cannot name a flag", "letters"),
    (agent("¦[agents.b.mcp.tower]\nurl = 'http://a'"), "reserved", "choose another"),
    (agent("¦[agents.b.mcp.'a.b']\nurl = 'http://a'"), "tool's name", "letters and digits"),
]
CONTRADICTIONS = [
    (route("lead", "lead", "mode = 'spawn'\n¦join = 'all'"), "both spawn and join", "remove"),
    ("[[routes]]\nfrom = ['lead', ¦'lead']\nto = 'lead'\njoin = 'all'", "twice", "name it once"),
    (agent("env = { ¦GH_TOKEN = 'x' }"), "looks like a credential", 'env_from = ["GH_TOKEN"]'),
    (
        pipeline("env = { ¦GH_TOKEN = 'x' }\nsetup = ['sh']\nworkspace = 'per-itinerary'"),
        "looks like a credential",
        "env_from",
    ),
    (pipeline("¦merge = 'review'"), "this pipeline makes none", "per-itinerary"),
    (with_worktrees("¦merge = 'auto'"), "needs a `verify` command", 'or set `merge = "review"`'),
    ("¦[runners.r]", "nothing to run", "`command`"),
    ("[runners.r]\ncli = 'claude'\n¦command = ['sh']", "both `cli` and `command`", "keep one"),
    ("[runners.r]\ncommand = ['sh']\n¦program = 'sh'", "goes with `cli`", "remove `program`"),
    (agent("¦[agents.b.mcp.s]"), "neither `command` nor `url`", "exactly one"),
    (server("command = ¦'npx -y server'"), "no shell will split it", "write a list"),
    (server("command = 'sh'\n¦type = 'sse'"), "needs a `url`", "remove `type`"),
    (server("command = 'sh'\nenv = { ¦API_KEY = 'abc' }"), "looks like a credential", '"${API_KEY}"'),
    (server("command = 'sh'\nenv = { ¦API_KEY = '${K:-abc}' }"), "looks like a credential", '"${API_KEY}"'),
    (server("url = 'http://a'\noauth.redirectUri = ¦'https://a/b'"), "on loopback", "localhost"),
    (server("url = 'http://a'\n¦httpUrl = 'http://b'"), "another spelling", "keep `url`"),
    (server("command = 'sh'\n¦envFile = '.env'"), "does not support `envFile`", "`env_from`"),
    ("¦[mcp_servers.s]\ncommand = 'sh'", "have no agent", "[agents.AGENT.mcp.SERVER]"),
    (server("url = 'http://a'\nheaders = { ¦A = 'é' }"), "cannot be sent", "ASCII"),
]
WARNINGS = [
    ("¦[agents.lead.mcp.s]\nurl = 'http://a/${UNSET_NAME}'", "`UNSET_NAME` is not set", "export"),
    ("[agents.lead.mcp.s]\nurl = 'http://a'\nheaders = { ¦A = 'Bearer $KEY' }", "as text", '"${KEY}"'),
    ("[agents.lead.mcp.s]\ncommand = 'sh'\nenv = { ¦A = '$HOME/bin' }", "as text", '"${HOME}"'),
    ("[agents.lead.mcp.s]\nurl = 'http://a'\n¦trust = true", "does not act on", "[taint.tools]"),
    ("¦[agents.b]", "no flight can reach agent `b`", "add a route"),
    (
        pipeline("max_hops = 2\n[agents.b]\n[agents.c]\n")
        + route("lead", "b")
        + route(["lead", "b"], "c", "¦join = 'all'"),
        "needs 3 hops, and `max_hops` is 2",
        "raise `max_hops` to 3",
    ),
    ("[agents.b]\n[agents.c]\n[[routes]]\nfrom = 'lead'\n¦to = ['b', 'c']", "one workspace", "read-only"),
    (agent("env_from = [¦'NOT_SET_ANYWHERE']"), "is not set here", "export it"),
    ("[tower]\nnotify = [¦'no-such-program']", "not on PATH", "install it"),
    ("[tower]\nnotify = [¦'say hello']", "not on PATH", "each argument as an item"),
    ("[tower]\nnotify = [¦'./absent']", "does not exist", "fix the path"),
    ("[tower]\nnotify = [¦'./factory.toml']", "not executable", "chmod +x"),
    (agent("") + pipeline("¦ends_at = ['b']"), "always stalls", "add a route"),
    (pipeline("¦setup = ['./x']"), "makes none", "per-itinerary"),
    (pipeline("¦env_from = ['PATH']"), "is for its `setup`", "move it"),
    (pipeline("¦copy = ['.env']"), "makes none", "per-itinerary"),
    (with_worktrees("¦protected = ['db/**']"), "does not merge", "set `merge`"),
    (pipeline("¦verify_timeout = '1h'"), "is for `verify`", "add `verify`"),
    (pipeline("verify = [¦'pytest -q']"), "not on PATH", "each argument as an item"),
    (pipeline("verify = [['true'], [¦'no-such-program']]"), "not on PATH", "install it"),
    (pipeline("verify = [¦'./absent']"), "does not exist", "entry agent's folder"),
    (route("lead", "lead", "¦timeout = '1h'"), "for a join", "add `join`"),
    ("[runners.r]\n¦command = ['claude', '--settings', 'x']", "overrules `--settings`", 'cli = "none"'),
]


def only_problem(loaded, marked):
    result = loaded(marked.replace("¦", ""))
    (problem,) = result.problems
    assert (problem.file, problem.line, problem.column) == (
        "factory.toml",
        *position(marked, marked.index("¦")),
    )
    return result.factory, problem


@pytest.mark.parametrize(("marked", "message", "fix"), [*SYNTAX, *KEYS, *AMOUNTS, *NAMES, *CONTRADICTIONS])
def test_one_mistake_gives_one_error_with_its_place_and_fix(loaded, marked, message, fix):
    factory, problem = only_problem(loaded, marked)
    assert (factory, problem.severity) == (None, "error")
    assert message in problem.message
    assert fix in problem.fix


@pytest.mark.parametrize(("marked", "message", "fix"), WARNINGS)
def test_a_warning_has_its_place_and_fix_and_the_factory_loads(loaded, marked, message, fix):
    factory, problem = only_problem(loaded, marked)
    assert factory
    assert problem.severity == "warning"
    assert message in problem.message
    assert fix in problem.fix


def test_what_a_worktree_will_lack_is_a_warning(loaded, tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    for name, text in {".gitignore": "ignored", "ignored": "", "tracked": ""}.items():
        (tmp_path / name).write_text(text)
    _, problem = only_problem(loaded, with_worktrees("verify = [['./tracked'], [¦'./ignored']]"))
    assert ("no worktree will have it" in problem.message, "`setup`" in problem.fix) == (True, True)
    _, problem = only_problem(loaded, with_worktrees("verify = ['./ignored']\ncopy = ['ign*', ¦'.evn']"))
    assert "nothing will be copied" in problem.message


@pytest.mark.parametrize("apart", ["access = 'read-only'", "work_dir = 'elsewhere'", "paths = ['docs/**']"])
def test_writers_that_are_kept_apart_raise_no_warning(loaded, apart):
    assert (
        loaded(f"[agents.b]\npaths = ['src/**']\n[agents.c]\n{apart}\n" + route("lead", ["b", "c"])).problems
        == ()
    )


@pytest.mark.parametrize("name", ["MAX_TOKENS", "TOKEN_FILE", "KEYBOARD", "AUTHOR", "PWD"])
def test_a_name_that_only_resembles_a_credential_may_have_a_literal_value(loaded, name):
    assert loaded(agent(f"env = {{ {name} = 'x' }}")).problems == ()


def test_an_agent_needs_a_runner_and_a_factory_a_way_in(loaded):
    problems = loaded("[runners.r]\ncommand = ['sh']\n[agents.a]\n", whole=True).problems
    assert [str(problem) for problem in problems] == [
        "factory.toml:3:1: error: agent `a` has no runner; set `runner`, here or under [defaults] to `r`",
        "factory.toml:3:1: error: the factory has no entry point; "
        "set `entry = true` on an agent, or declare a pipeline",
    ]


def test_a_sandbox_without_bubblewrap_is_a_warning(loaded, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "bubblewrap" in only_problem(loaded, agent("¦sandbox = true"))[1].fix


def test_every_problem_is_reported_at_once_in_the_order_of_the_file(loaded):
    text = (
        "[[route]]\n"
        + route("lead", "x")
        + "[reserve]\nwindow = '7w'\n"
        + agent("prompt_file = 'b.md'\nnope = 1")
    )
    problems = loaded(text, {"b.md": "\n@include gone.md"}).problems
    assert [problem.place for problem in problems] == [
        *(f"factory.toml:{place}" for place in ("1:1", "4:6", "7:10", "11:1")),
        "prompts/b.md:2:1",
    ]


def test_a_problem_cannot_act_on_a_terminal(loaded):
    (problem,) = loaded('"\\u001b[2J\\n" = 1').problems
    assert str(problem).isprintable()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "declares nothing"),
        ("#" * (1024 * 1024 + 1), "larger than 1 MB"),
        ("".join(f"[agents.a{n}]\n" for n in range(30_000)), "1,000 agents"),
        ("[agents]\n" + "".join(f"a{n} = {{}}\n" for n in range(1001)), "1,000 agents"),
        ("a = " + "[" * 101 + "]" * 101, "deeper than 100"),
        ("a = " + "{a=" * 5000, "deeper than 100"),
        ("a" + ".a" * 5000 + " = 1", "deeper than 100"),
    ],
    ids=["empty", "large", "headers", "inline agents", "lists", "tables", "keys"],
)
def test_a_file_past_a_limit_is_refused_with_one_message(loaded, text, message):
    (problem,) = loaded(text, whole=True).problems
    assert message in problem.message


def test_a_thousand_agents_load(factory):
    assert len(factory("".join(f"[agents.a{n}]\n" for n in range(999))).agents) == 1000


def test_a_missing_file_and_a_folder_are_named_for_what_they_are(tmp_path):
    assert str(load(tmp_path / "x.toml").problems[0]).startswith("x.toml: error: there is no such file")
    assert "a folder" in load(tmp_path).problems[0].message
