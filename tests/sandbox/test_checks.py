"""A pipeline's `setup` and `verify`, when its entry agent is sandboxed."""

import pytest

from tests.support.checks import check

SANDBOXED = {"builder": {"sandbox": True}, "verify": ["true"], "files": {".gitignore": ".env\n"}}


def test_a_check_writes_only_its_checkout_and_sees_only_the_private_files_that_are_copied(backlog):
    shop = backlog(**SANDBOXED)
    shop.put(".env", "KEY=1\n")
    attempts = (f"touch {shop.folder}/planted", "git branch planted", f"cat {shop.folder}/.env")
    script = f"touch made && cat .env; ({'; '.join(attempts)}) 2>/dev/null; test -e by-setup"
    found = check(shop, script, setup=("sh", "-c", f"touch by-setup; {attempts[0]}; true"), copy=(".env",))
    assert (found.result, found.output, found.taint.label) == ("passed", "KEY=1", "private")
    assert (shop.git("status", "--short"), shop.git("branch", "--list", "planted")) == ("", "")
    assert check(shop, ["no-such-program"], commit=None).result == "not_started"


@pytest.mark.slow
def test_a_check_reaches_only_the_hosts_that_need_no_prompt(backlog, web):
    rule = '[[taint.allow]]\ntool = "net"\nto = ["packages.example"]'
    shop = backlog(rule, env={"http_proxy": web.url, "no_proxy": "", "NO_PROXY": ""}, **SANDBOXED)
    assert check(shop, "curl -sf http://packages.example/", commit=None).output == "hello"
    found = check(shop, "true", setup=("curl", "-sf", "http://other.example/"))
    assert (found.result, "refused connections to other.example" in found.output) == ("not_started", True)
    assert [target for _, target, _ in web.requests] == ["http://packages.example/"]


def test_nothing_runs_if_the_sandbox_cannot_start(backlog, broken_bubblewrap):
    shop = backlog(env=broken_bubblewrap, **SANDBOXED)
    found = check(shop, "touch ran", commit=None)
    assert (found.result, "user namespaces" in found.output) == ("not_started", True)
    assert not (shop.folder / "ran").exists()


@pytest.mark.slow
def test_setup_in_a_tasks_worktree_is_confined_too(backlog):
    shop = backlog(setup=["touch", "{factory_dir}/planted"], **SANDBOXED)
    shop.add("cart", "write cart.py")
    assert "Read-only file system" in shop.reaches("cart", "blocked")["detail"]


@pytest.mark.slow
def test_a_link_in_place_of_a_copied_file_does_not_show_a_private_one(backlog):
    shop = backlog(**SANDBOXED)
    shop.put(".env", "KEY=1\n")
    shop.put("local", "")
    found = check(shop, "cat local", copy=("local",), setup=("ln", "-sf", f"{shop.folder}/.env", "local"))
    assert (found.result, "KEY=1" in found.output) == ("failed", False)
