"""Rules for the source as a whole."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def class_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.ClassDef(name=name):
                yield name
            case ast.Call(func=ast.Name(id="TypedDict" | "NamedTuple"), args=[ast.Constant(value=name), *_]):
                yield name


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in (*ROOT.glob("tower/**/*.py"), *ROOT.glob("widgets/**/*.py")):
        for name in class_names(path):
            files[name].append(str(path.relative_to(ROOT)))
    assert "RefusalRow" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
