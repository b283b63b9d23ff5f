"""What `tower check` says of a deny rule that can match nothing."""

import pytest

from tower.factory.loader import load

REST = "[runners.r]\ncli = 'claude'\n[agents.a]\nrunner = 'r'\nentry = true\nmcp.db.command = ['sh']\n"


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("tool = 'shell'\nprograms = ['git push']\nto = ['*.example.com', 'remote:origin', '::1']", None),
        ("tool = 'db.drop_*'\nwhy = 'no'", None),
        ("tool = 'send'\nto = 'a'", None),
        ("tool = 'shel'", "none of Tower's tools"),
        ("tool = 'db'", "is an MCP server"),
        ("tool = 'web'\nprograms = ['curl']", "only a command has"),
        ("tool = 'web'\nto = ['https://example.com']", "a host alone"),
        ("tool = 'net'\nto = ['example.com:443']", "a host alone"),
        ("tool = 'edit'\nto = ['src']", "has no destination"),
        ("tool = 'send'\nto = ['b']", "no agent is named"),
        ("tool = 'web'\nagents = ['b']", "no agent is named"),
        ("tool = 'web'\nup_to = 'private'", "up_to"),
        ("tool = 'shell'\nprograms = [' ']", ""),
    ],
)
def test_a_rule(tmp_path, rule, said):
    (file := tmp_path / "factory.toml").write_text(f"{REST}[[taint.deny]]\n{rule}\n")
    found = [str(each) for each in load(file).problems if each.line > REST.count("\n")]
    assert [said in each for each in found] == ([] if said is None else [True])
