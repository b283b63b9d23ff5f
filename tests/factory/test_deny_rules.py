"""What `tower check` says of a deny rule that can match nothing."""

import pytest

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
        ("tool = 'shell'\nprograms = [' ']", "is empty"),
    ],
)
def test_a_rule_that_can_match_nothing_is_one_problem(loaded, rule, said):
    problems = loaded(f"{REST}[[taint.deny]]\n{rule}\n", whole=True).problems
    found = [str(each) for each in problems if each.line > REST.count("\n")]
    assert [said in each for each in found] == ([] if said is None else [True])
