"""For each package manager, a project that uses `alpha`, and the work of making it use `beta` too."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    tool: str
    index: str
    settings: dict
    """Files in the user's home, which choose the index."""
    files: dict
    lock: str
    """What its owner has run in it."""
    work: str
    test: str


_PYTHON_TESTS = {
    "tests/test_shop.py": "import alpha\nfrom unittest import *\n"
    "class Shop(TestCase):\n  def test(self): assert alpha.ONE\n",
    ".gitignore": ".venv\n__pycache__\n",
}
_PYPROJECT = """
[project]
name = "shop"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["alpha", "pytest"]
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
"""
_NPMRC = {".npmrc": "registry=http://node.test/\n//other.test/:_authToken=hunter2\nupdate-notifier=false\n"}
_NODE = {
    "package.json": """{"name": "shop", "version": "1.0.0", "scripts": {"test": "node test.js"},
        "dependencies": {"alpha": "1.0.0"}}""",
    "test.js": "require('alpha')\n",
    ".gitignore": "node_modules\n",
}
_USE_IN_NODE = """echo "require('beta')" >>test.js"""
_GO_TEST = (
    'package shop\nimport ("testing"; "shop.test/{0}")\nfunc Test_{0}(t *testing.T) {{ _ = {0}.One }}\n'
)

PROJECTS = (
    Project(
        "pip",
        "python.test",
        {
            ".config/pip/pip.conf": "[global]\nindex-url = http://python.test/simple\n"
            "trusted-host = python.test files.python.test\ncache-dir = ~/pips-own\n"
        },
        {**_PYTHON_TESTS, "requirements.txt": "alpha\n"},
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt pytest",
        "echo beta >>requirements.txt && .venv/bin/pip install beta && echo import beta >>tests/test_shop.py",
        ".venv/bin/python -m pytest",
    ),
    Project(
        "uv",
        "python.test",
        {".config/uv/uv.toml": '[[index]]\nurl = "http://python.test/simple"\ndefault = true\n'},
        {**_PYTHON_TESTS, "pyproject.toml": _PYPROJECT, "src/shop/__init__.py": ""},
        "uv sync",
        "uv add beta && echo import beta >>tests/test_shop.py && uv build",
        ".venv/bin/python -m pytest",
    ),
    Project(
        "npm", "node.test", _NPMRC, _NODE, "npm install", f"npm install beta && {_USE_IN_NODE}", "npm test"
    ),
    Project(
        "pnpm", "node.test", _NPMRC, _NODE, "pnpm install", f"pnpm add beta && {_USE_IN_NODE}", "pnpm test"
    ),
    Project(
        "cargo",
        "rust.test",
        {
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "mirror"\n'
            '[source.mirror]\nregistry = "sparse+http://rust.test/"\n'
        },
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n'
            '[lib]\ndoctest = false\n[dependencies]\nalpha = "1"\n',
            "src/lib.rs": "#[test] fn uses_alpha() { assert_eq!(alpha::ONE, 1) }\n",
            ".gitignore": "target\n",
        },
        "cargo generate-lockfile",
        "cargo add beta@1 && echo 'pub use beta::ONE;' >>src/lib.rs && cargo build",
        "cargo test",
    ),
    Project(
        "go",
        "go.test",
        {".config/go/env": "GOPROXY=http://go.test\nGOSUMDB=off\n"},
        {"go.mod": "module shop\ngo 1.19\n", "alpha_test.go": _GO_TEST.format("alpha")},
        "go mod tidy",
        f"go get shop.test/beta@v1.0.0 && echo '{_GO_TEST.format('beta')}' >beta_test.go && go build ./...",
        "go test ./...",
    ),
)
