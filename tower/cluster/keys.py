"""The folder of TLS keys that the engine, the scheduler and every node share."""

import os
import shlex
import ssl
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tower.protocol.errors import BadUsage

AUTHORITY = "ca.pem"
CERTIFICATE = "cert.pem"
PRIVATE_KEY = "key.pem"
FILES = (AUTHORITY, CERTIFICATE, PRIVATE_KEY)
VALID_FOR = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)


def create(folder: Path) -> None:
    """Write a new authority, and one certificate for every role. The authority's own key is not kept.

    Raises:
        BadUsage: the folder holds something already.
    """
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        held = "holds keys already" if os.path.lexists(folder / PRIVATE_KEY) else "is not an empty folder"
        raise BadUsage(f"{folder} {held}, and nothing is overwritten; name a new or empty folder")
    # In case the folder is in a repository.
    contents = _generate() | {".gitignore": b"*\n"}
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    written = []
    try:
        for name, content in contents.items():
            with open(folder / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                written.append(folder / name)
                file.write(content)
    except OSError:
        for path in written:
            path.unlink()
        raise


def fault(folder: Path) -> str | None:
    """Say why the keys in a folder cannot be used, with the fix."""
    copy = "copy the folder that `tower cluster keys` made"
    try:
        if not folder.is_dir():
            make = f"tower cluster keys {shlex.quote(str(folder))}"
            return f"there is no folder of keys at {folder}; copy the cluster's there, or make new ones with `{make}`"
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            return f"{folder} lacks {', '.join(missing)}; {copy}"
        if (folder / PRIVATE_KEY).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            return (
                f"other users have access to {folder / PRIVATE_KEY}, and whoever holds it can run anything on "
                f"every node; run `chmod -R go= {shlex.quote(str(folder))}`"
            )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(folder / AUTHORITY)
        context.load_cert_chain(folder / CERTIFICATE, folder / PRIVATE_KEY, password="")
    except ssl.SSLError:
        return f"the keys in {folder} are damaged, or do not belong together; {copy}"
    except OSError as error:
        return f"the keys in {folder} cannot be read ({error.strerror}); give them to the user who runs Tower"
    return None


def _generate() -> dict[str, bytes]:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

    def named(name: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])

    signer, member = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, now = named(f"Tower authority {os.urandom(4).hex()}"), datetime.now(UTC)

    def draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        signs = key is signer
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=signs,
            crl_sign=signs,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + VALID_FOR)
            .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
            )
        )

    roles = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    certificate = draft(named("Tower cluster"), member).add_extension(roles, critical=False)
    pem = serialization.Encoding.PEM
    return {
        AUTHORITY: draft(issuer, signer).sign(signer, hashes.SHA256()).public_bytes(pem),
        CERTIFICATE: certificate.sign(signer, hashes.SHA256()).public_bytes(pem),
        PRIVATE_KEY: member.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ),
    }
