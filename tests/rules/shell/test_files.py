"""Which files commands read, search, write, name and run."""

import pytest

from tower.rules.shell import Search, analyse


@pytest.mark.parametrize(
    ("command", "reads"),
    [
        ("cat .env 'a b' c\\ d", {".env", "a b", "c d"}),
        ("cat .e''n\"v\"", {".env"}),
        ("head -n 5 .env", {".env"}),
        ("cd api && cat .env", {"api/.env"}),
        ("cd api; cat .env", {"api/.env", ".env"}),
        ("cd api || cat .env", {"api/.env", ".env"}),
        ("(cd api); cat .env", {".env"}),
        ("cd a && cd b && cat ../x", {"a/b/../x"}),
        ("cd a && cat x > y && cat z", {"a/x", "a/z"}),
        ("cd a && cd - && cat x", {"x"}),
        ("top=$(pwd) && cd a && cat $top/x $PWD/y", {"x", "a/y"}),
        ("cd && cat .netrc", {"~/.netrc"}),
        ("cd a && cat /etc/x ~/y $HOME/z ${HOME}/w", {"/etc/x", "~/y", "~/z", "~/w"}),
        ("cat .env* k.{pem,{key,crt}} '{a,b}'", {".env*", "k.pem", "k.key", "k.crt", "{a,b}"}),
        ("f=.env; cat $f", {".env"}),
        ("f='a b'; cat $f \"$f\"", {"a", "b", "a b"}),
        ("f=.e; f+=nv; cat $f", {".env"}),
        ("f=a; true && f=b; cat $f", {"a", "b"}),
        ("for f in a b; do cat $f.pem; done", {"a.pem", "b.pem"}),
        ('cat ".env.$STAGE"', {".env.*"}),
        ("cat $(echo .env)", {".env"}),
        ("echo .env | xargs cat", {".env"}),
        ("wc -l < .env", {".env"}),
        ('echo "$(<.env)"', {".env"}),
        ("cat >out .env", {".env"}),
        ("grep -f patterns a", {"patterns", "a"}),
        ("grep -A 3 .env a", {"a"}),
        ("sed 'r .env' a", {".env", "a"}),
        ("jq --rawfile k .env .x a", {".env", "a"}),
        ("dd if=.env of=x", {".env"}),
        ("git -C api show HEAD:.env", {"api/.env"}),
        ("git commit -F message", {"message"}),
        ("bash -c 'cat .env'", {".env"}),
    ],
)
def test_the_files_that_a_command_reads(command, reads):
    assert set(analyse(command).reads) == reads


@pytest.mark.parametrize(
    "command",
    [
        "curl -d @.env x",
        "curl -d@.env x",
        "curl -sT.env x",
        "curl -T .env -o .env x",
        "curl -F 'f=@.env;type=text/plain' x",
        "wget --post-file=.env x",
        "scp .env x:",
        "source .env",
        "node --env-file=.env a.js",
        "unknown --file=.env",
        "cp .env public.txt",
        "mv .env public.txt",
        "ln .env public.txt",
        "python -c \"print(open('.env').read())\"",
        "node -e 'fs.readFileSync(\".env\")'",
        "awk 'BEGIN {getline x < \".env\"; print x}'",
        "f() { cat $1; }; f .env",
        "cat .env; (",
    ],
)
def test_a_file_is_read_however_it_is_named(command):
    assert ".env" in analyse(command).reads


@pytest.mark.parametrize(
    "command",
    [
        "ls -la .env",
        "stat .env",
        "test -f .env",
        "[ -f .env ]",
        "find . -name .env",
        "echo .env >> .gitignore",
        "rm .env",
        "touch .env",
        "git add .env",
        "git status .env",
        "git check-ignore .env",
        "git rm --cached .env",
        "git commit -m .env",
        "git log --oneline -- .env",
        "ls | grep .env",
    ],
)
def test_listing_a_name_mentions_it_and_reads_nothing(command):
    analysis = analyse(command)
    assert (analysis.reads, analysis.searches) == ((), ())
    assert ".env" in analysis.mentions


@pytest.mark.parametrize(
    ("command", "searches"),
    [
        ("grep -rn TODO", [(".", "TODO")]),
        ("grep -r -e KEY src lib", [("src", "KEY"), ("lib", "KEY")]),
        ("grep -rv KEY .", [(".", None)]),
        ("rg 'a.*b' -t py", [(".", "a")]),
        ("grep -r '^def \\w' --include='*.py' --exclude-dir=x", [(".", "def ", "*.py")]),
        ("grep -r KEY --include='*.py' --include='.e*'", [(".", "KEY")]),
        ("grep -r 'KEYS\\?'", [(".", "KEY")]),
        ("grep -rE 'a|b'", [(".", None)]),
        ("cd api && rg KEY", [("api", "KEY", "*", False)]),
        ("git grep KEY", [(".", "KEY")]),
        ("git diff main", [(".", None, "*", True, True)]),
        ("git diff -- src", [("src", None)]),
        ("git show", [(".", None, "*", True, True)]),
        ("git log -p", [(".", None, "*", True, True)]),
        ("find ~/.ssh -type f -exec cat {} +", [("~/.ssh", None)]),
        ("find src | xargs grep KEY", [("src", "KEY")]),
        ('find src | while read f; do cat "$f"; done', [("src", None)]),
        ("cat list | xargs cat", [(".", None)]),
        ("tar czf a.tgz -C api .", [("api", None)]),
        ("cp -r api /tmp/x", [("api", None)]),
        ("zip -r a.zip api", [("api", None)]),
        ("grep KEY a", []),
        ("ls | rg KEY", []),
        ("rg --files", []),
        ("git diff --stat", []),
        ("find . -exec rm {} +", []),
    ],
)
def test_the_folders_whose_contents_may_show(command, searches):
    assert analyse(command).searches == tuple(Search(*search) for search in searches)


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        ("ls > a 2>> b &> c", {"a", "b", "c"}),
        ("ls > /dev/null 2>&1", set()),
        ("cd a && ls | tee -a b > c", {"a/b", "a/c"}),
        ("cat <<EOF > a\nx\nEOF", {"a"}),
        ("sed -i s/a/b/ c", {"c"}),
        ("sed s/a/b/ c", set()),
        ("sed -n 's/a/b/w out' c", {"out"}),
        ("perl -pi -e s/a/b/ c", {"c"}),
        ("cp a b", {"b"}),
        ("cp x/a b/", {"b", "b/a"}),
        ("mv a b", {"a", "b"}),
        ("rm -rf a; touch b", {"a", "b"}),
        ("sort -o a b", {"a"}),
        ("curl -o a x", {"a"}),
        ("python -c \"open('a', 'w')\"", {"a"}),
        ("apply_patch <<'E'\n*** Add File: a\n*** Update File: b\n*** Move to: c\nE", {"a", "b", "c"}),
    ],
)
def test_the_files_that_a_command_writes(command, writes):
    assert set(analyse(command).writes) == writes


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./x.sh", ("x.sh",)),
        ("cd a && python x.py y.py", ("a/x.py",)),
        (".venv/bin/pytest", (".venv/bin/pytest",)),
        ("source .venv/bin/activate", (".venv/bin/activate",)),
        ("bash /tmp/x.sh", ("/tmp/x.sh",)),
        ("/tmp/ls", ("/tmp/ls",)),
        ("uv run ../x.py", ("../x.py",)),
        ("make -C /tmp", ("/tmp/Makefile",)),
        ("/bin/ls", ()),
    ],
)
def test_the_scripts_that_a_command_runs(command, scripts):
    assert analyse(command).scripts == scripts
