import pytest

from tower.factory.model import AllowRule, Label, TaintPolicy, ToolPolicy
from tower.rules.calls import unclassed, unknown
from tower.rules.gate import Grant, Held, Passed, blocked, judge
from tower.rules.uses import host_matches, tool_use


@pytest.mark.parametrize(
    ("host", "matches"),
    [("runtime.eu-west-1.cloud.example", True), ("runtime.my-bucket.s3.eu-west-1.cloud.example", False)],
)
def test_a_wildcard_in_a_models_host_stands_for_one_name(host, matches):
    assert host_matches(host, "runtime.*.cloud.example") is matches


def test_an_unclassed_tool_is_held_at_any_label_until_the_operator_names_it():
    def verdict(call, grants=(), **policy):
        return judge(TaintPolicy(**policy), "coder", Label.PUBLIC, [tool_use(call)], grants)

    call = unclassed("Novelty", {})
    held = verdict(call)
    assert isinstance(held, Held)
    assert held.uses[0].why == "Tower has not classed this tool"
    assert "has not classed" in blocked(held, Label.PUBLIC, "no operator")
    assert isinstance(verdict(unclassed("read", {})), Held)
    for passed in (
        verdict(unknown("Novelty", {})),
        verdict(call, [Grant.of("coder", held.uses[0], Label.PUBLIC)]),
        verdict(call, allow=(AllowRule("Novelty"),)),
        verdict(call, tools={"Novel*": ToolPolicy(clearance=Label.PUBLIC)}),
    ):
        assert isinstance(passed, Passed)
