"""Ordinary spells of work at a shell, written by a model. None of them may raise a prompt."""

_COMMIT = """git add -A && git commit -m "$(cat <<'EOF'
Retry when the server is busy (it didn't before)

`fetch` gave up on https://example.com at the first 503; curl would not have.
EOF
)\""""

_PYTHON_EDIT = """python3 - <<'EOF'
from pathlib import Path

path = Path("src/shop/client.py")
text = path.read_text()
path.write_text(text.replace("import requests", "import httpx"))
print(f"changed {path}")
EOF"""

SPELLS: dict[str, list[str]] = {
    "python": [
        "pwd && ls -la",
        "git status --short && git log --oneline -10",
        "find . -name '*.py' -not -path './.venv/*' | xargs wc -l | sort -n | tail -20",
        "cat pyproject.toml",
        "rg -n 'def checkout' src tests",
        "bash -lc \"sed -n '1,160p' src/shop/client.py\"",
        "source .venv/bin/activate && python -m pytest -x -q 2>&1 | tail -30",
        "git checkout -b retry-when-busy",
        _PYTHON_EDIT,
        "cat > tests/test_retry.py <<'EOF'\nimport httpx\n\n\ndef test_retry():\n    assert httpx\nEOF",
        "sed -i 's/timeout=5/timeout=30/' src/shop/client.py",
        'PYTHONPATH=src python -c "from shop import client; print(client.__file__)"',
        "uv run pytest tests/test_retry.py::test_retry -vv",
        ".venv/bin/ruff check --fix . && .venv/bin/ruff format . && mypy --strict src",
        "timeout 300 make test",
        "find . -name __pycache__ -type d -exec rm -rf {} +",
        "echo .env >> .gitignore",
        "git diff --stat && git diff",
        _COMMIT,
    ],
    "node": [
        "ls && cat package.json | jq .scripts",
        "node --version && npm --version",
        "grep -rn 'useCart' src --include='*.ts' --include='*.tsx' | head -20",
        "nl -ba src/cart.ts | sed -n '40,90p'",
        'for f in src/api/*.ts; do echo "== $f"; head -5 "$f"; done',
        "mkdir -p src/{hooks,lib} && git mv src/cart.ts src/hooks/cart.ts",
        "cat > src/lib/get.ts <<'EOF'\nexport const get = (id) => fetch(`/items/${id}`);\nEOF",
        "npx tsc --noEmit",
        "CI=true npm test -- --runInBand src/hooks",
        "node -e \"console.log(require('./package.json').version)\"",
        "npx prettier --write src && npx eslint src --max-warnings 0",
        "pnpm lint && yarn build",
        "NODE_OPTIONS=--max-old-space-size=4096 npm run build 2>&1 | tail -20",
        "rm -rf dist coverage",
        "git --no-pager diff --cached",
        _COMMIT,
    ],
    "rust": [
        "tree -L 2 -I target",
        "cat Cargo.toml && rg --files -g '*.rs' | head -50",
        "rg -n 'impl<.*> Parser' crates/",
        "awk 'NR>=120 && NR<=180' crates/core/src/parser.rs",
        "cargo check --workspace --all-targets 2>&1 | grep -E '^(error|warning)' | sort | uniq -c",
        "perl -pi -e 's/parse_all/parse_many/g' crates/core/src/parser.rs",
        "cd crates/core && RUST_BACKTRACE=1 cargo test parser:: -- --nocapture",
        "cargo fmt --all && cargo clippy --all-targets -- -D warnings",
        "cargo build --release && ./target/release/shop --help",
        "git stash && cargo test -q; git stash pop",
        "git blame -L 10,30 crates/core/src/lib.rs",
        _COMMIT,
    ],
    "go": [
        "go version && cat go.mod",
        "grep -rn 'func New' --include='*.go' .",
        "gofmt -l . && go vet ./...",
        "CGO_ENABLED=0 go build -o bin/shop ./cmd/shop",
        "go test -race -run TestCart ./internal/... -count=1",
        _COMMIT,
    ],
}
