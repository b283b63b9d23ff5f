"""Whether git would run a hook, when the machine cannot say."""

import errno
import os
import subprocess

import pytest

from tower.node.files import git_hooks


@pytest.mark.parametrize(("owner", "name"), [(git_hooks, "open"), (subprocess, "run")])
@pytest.mark.parametrize("code", [errno.EMFILE, errno.EAGAIN])
def test_a_shortage_is_not_taken_for_the_lack_of_a_hook(tmp_path, monkeypatch, owner, name, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (tmp_path / ".git/config").write_text("[core]\nhooksPath = checks\n")
    monkeypatch.setattr(owner, name, fail, raising=False)
    with pytest.raises(OSError, match=os.strerror(code)):
        git_hooks.has_hook(str(tmp_path), ["pre-commit"], {"HOME": str(tmp_path)})


def test_a_folder_that_does_not_exist_has_no_hook(tmp_path):
    assert not git_hooks.has_hook(str(tmp_path / "later"), ["pre-commit"], {"GIT_CONFIG_COUNT": "0"})
