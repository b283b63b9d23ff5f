"""Recognises build output by its name. Being ignored by git is not enough, since `.env` is ignored too."""

import re
from fnmatch import translate

from tower.rules.shell.tables import names

_ALWAYS = names("""
    build dist target node_modules __pycache__ .venv venv .tox .nox .eggs htmlcov coverage .coverage .coverage.*
    coverage.* lcov.info .nyc_output .*cache .hypothesis .next .nuxt .svelte-kit .turbo .vite .gradle .build
    _build _site .dart_tool zig-out cmake-build-* CMakeFiles CMakeCache.txt .DS_Store a.out
    *.egg-info *.pyc *.pyo *.o *.class *.tsbuildinfo *.gcda *.gcno
""")
_IF_IGNORED = names("""
    bin obj out output lib libs pkg public site gen generated vendor deps tmp temp .tmp log logs cache reports
    test-results *-report build[-_.]* dist[-_.]* *[-_]build *[-_]dist bazel-* .output .astro .docusaurus Pods
    *.a *.so *.so.* *.dylib *.dll *.exe *.d *.lo *.la *.obj *.jar *.war *.wasm *.whl *.tgz *.map *.min.* *.log
    *.tmp *.out *.test *.prof *.lock *-lock.* *.pb.* *_pb2.py *.generated.* *.aux *.mo *.js *.d.ts
""")
_PLAIN = re.compile("|".join(map(translate, _ALWAYS)))
_IGNORED = re.compile("|".join(map(translate, _ALWAYS | _IF_IGNORED)))
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
"""A folder that holds one of these is build output, whatever its name."""


def is_output(name: str, *, ignored: bool) -> bool:
    """For a file or folder that git does not track."""
    return bool((_IGNORED if ignored else _PLAIN).match(name))
