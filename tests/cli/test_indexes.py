"""Which hosts `tower init` allows, where a stand-in speaks for npm. tests/installs has the real tools."""

import json
import socket

import pytest

from tests.installs.indexes import IndexServer
from tests.support.files import put
from tower.cli.starting.indexes import asking
from tower.cli.starting.indexes.found import Indexes
from tower.cli.starting.suites import python
from tower.factory.loader import load
from tower.process import sandbox


@pytest.fixture
def index():
    with IndexServer() as server:
        yield server


@pytest.fixture
def init(cli, nowhere, monkeypatch, index):
    """Every request goes to `index`, as the proxy, whichever host it is for."""
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, index.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    def run(files, npm=None):
        monkeypatch.setattr(sandbox, "fault", lambda _: None)
        if npm:
            put(nowhere.parent / "bin/npm", f"#!/bin/sh\necho '{json.dumps(npm)}'\n").chmod(0o755)
        for name, text in files.items():
            put(nowhere / name, text)
        said = " ".join(cli("init").out.split())
        factory = load(nowhere / "factory.toml").factory
        return said, factory, [host for rule in factory.taint.allow if rule.tool == "net" for host in rule.to]

    return run


def test_a_lock_file_adds_download_hosts_but_no_port_glob_or_git_host(init):
    hosts = ("files.test", "127.0.0.1:5432", "*.test", "[broken", "a.test:port")
    lock = [*(f"http://{host}/a/-/a-1.tgz" for host in hosts), "git+https://forge.test/a.git"]
    said, factory, allowed = init(
        {"web/package.json": "[1", "web/package-lock.json": json.dumps(lock)},
        npm={"registry": "http://localhost:4873/", "@shop:registry": "https://me:hunter2@shop.test/"},
    )
    assert (allowed, factory.agents["builder"].loopback_ports) == (["shop.test", "files.test"], (4873,))
    assert ("allowed: files.test (package-lock.json)" in said, "upload" in said) == (True, True)
    assert "hunter2" not in said


def test_exported_settings_are_passed_on_unless_they_hold_a_log_in(init, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "http://npm.test")
    monkeypatch.setenv("npm_config_proxy", "http://me:hunter2@proxy.test")
    monkeypatch.setenv("npm_config_disturl", "http://hunter2@node.test")
    for name in ("GOPROXY", "npm_config_cache"):
        monkeypatch.setenv(name, "/mine")
    said, factory, allowed = init({"package.json": "{}"})
    for names in (factory.agents["builder"].env_from, factory.pipelines["build"].env_from):
        assert "npm_config_registry" in names
        assert {"npm_config_proxy", "npm_config_disturl", "npm_config_cache", "GOPROXY"}.isdisjoint(names)
    assert ("npm_config_proxy holds a log-in" in said, "npm did not say" in said, allowed) == (True, True, [])


@pytest.mark.parametrize(
    ("name", "value", "passed_on"),
    [
        ("PIP_PROXY", "me:hunter2@proxy.test:3128", False),
        ("PIP_FIND_LINKS", "https://a.test/ https://:hunter2@b.test/", False),
        ("GOPROXY", "a.test,hunter2@b.test", False),
        ("npm_config_otp", "123456", False),
        ("npm_config_scope", "@shop", True),
        ("PIP_CERT", "/opt/openssl@3/cert.pem", True),
    ],
)
def test_a_log_in_is_recognised_with_or_without_a_scheme(init, monkeypatch, name, value, passed_on):
    monkeypatch.setenv(name, value)
    _, factory, _ = init({"package.json": "{}", "go.mod": "", "setup.py": ""})
    assert (name in factory.agents["builder"].env_from) == passed_on


def test_a_quoted_index_counts_and_a_malformed_link_on_its_page_is_skipped(init, index):
    links = ("http://bad]/a.whl", "http://bad\u2100/a.whl", "http://files.test/a.whl")
    index.pages["own.test/a/"] = "".join(f'<a href="{link}">' for link in links)
    _, _, allowed = init({"requirements.txt": '--index-url "http://own.test"\na\n'})
    assert allowed == ["own.test", "files.test"]


def test_an_index_is_asked_where_its_files_are_and_no_log_in_is_written(init, nowhere, index):
    manifest = {"package.json": '{"dependencies": {"alpha": "1"}}'}
    said, _, allowed = init(manifest, npm={"registry": "http://me:hunter2@node.test/"})
    assert allowed == ["node.test", "files.node.test"]
    assert index.asked == ["node.test/alpha", "files.node.test/alpha/-/alpha-1.0.0.tgz"]
    assert "hunter2" not in said + (nowhere / "factory.toml").read_text()


def test_a_log_in_in_a_dependencys_address_is_left_out_of_setup(tmp_path):
    group = ["a @ git+https://me:hunter2@forge.test/a", "b @ git+ssh://git@forge.test/b"]
    put(tmp_path / "pyproject.toml", f"[dependency-groups]\ndev = {json.dumps(group)}")
    put(tmp_path / "test_a.py", "")
    assert (
        "'a @ git+https://forge.test/a' 'b @ git+ssh://git@forge.test/b'" in python.find(tmp_path).setup[-1]
    )


def test_only_a_tools_settings_lead_init_to_a_port_of_this_machine(init, index, web):
    index.pages["node.test/alpha"] = json.dumps({"tarball": f"{web.url}/alpha.tgz"})
    index.redirects["shop.test/@shop%2Fbeta"] = web.url
    files = {"package.json": '{"dependencies": {"alpha": "1", "@shop/beta": "1"}}', "Cargo.toml": ""}
    files["Cargo.lock"] = f'source = "sparse+{web.url}/"'
    _, factory, _ = init(files, npm={"registry": "http://node.test", "@shop:registry": "http://shop.test"})
    assert (index.asked, web.requests) == (["node.test/alpha", "shop.test/@shop%2Fbeta"], [])
    assert factory.agents["builder"].loopback_ports == ()


def test_only_a_tools_settings_allow_a_link_local_address():
    found = Indexes()
    found.add("http://169.254.1.1/a.tgz", "a lock file")
    found.add("http://169.254.1.2/", "a setting", may_be_local=True)
    assert list(found.hosts) == ["169.254.1.2"]


def test_offline_it_stops_asking_names_the_indexes_and_still_writes_the_factory(init, monkeypatch):
    hosts, asked, fetch = ["a.test", "b.test", "c.test"], [], asking._fetch
    monkeypatch.setattr(asking, "_INDEX_TIMEOUT", 0.2)
    monkeypatch.setattr(asking, "_fetch", lambda *arguments: asked.append(arguments[1]) or fetch(*arguments))
    scopes = {"@a": "a.test", "@again": "a.test", "@b": "b.test", "@c": "c.test"}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{silent.getsockname()[1]}")
        said, _, allowed = init(
            {"package.json": json.dumps({"dependencies": {f"{scope}/x": "1" for scope in scopes}})},
            npm={f"{scope}:registry": f"http://{host}" for scope, host in scopes.items()},
        )
    assert (sorted(asked), allowed) == (["http://a.test/@a%2Fx", "http://b.test/@b%2Fx"], hosts)
    assert f"No answer from {', '.join(hosts)}: this machine is offline" in said
