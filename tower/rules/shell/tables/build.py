"""Compilers, test runners, linters and package managers."""

from dataclasses import dataclass

from tower.rules.shell.tables import names

TOOLS = names("""
    pytest py.test tox nox coverage ruff mypy dmypy pyright basedpyright ty pyrefly black isort flake8 pylint
    pycodestyle pydocstyle pyflakes autopep8 autoflake yapf bandit vulture radon codespell lint-imports
    pyupgrade sphinx-build mkdocs pdoc pre-commit alembic django-admin flask uvicorn gunicorn cython maturin
    behave mutmut yamllint sqlfluff invoke tsc vue-tsc jest vitest mocha ava tap nyc c8 eslint prettier biome
    oxlint stylelint markdownlint markdownlint-cli2 webpack rollup vite esbuild tsup swc babel parcel next
    nuxt astro svelte-check ng turbo nx playwright cypress tailwindcss postcss sass typedoc knip madge
    depcheck rimraf react-scripts lint-staged rustc rustfmt rustdoc cargo-clippy cargo-nextest wasm-pack taplo
    gofmt goimports gofumpt golangci-lint staticcheck golint gotestsum gopls mockgen make gmake just task
    cmake ctest ninja meson bazel scons autoreconf pkg-config cc c++ gcc g++ clang clang++ ld as ar strip ldd
    clang-format clang-tidy cppcheck protoc javac java kotlinc mvn gradle sbt dotnet swift swiftc xcodebuild
    zig mix rake rspec rubocop rails phpunit shellcheck shfmt bats hadolint actionlint prisma ctags
""")

# They rewrite the files that they are given, with one of these words if any are listed.
FORMATTERS = {
    **dict.fromkeys(names("black isort rustfmt"), ""),
    **dict.fromkeys(names("gofmt goimports prettier shfmt"), "-w --write"),
    "clang-format": "-i",
    "eslint": "--fix",
    "ruff": "format --fix",
}
FORMATTER_CHECKS = names("--check --check-only --diff --help -h --version")
# Their values are not files to rewrite.
FORMATTER_VALUED = names("""
    -c --config --config-path --settings-path --ignore-path --ignore-pattern --exclude --extend-exclude
    --stdin-filename --line-length --target-version --select --profile --edition
""")

# Words with which a build tool publishes, downloads or runs text from the command line.
LEAVES = {
    **dict.fromkeys(names("make gmake"), "--eval -E"),
    **dict.fromkeys(names("cc c++ gcc g++ clang clang++"), "-wrapper"),
    **dict.fromkeys(names("playwright cypress"), "install install-deps open codegen screenshot pdf"),
    "cmake": "env chdir time",
    "dotnet": "add nuget restore tool",
    "gradle": "publish",
    "just": "-c --command --shell",
    "maturin": "publish upload",
    "mix": "deps.get hex.publish",
    "mkdocs": "gh-deploy",
    "mvn": "deploy dependency:get",
    "pre-commit": "autoupdate try-repo install-hooks",
    "pytest": "--pastebin",
    "rails": "runner",
    "tox": "exec",
    "wasm-pack": "publish",
}
# Commands in which such a word means something else.
STAYS = ("dotnet ef migrations add ", "dotnet sln ", "dotnet add reference ", "dotnet tool run ")

# Their operands name the project's tasks.
TASK_RUNNERS = names("make gmake just task invoke rake gradle mvn sbt nx turbo")


@dataclass(frozen=True)
class Manager:
    """A package manager. A subcommand that is not listed is outbound."""

    local: str = ""
    build: str = ""
    runs: str = ""
    """Those that run the command that follows."""
    fetches: str = ""
    """Those that run a package, and download it if it is missing."""
    valued: str = ""
    scripts: bool = False
    """Whether any subcommand that is not in NODE_REGISTRY is one of the project's scripts."""


_NODE_VALUED = "-C -w -F --prefix --workspace --filter --dir --cwd --loglevel"
_NODE_LOCAL = "ls list ll why explain root prefix bin help"
_NODE_BUILD = "test t tst run run-script start stop restart pack rebuild version pkg"

MANAGERS = {
    "npm": Manager(_NODE_LOCAL, _NODE_BUILD, fetches="exec x", valued=_NODE_VALUED),
    "pnpm": Manager(_NODE_LOCAL, _NODE_BUILD, "exec", valued=_NODE_VALUED.replace("-w ", ""), scripts=True),
    "yarn": Manager(_NODE_LOCAL, _NODE_BUILD, "exec", valued="--cwd", scripts=True),
    "bun": Manager("", _NODE_BUILD, fetches="x", valued="--cwd --filter", scripts=True),
    "deno": Manager("", "test run task fmt lint check bench doc compile"),
    "npm cache": Manager("clean verify ls"),
    "npm config": Manager("get list ls"),
    "pip": Manager("list show freeze check help debug inspect cache hash", "uninstall"),
    "uv": Manager(
        "help version cache",
        "venv build init tree export format",
        "run",
        valued="""
        -p -w --python --project --directory --package --extra --group --only-group --no-group --env-file
        --with --with-editable --with-requirements --cache-dir --color
        """,
    ),
    "uv pip": Manager("list show freeze check tree", "uninstall"),
    "uv python": Manager("list find dir pin"),
    "poetry": Manager("show check version env about list", "build", "run", valued="-C -P --directory"),
    "pdm": Manager("list info", "build", "run"),
    "pipenv": Manager("graph", "", "run"),
    "hatch": Manager("version", "build test fmt", "run"),
    "rye": Manager("list show", "build test fmt lint", "run"),
    "pipx": Manager("list"),
    "cargo": Manager(
        "help version locate-project pkgid new init",
        """
        build b check c test t run r bench clippy fmt doc d fix clean tree metadata nextest expand rustc
        rustdoc llvm-cov tarpaulin miri insta machete udeps remove xtask package
        """,
        valued="-C -Z --color --manifest-path",
    ),
    "rustup": Manager("show which help"),
    "rustup component": Manager("list"),
    "rustup target": Manager("list"),
    "rustup toolchain": Manager("list"),
    "go": Manager(
        "version help env", "build test run vet fmt generate list doc clean fix tool work", valued="-C"
    ),
    "go mod": Manager("init edit", "graph why verify"),
    "bundle": Manager("list show info check", "", "exec"),
    "gem": Manager("list which", "build"),
    "composer": Manager("show validate", "test run run-script dump-autoload"),
}

# They download a package, and run it.
LAUNCHERS = names("npx bunx pnpx uvx") | {
    *("npm exec", "npm x", "pnpm dlx", "yarn dlx", "bun x", "pipx run", "uv tool", "deno run")
}

NODE_REGISTRY = names("""
    add audit ci config create dedupe deploy deprecate dist-tag dlx env fetch global i import info init
    install install-test it link login logout node npm outdated owner patch ping plugin pm prune publish
    remove repl rm search self-update set setup store tag team un uninstall unpublish up update upgrade
    upgrade-interactive v view whoami
""")

# Any other subcommand that is not listed above is a program of its own, `cargo-NAME`.
CARGO_REGISTRY = names("""
    add audit binstall deny fetch generate-lockfile info install login logout outdated owner publish search
    semver-checks update upgrade vendor yank generate release
""")

# Options before a subcommand or a command that take no value. After any other, neither can be told for sure.
SWITCHES = names("""
    -h -m -q -r -s -v -V -w -y --active --all-extras --all-groups --all-packages --dev --exact --frozen --help
    --if-present --isolated --list --locked --module --no --no-cache --no-color --no-dev --no-install
    --no-progress --no-project --no-sync --offline --parallel --quiet --recursive --script --silent --stream
    --verbose --version --workspace-root --workspaces --yes --disable-pip-version-check
    --bun --hot --watch --smol
""")
SOURCES = names("""
    -i -f --index-url --extra-index-url --find-links --index --default-index --registry --proxy --https-proxy
    --git --repository-url --publish-url
""")
# With these, a subcommand that is listed above downloads, or runs a program named on the command line.
LEAVING_OPTIONS = names("""
    --with --with-requirements --outdated --uptodate --latest --script-shell --node-options --shell-mode
    --call --config -exec -toolexec -vettool --exec --toolexec --vettool
""")
