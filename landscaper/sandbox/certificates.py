"""The keys and certificates of a local control plane."""

from datetime import timedelta
from pathlib import Path

from landscaper.api.meta.base import utc_now
from landscaper.runtime.certificates import PrivateKey, certificate_pem, key_pem, name_of, new_key

_HOLDERS = {"ca": {"apiserver": "", "admin": "system:masters"}, "etcd-ca": {"etcd": ""}}


def ensure_certificates(folder: Path, more_hosts: tuple[str, ...] = ()) -> None:
    """Creates the keys and certificates unless they exist. etcd has a CA of its own, so that no client of the
    API server can bypass the API server.
    """
    if (folder / "service-accounts.key").exists():
        return
    folder.mkdir(exist_ok=True)
    valid = utc_now() - timedelta(days=1), utc_now() + timedelta(days=3650)
    for authority, holders in _HOLDERS.items():
        issuer = name_of(f"landscaper-{authority}"), _stored_key(folder / f"{authority}.key")
        (folder / f"{authority}.crt").write_bytes(certificate_pem(*issuer, valid))
        for holder, group in holders.items():
            subject = name_of(holder, group), _stored_key(folder / f"{holder}.key")
            (folder / f"{holder}.crt").write_bytes(
                certificate_pem(*subject, valid, ("localhost", "127.0.0.1", *more_hosts), issuer)
            )
    _stored_key(folder / "service-accounts.key")


def _stored_key(file: Path) -> PrivateKey:
    key = new_key()
    file.touch(mode=0o600)
    file.write_bytes(key_pem(key))
    return key
