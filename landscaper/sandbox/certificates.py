"""The keys and certificates of a local control plane."""

import ipaddress
from datetime import timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from landscaper.api.base import utc_now

_LIFETIME = timedelta(days=3650)


def ensure_certificates(folder: Path) -> None:
    """etcd has an authority of its own, so that no client of the API server can go around it."""
    if (folder / "service-accounts.key").exists():
        return
    folder.mkdir(exist_ok=True)
    for authority, holders in {
        "ca": {"apiserver": "", "admin": "system:masters"},
        "etcd-ca": {"etcd": ""},
    }.items():
        signer, issuer = _new_key(folder / f"{authority}.key"), _name(f"landscaper-{authority}", "")
        own = _certificate(issuer, issuer, signer).add_extension(
            x509.BasicConstraints(True, 0), critical=True
        )
        _sign(own, signer, folder / f"{authority}.crt")
        for holder, group in holders.items():
            hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
            leaf = _certificate(_name(holder, group), issuer, _new_key(folder / f"{holder}.key"))
            _sign(
                leaf.add_extension(x509.SubjectAlternativeName(hosts), critical=False),
                signer,
                folder / f"{holder}.crt",
            )
    _new_key(folder / "service-accounts.key")


def _new_key(file: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    form = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    file.touch(mode=0o600)
    file.write_bytes(key.private_bytes(*form))
    return key


def _name(common: str, group: str) -> x509.Name:
    parts = {x509.NameOID.COMMON_NAME: common, x509.NameOID.ORGANIZATION_NAME: group}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items() if value])


def _certificate(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    start = utc_now() - timedelta(days=1)
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), start, start + _LIFETIME
    )


def _sign(certificate: x509.CertificateBuilder, signer: ec.EllipticCurvePrivateKey, file: Path) -> None:
    file.write_bytes(certificate.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
