"""`tower doctor` on a factory that uses GitHub."""

import json
import os
from pathlib import Path

import pytest

from tests.github.account import publish
from tests.github.stand_in.hub import HOST
from tests.github.stand_in.server import OUTAGE, TOKEN

SOURCE = '[pipelines.build.source]\ncommand = ["gh", "issue", "list", "--json", "number,title,body,url"]\n'


@pytest.fixture
def shop(github, idle_backlog):
    shop = idle_backlog(merge="pull-request", into="main")
    publish(github, shop.folder)
    return shop


def examined(shop, code):
    return json.loads(shop.cli("doctor", "--json", code=code).stdout)["github"]


def fault(shop):
    (words,) = examined(shop, 1)["faults"]
    return words


@pytest.mark.each_gh
def test_it_names_the_account_and_changes_nothing(github, shop):
    before = github.branches()
    shop.git("switch", "--quiet", "--create", "mine")
    shop.git("branch", "--delete", "main")
    printed = " ".join(shop.cli("doctor").stdout.split())
    assert f"✓ build: pull requests go to {HOST}/acme/shop, as operator" in printed
    assert "✓ gh 2." in printed
    assert (github.branches(), github.calls) == (before, ["Access"])


@pytest.mark.each_gh
def test_a_missing_or_refused_log_in_fails(shop, tmp_path):
    shop.env["GH_CONFIG_DIR"] = str(tmp_path / "empty")
    assert f"gh auth login --hostname {HOST}" in fault(shop)
    shop.env["GH_TOKEN"] = "expired"
    assert "Bad credentials" in fault(shop)
    shop.env["GH_TOKEN"] = TOKEN
    assert examined(shop, 0)["faults"] == []


def test_a_remote_that_cannot_take_pull_requests_fails(github, shop):
    Path(os.environ["HOME"], ".gitconfig").unlink()
    assert "`git push` fails on origin" in fault(shop)
    github.git("branch", "--move", "main", "trunk")
    assert "origin has no branch main" in fault(shop)
    github.permission = "READ"
    assert "operator cannot push" in fault(shop)
    github.is_archived = True
    assert "is archived" in fault(shop)
    shop.git("remote", "remove", "origin")
    assert "git remote add origin" in fault(shop)


def test_a_setting_that_could_pass_the_log_in_on_fails(shop):
    shop.git("config", "credential.helper", "cache")
    shop.git("config", "core.sshCommand", "./ssh")
    assert "settings have core.sshcommand, which" in fault(shop)


def test_an_outage_is_only_a_warning(github, shop):
    github.before = lambda name: OUTAGE
    (warning,) = examined(shop, 0)["warnings"]
    assert "could not be checked" in warning


def test_an_old_gh_fails(shop):
    (program := Path(os.environ["HOME"], "bin/gh")).unlink()
    program.write_text("#!/bin/sh\necho 'gh version 2.4.0+dfsg1 (2022-03-23)'\n")
    program.chmod(0o755)
    assert fault(shop) == "this is gh 2.4.0; install GitHub's CLI, 2.23 or later"


@pytest.mark.each_gh
@pytest.mark.parametrize("env_from", [[], ["GH_TOKEN"]])
def test_a_source_that_would_not_get_the_token_is_named(github, idle_backlog, env_from):
    Path(os.environ["GH_CONFIG_DIR"], "hosts.yml").unlink()
    shop = idle_backlog(f"{SOURCE}env_from = {json.dumps(env_from)}\n", env={"GH_TOKEN": TOKEN})
    publish(github, shop.folder)
    warnings = examined(shop, 0)["warnings"]
    assert ["add GH_TOKEN" in words for words in warnings] == ([] if env_from else [True])


def test_a_factory_with_no_use_for_gh_contacts_nobody(github, idle_backlog):
    shop = idle_backlog(merge="review")
    publish(github, shop.folder)
    assert examined(shop, 0) is None
    assert github.calls == []
