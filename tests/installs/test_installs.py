"""The real package managers, under the factory that `tower init` writes. Only its agent CLI gives way to a script."""

import json

import tomlkit

from tests.support.files import put, put_all
from tower.factory.loader import load

AGENT = """
if [ "$1" = reviewer ]; then
    {test}
    exec tower call report '{{"outcome": "done", "summary": "Use beta"}}'
elif grep -q Again; then
    {test}
    exec tower call report '{{"outcome": "blocked", "summary": "Tested again"}}'
fi
{work}
{test}
if grep -s hunter2 ~/.npmrc ~/.netrc; then exit 1; fi
git add -A
git commit -m "Use beta"
tower call send '{{"to": "reviewer", "body": "Review it"}}'
"""


def allowed(operator):
    rules = load(operator.folder / "factory.toml").factory.taint.allow
    return {host for rule in rules if rule.tool == "net" for host in rule.to}


def fly_a_script(operator, project):
    script = put(operator.root / "agent.sh", AGENT.format(work=project.work, test=project.test))
    factory = tomlkit.parse((file := operator.folder / "factory.toml").read_text())
    factory["runners"]["claude"] = {"command": ["sh", "-e", str(script), "{name}"]}
    file.write_text(tomlkit.dumps(factory))


def test_it_installs_builds_tests_and_commits_with_no_prompt(operator, project, server):
    put_all(operator.home, project.settings)
    operator.sh(f"{project.lock}; git add -A; git commit -qm Begin")
    operator.sh(f"{project.work}; {project.test}; git add -A; git commit -qm Control")
    control = operator.sh("git diff HEAD~; git reset -q --hard HEAD~; git clean -qfdx")
    downloaded, before = set(server.downloads), operator.files_at_home()
    assert len(before) > len(project.settings) + 2, "the control filled no cache"

    said = operator.sh("tower init")
    assert allowed(operator) == {project.index, f"files.{project.index}"}
    assert f"allowed: files.{project.index}" in said
    fly_a_script(operator, project)
    server.downloads.clear()
    said = operator.sh("tower tasks add 'Use beta' --key beta; tower tasks run", check=False)
    assert "approve" in said, said + operator.sh("cat $TOWER_HOME/*/transcripts/*", check=False)
    operator.sh("tower tasks approve beta; tower tasks run")
    assert operator.sh("git diff HEAD~") == control
    assert set(server.downloads) == downloaded

    server.downloads.clear()
    assert "Tested again" in operator.sh("tower tasks add Again; tower tasks run", check=False)
    assert server.downloads == []
    runs = json.loads(operator.sh("tower status --json"))["runs"]
    assert [(run["sandboxed"], run["denied"], run["untrusted"]) for run in runs] == [(True, [], False)] * 3
    assert operator.files_at_home() == before


def test_with_no_settings_init_allows_the_host_that_the_tool_itself_asks_for(operator, project, server):
    """Every index is out of reach here, so the hosts can come only from the tools."""
    no_retries = "export PIP_RETRIES=0 UV_HTTP_RETRIES=0 CARGO_NET_RETRY=0 npm_config_fetch_retries=0"
    fetch = "pip download alpha" if project.tool == "pip" else project.lock
    operator.sh(f"{no_retries}; {fetch}", check=False)
    index = server.tunnels[0]
    operator.sh("git clean -qfdX; tower init")
    hosts = allowed(operator)
    assert index in hosts
    # Python's files, and Go's checksums, come from a second host. Cargo's is named by its index.
    assert len(hosts) == (2 if project.tool in ("pip", "uv", "go") else 1)
