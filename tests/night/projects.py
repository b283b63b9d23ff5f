"""The two real projects, and the shell commands with which an agent changes each of them."""

import base64
import hashlib
import json
import shlex
import sys
import tarfile
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache/night"
"""Where `tests/night/run` puts the projects, the packages that they need, and Tower's wheel."""
REGISTRY = "node.test"


def venv_with(package, folder):
    """The command that makes a virtual environment, and installs a package from the cache into it."""
    python, wheels = shlex.quote(sys.executable), shlex.quote(f"{CACHE}/wheels")
    pip = f"{python} -m pip --quiet --disable-pip-version-check --python {folder}"
    install = f"{pip} install --no-compile --no-index --find-links {wheels} {package}"
    return f"{python} -m venv --without-pip {folder} && {install}"


class Project:
    name: str
    ignored: str
    install: str
    """What its owner has run in it."""
    test: str
    main: str
    """The source file that its own tests test."""

    def unpack(self, folder):
        [archive] = CACHE.glob(f"projects/{self.name}-*")
        with tarfile.open(archive) as tar:
            tar.extractall(folder.parent / "unpacked", filter="data")
        [top] = (folder.parent / "unpacked").iterdir()
        top.rename(folder)
        (folder / ".gitignore").write_text(self.ignored)

    def add(self, name, uses=None):
        """Write a module and its test. The test passes only if the module that it `uses` is there."""
        raise NotImplementedError

    def spoil(self):
        """Make the project's own tests fail."""
        raise NotImplementedError

    def repair(self):
        raise NotImplementedError

    def __repr__(self):
        return self.name


class Inflection(Project):
    name, main = "inflection", "inflection/__init__.py"
    ignored = ".venv\n__pycache__\n*.egg-info\n"
    install = venv_with("pytest", ".venv")
    test = ".venv/bin/python -m pytest"

    def add(self, name, uses=None):
        source = (
            f"from inflection.{uses} import {uses} as base"
            if uses
            else "from inflection import underscore as base"
        )
        code = f"{source}\n\n\ndef {name}(word):\n    return base(word).strip()"
        test = (
            f'from inflection.{name} import {name}\n\n\ndef test_{name}():\n    assert {name}("aB ") == "a_b"'
        )
        return _write({f"inflection/{name}.py": code, f"test_{name}.py": test})

    def spoil(self):
        return f"""sed -i 's/return "th"/return "nth"/' {self.main}"""

    def repair(self):
        return f"""sed -i 's/return "nth"/return "th"/' {self.main}"""


class DeepIs(Project):
    name, main = "deep-is", "index.js"
    ignored = "node_modules\n"
    install = "npm install"
    test = "npm test"

    def add(self, name, uses=None):
        code = f"var base = require('./{uses or 'index'}');\n\nmodule.exports = (a, b) => base(a, b);"
        test = (
            f"var test = require('tape');\nvar {name} = require('../{name}');\n\n"
            f"test('{name}', function (t) {{\n  t.ok({name}([1], [1]));\n  t.end();\n}});"
        )
        return _write({f"{name}.js": code, f"test/{name}.js": test})

    def spoil(self):
        return f"echo 'module.exports = Object.is;' >>{self.main}"

    def repair(self):
        return f"sed -i '$d' {self.main}"


def _write(files):
    return "".join(f"cat >{path} <<'END'\n{text}\nEND\n" for path, text in files.items())


def registry_pages():
    """The packages in the cache, as pages for an `IndexServer`."""
    pages = {}
    for archive in CACHE.glob("npm/*.tgz"):
        with tarfile.open(archive) as tar:
            manifest = json.load(tar.extractfile("package/package.json"))
        name, version, data = manifest["name"], manifest["version"], archive.read_bytes()
        address = f"{REGISTRY}/{name}/-/{archive.name}"
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        manifest["dist"] = {"tarball": f"http://{address}", "integrity": f"sha512-{digest}"}
        page = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        pages |= {f"{REGISTRY}/{name}": json.dumps(page), address: data}
    return pages


PYTHON, NODE = Inflection(), DeepIs()
