import pytest

from tower.rules.uses import host_matches


@pytest.mark.parametrize(
    ("host", "matches"),
    [("runtime.eu-west-1.cloud.example", True), ("runtime.my-bucket.s3.eu-west-1.cloud.example", False)],
)
def test_a_wildcard_in_a_models_host_stands_for_one_name(host, matches):
    assert host_matches(host, "runtime.*.cloud.example") is matches
