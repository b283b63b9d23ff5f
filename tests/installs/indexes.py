"""Package indexes for four languages, each with the packages `alpha` and `beta`, and its files on a second host.

The server is on loopback, and answers as an HTTP proxy for hosts under `.test`. It passes nothing on.
"""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from tests.support.serving import Handler, LoopbackServer

NAMES = ("alpha", "beta")
_RUNS_UNITTEST = "import unittest\nunittest.main(None, argv=['pytest', 'discover', 'tests'])\n"


def _zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def _tar(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def _python(name, files):
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    wheel = _zip(files | {f"{name}-1.0.dist-info/{file}": text for file, text in about.items()})
    file = f"{name}-1.0-py3-none-any.whl"
    link = f'<a href="http://files.python.test/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
    return {f"python.test/simple/{name}/": f"<!DOCTYPE html>{link}", f"files.python.test/{file}": wheel}


def _node(name):
    manifest = {"name": name, "version": "1.0.0"}
    tar = _tar({"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 1"})
    file = f"files.node.test/{name}/-/{name}-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tar).digest()).decode()
    version = manifest | {"dist": {"tarball": f"http://{file}", "integrity": f"sha512-{digest}"}}
    page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {f"node.test/{name}": json.dumps(page), file: tar}


def _rust(name):
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
    crate = _tar({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": "pub const ONE: u8 = 1;"})
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "rust.test/config.json": json.dumps({"dl": "http://files.rust.test"}),
        f"rust.test/{name[:2]}/{name[2:4]}/{name}": json.dumps(
            entry | {"cksum": hashlib.sha256(crate).hexdigest()}
        ),
        f"files.rust.test/{name}/1.0.0/download": crate,
    }


def _go(name):
    module = f"shop.test/{name}"
    files = {"go.mod": f"module {module}\n", "one.go": f"package {name}\nconst One = 1\n"}
    return {
        f"go.test/{module}/@v/list": "v1.0.0\n",
        f"go.test/{module}/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        f"go.test/{module}/@v/v1.0.0.mod": files["go.mod"],
        f"files.go.test/{module}/@v/v1.0.0.zip": _zip(
            {f"{module}@v1.0.0/{file}": text for file, text in files.items()}
        ),
    }


class IndexServer(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.pages = _python("pytest", {"pytest/__init__.py": "", "pytest/__main__.py": _RUNS_UNITTEST})
        for name in NAMES:
            self.pages |= _python(name, {f"{name}.py": "ONE = 1"}) | _node(name) | _rust(name) | _go(name)
        self.redirects = {}
        self.asked = []
        self.downloads = []
        self.tunnels = []
        """The hosts that a client wanted to reach by TLS. All are refused."""


class _Handler(Handler):
    protocol_version = "HTTP/1.1"
    tunnel = ""

    def do_GET(self):
        address, pages = (self.tunnel + self.path).removeprefix("http://"), self.server.pages
        self.server.asked.append(address)
        if address in self.server.redirects:
            return self.reply(302, headers={"Location": self.server.redirects[address]})
        if f"files.{address}" in pages:
            return self.reply(302, headers={"Location": f"http://files.{address}"})
        if address not in pages:
            return self.reply(404)
        if isinstance(page := pages[address], str):
            kind = "text/html" if page.startswith("<") else "application/json"
            return self.reply(200, page.encode(), {"Content-Type": kind})
        if self.command == "GET":
            self.server.downloads.append(address)
        return self.reply(200, page, {"Cache-Control": "max-age=31536000, immutable"})

    do_HEAD = do_GET

    def do_POST(self):
        self.close_connection = True
        self.reply(404)

    def do_CONNECT(self):
        host, _, port = self.path.rpartition(":")
        if port == "80":
            self.tunnel, self.close_connection = host, False
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            self.server.tunnels.append(host)
            self.reply(403)
