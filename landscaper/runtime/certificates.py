"""Makes keys and certificates for the webhook and the local control plane."""

import ipaddress
from collections.abc import Iterable
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PrivateKey = ec.EllipticCurvePrivateKey


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def name_of(common: str, group: str = "") -> x509.Name:
    parts = {x509.NameOID.COMMON_NAME: common, x509.NameOID.ORGANIZATION_NAME: group}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items() if value])


def certificate_pem(
    subject: x509.Name,
    key: PrivateKey,
    valid: tuple[datetime, datetime],
    hosts: Iterable[str] = (),
    issuer: tuple[x509.Name, PrivateKey] | None = None,
) -> bytes:
    """Returns a new certificate.

    Without `hosts` it is a CA certificate, and without `issuer` it is self-signed.
    """
    signer_name, signer = issuer or (subject, key)
    builder = x509.CertificateBuilder(
        signer_name, subject, key.public_key(), x509.random_serial_number(), *valid
    )
    if alternatives := list(map(_alternative_name, hosts)):
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
    else:
        builder = builder.add_extension(x509.BasicConstraints(True, 0), critical=True)
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def hosts_of(certificate: x509.Certificate) -> list[str]:
    return [
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    ]


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
