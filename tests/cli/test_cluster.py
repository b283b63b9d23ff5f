"""What `tower cluster` does before Dask starts. tests/cluster has the rest."""

import ssl
import sys

import pytest

from tower.cluster import keys

NODE = "cluster node tls://127.0.0.1:1 --keys keys --listen 127.0.0.1 --name a --slots 1"
SCHEDULER = "cluster scheduler --keys keys --listen 127.0.0.1:1"


@pytest.fixture(autouse=True)
def _no_dask(monkeypatch):
    """Whatever is refused wrongly still starts nothing."""
    for module in ("scheduler", "worker"):
        monkeypatch.setitem(sys.modules, f"tower.cluster.on_dask.{module}", None)


def shake_hands(server_keys, client_keys):
    ends, wires = [], (ssl.MemoryBIO(), ssl.MemoryBIO())
    for is_server, folder in ((False, client_keys), (True, server_keys)):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(folder / keys.AUTHORITY)
        context.load_cert_chain(folder / keys.CERTIFICATE, folder / keys.PRIVATE_KEY)
        ends.append(context.wrap_bio(wires[is_server], wires[not is_server], is_server))
    for end in ends:
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    for end in ends:
        end.do_handshake()
    return ends[1].getpeercert()


def test_keys_are_private_and_admit_only_their_own_kind(cli, nowhere):
    ours, theirs = nowhere / "deep/ours", nowhere / "theirs"
    theirs.mkdir(0o755)
    for folder in (ours, theirs):
        assert "can run anything on every node" in cli("cluster", "keys", folder).err
        assert [path for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077] == []
    assert shake_hands(ours, ours)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(ours, theirs)


def test_keys_overwrite_nothing(cli, nowhere):
    cli("cluster", "keys", "keys")
    before = {path: path.read_bytes() for path in (nowhere / "keys").iterdir()}
    assert "holds keys already" in cli("cluster", "keys", "keys", code=2).err
    for taken in (".", "keys/ca.pem"):
        assert "is not an empty folder" in cli("cluster", "keys", taken, code=2).err
    assert {path: path.read_bytes() for path in (nowhere / "keys").iterdir()} == before


@pytest.mark.parametrize("line", [NODE, SCHEDULER])
def test_unfit_keys_are_refused_with_the_fix(cli, nowhere, line):
    def refusal():
        return cli(*line.split(), code=2).err

    assert "make new ones with `tower cluster keys" in refusal()
    for name in ("keys", "other"):
        cli("cluster", "keys", name)
    (key := nowhere / "keys/key.pem").chmod(0o640)
    assert "chmod -R go=" in refusal()
    (nowhere / "other/key.pem").replace(key)
    assert "do not belong together" in refusal()
    key.unlink()
    assert "lacks key.pem" in refusal()


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        (NODE.replace("tls://", "tcp://"), "no mode without it; write tls://127.0.0.1:1"),
        (NODE.replace(":1 ", " "), "write tls://HOST:PORT"),
        (f"{NODE} --listen 127.0.0.1:9000", "with no port"),
        (f"{NODE} --listen 0.0.0.0", "stands for every address"),
        (f"{NODE} --name a/b", "cannot be a name"),
        (f"{NODE} --tag linux,gpu", "cannot be a name"),
        (f"{NODE} --slots 0", "--slots"),
        (f"{SCHEDULER} --listen 127.0.0.1", "is not HOST:PORT"),
        (f"{SCHEDULER} --listen 0.0.0.0:1", "stands for every address"),
    ],
)
def test_a_bad_argument_is_refused_with_the_fix(cli, nowhere, line, fix):
    assert fix in cli(*line.split(), code=2).err


@pytest.mark.parametrize(
    ("line", "package"),
    [(NODE, "distributed"), (SCHEDULER, "distributed"), ("cluster keys k", "cryptography")],
)
def test_a_missing_extra_is_named(cli, nowhere, monkeypatch, line, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert "'.[cluster]'" in cli(*line.split(), code=2).err


def test_a_factory_with_no_cluster_is_told_what_to_add(cli, nowhere):
    (nowhere / "factory.toml").write_text(
        'runners.r.command = ["true"]\nagents.a = { runner = "r", entry = true }'
    )
    assert "add a `[cluster]` table" in cli("cluster", code=2).err
