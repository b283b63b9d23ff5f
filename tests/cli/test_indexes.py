"""Which hosts `tower init` allows, where a stand-in speaks for npm. tests/installs has the real tools."""

import json

import pytest

from tests.support.runs import put
from tower.factory.loader import load
from tower.process import sandbox


@pytest.fixture
def init(cli, nowhere, monkeypatch):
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
    for name in ("GOPROXY", "npm_config_cache"):
        monkeypatch.setenv(name, "/mine")
    said, factory, allowed = init({"package.json": "{}"})
    for names in (factory.agents["builder"].env_from, factory.pipelines["build"].env_from):
        assert "npm_config_registry" in names
        assert {"npm_config_proxy", "npm_config_cache", "GOPROXY"}.isdisjoint(names)
    assert ("npm_config_proxy holds a log-in" in said, "npm did not say" in said, allowed) == (True, True, [])
