"""Decrypts files with the program `sops`, which gets a Source's age and OpenPGP keys and no others."""

import asyncio
import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from landscaper.api import names
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, shortened
from landscaper.formats.masking import secret_strings
from landscaper.runtime.programs import run_program
from landscaper.sources.signatures.armor import openpgp_blocks

_MAC = re.compile(rb'(?:^[ \t]*|[{,][ \t]*)"?(?:sops_)?mac"?[ \t]*[:=][ \t]*"?ENC\[AES256_GCM,', re.MULTILINE)
_AGE_KEY = re.compile(rb"AGE-SECRET-KEY-[-A-Z0-9]+")
_STRUCTURED = (".yaml", ".yml", ".json")
_PUBLIC_KINDS = ("Installation", "Fleet", "Module", "DataObject")
_SECONDS = 60
# A file can also name a cloud's key service. The clients of those must not find the node's own identity.
_NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "GCE_METADATA_HOST": "127.0.0.1:0", "PATH": ""}


def is_encrypted(name: str, content: bytes) -> bool:
    return b"ENC[AES256_GCM," in content and not name.endswith(".md") and bool(_MAC.search(content))


def store_keys(keys: Mapping[str, bytes], home: Path) -> None:
    everything = b"\n".join(keys.values())
    age, openpgp = _AGE_KEY.findall(everything), openpgp_blocks(everything, "PRIVATE KEY BLOCK")
    if not age and not openpgp:
        raise BadInput("the Secret for decryption holds neither an age key nor a private OpenPGP key")
    (home / "age").write_bytes(b"\n".join(age))
    # sops reads a keyring of this old form by itself, without gpg.
    (home / "secring.gpg").write_bytes(openpgp)


async def decrypt(file: Path, name: str, home: Path) -> list[str]:
    """Replaces the file with its plain text, and returns the values that were encrypted."""
    environment = _NO_CLOUD | {"SOPS_AGE_KEY_FILE": str(home / "age"), "GNUPGHOME": str(home)}
    command: list[str | Path] = ["sops", "--config=/dev/null", "decrypt", "--decryption-order=age,pgp", file]
    try:
        async with asyncio.timeout(_SECONDS):
            ran = await run_program(command, home, environment=environment)
    except TimeoutError:
        raise BadInput(f"sops did not decrypt {name} within {_SECONDS} seconds") from None
    if ran.status:
        said = " ".join(ran.errors.replace(str(home), "").replace("|", "").split())
        raise BadInput(f"sops cannot decrypt {name} with the Source's keys: {shortened(said, 400)}")
    return await asyncio.to_thread(_replace, file, name, ran.output)


def _replace(file: Path, name: str, plain: bytes) -> list[str]:
    before, after = (each.decode(errors="replace") for each in (file.read_bytes(), plain))
    file.write_bytes(plain)
    if file.suffix not in _STRUCTURED:
        values = (line.partition("=")[2].strip() or line for line in after.splitlines())
        return [each for each in secret_strings(list(values)) if each not in before]
    old, new = ([each.value for each in yaml.documents(text)] for text in (before, after))
    for obj in (each for each in new if isinstance(each, dict)):
        if obj.get("apiVersion") == names.API_VERSION and obj.get("kind") in _PUBLIC_KINDS:
            raise BadInput(
                f"{name}: a {obj['kind']} is no place for secrets; encrypt a Secret, and import that"
            )
    types = [[each.get("apiVersion"), each.get("kind")] for each in new if isinstance(each, dict)]
    hidden = set(secret_strings(new)) - set(secret_strings([old, types]))
    return sorted(hidden.union(_decoded_forms(hidden)))


def _decoded_forms(values: set[str]) -> Iterator[str]:
    """A Secret's `data` is in base64, but programs print what it stands for."""
    for value in values:
        with suppress(ValueError):
            yield base64.b64decode(value, validate=True).decode()
