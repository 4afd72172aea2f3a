"""Recognizes content that only stands for a file or a value: ciphertext, and the pointers of Git LFS."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import orjson

from landscaper.base.errors import BadInput

SopsFormat = Literal["yaml", "json", "dotenv", "ini", "binary"]

DECRYPT = "kustomize.toolkit.fluxcd.io/decrypt"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
SOPS_VALUE = re.compile(rb"ENC\[AES256_GCM,data:[\w+/=]*,iv:[\w+/=]+,tag:[\w+/=]+,type:\w+\]")

_MARK = b"ENC[AES256_GCM,"
# In base64, the mark is spelt in one of three ways, by its offset.
_ENCODED_MARKS = [base64.b64encode(_MARK[offset : offset + 12]) for offset in range(3)]
_METADATA: dict[SopsFormat, re.Pattern[bytes]] = {
    "dotenv": re.compile(rb"^sops_mac=ENC\[", re.MULTILINE),
    "ini": re.compile(rb"^\[sops\]", re.MULTILINE),
    "yaml": re.compile(rb"""^["']?sops["']?:""", re.MULTILINE),
}
_DOCUMENT_START = re.compile(rb"^(?=---(?:\s|$))", re.MULTILINE)
_DISABLED = re.compile(re.escape(DECRYPT.encode()) + rb"""["']?:\s*["']?disabled\b""", re.IGNORECASE)


def sops_format(content: bytes) -> SopsFormat | None:
    """Returns the format in which SOPS has written a file or a document, whatever its name.

    It is None for plain content, and for an object whose annotation says that it is to stay encrypted.
    """
    if _MARK not in content or _DISABLED.search(content):
        return None
    with suppress(ValueError, AttributeError):
        return "json" if isinstance(orjson.loads(content).get("sops"), dict) else None
    return next((name for name, metadata in _METADATA.items() if metadata.search(content)), None)


def documents_of(content: bytes) -> list[bytes]:
    """Splits YAML before each `---`. Any other format stays whole."""
    return _DOCUMENT_START.split(content)


def is_encrypted(name: str, content: bytes) -> bool:
    """A Markdown file may show an example."""
    if _MARK not in content:
        return False
    formats = set(map(sops_format, documents_of(content)))
    return "json" in formats if name.endswith(".md") else any(formats)


def filter_problem(content: bytes) -> str:
    """git stores these in place of a file, and only a filter in the user's checkout turns them into it."""
    if content.startswith(LFS_POINTER) and b"\noid sha256:" in content[:1024]:
        return "is kept in Git LFS, which is not fetched; commit the file itself"
    if content.startswith(b"\0GITCRYPT\0"):
        return "is encrypted with git-crypt, which is not supported; use SOPS"
    return ""


def refuse_filtered(name: str, content: bytes) -> None:
    if problem := filter_problem(content):
        raise BadInput(f'"{name}" {problem}')


def stays_encrypted(obj: dict[str, Any]) -> bool:
    with suppress(AttributeError, KeyError, TypeError):
        return bool(obj["metadata"]["annotations"][DECRYPT].lower() == "disabled")
    return False


def ciphertext_in(value: Any) -> Iterator[tuple[str, bytes]]:
    """Yields the path and the text of each value that SOPS has encrypted, also inside text or base64.

    Objects that are to stay encrypted are passed over. So are the files of inline blueprints, which are
    refused by their names when they are read.
    """
    with suppress(TypeError):
        whole = orjson.dumps(value)
        if not any(mark in whole for mark in (_MARK, *_ENCODED_MARKS)):
            return
    yield from _found(value, "")


def encrypted_values(obj: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Yields those keys of a Secret whose values are files that SOPS has encrypted, with the files."""
    data = obj.get("data") if obj["kind"] == "Secret" and not stays_encrypted(obj) else None
    for key, value in data.items() if isinstance(data, dict) else ():
        with suppress(ValueError, TypeError):
            if is_encrypted(key, content := base64.b64decode(value)):
                yield key, content


def refuse_ciphertext(value: Any, what: str) -> None:
    for path, _ in ciphertext_in(value):
        raise BadInput(
            f"{what} holds a value that SOPS has encrypted, at {path}; put its file into a Source with "
            f'`decryption`, or annotate an object that is to stay encrypted with "{DECRYPT}: disabled"'
        )


def _found(value: Any, path: str) -> Iterator[tuple[str, bytes]]:
    if isinstance(value, dict) and not stays_encrypted(value) and not path.endswith(".inline.filesystem"):
        for key, member in value.items():
            yield from _found(member, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for index, member in enumerate(value):
            yield from _found(member, f"{path}[{index}]")
    elif isinstance(value, str):
        text = value.encode(errors="replace")
        if any(mark in text for mark in _ENCODED_MARKS):
            with suppress(ValueError):
                text += base64.b64decode(text)
        if found := SOPS_VALUE.search(text):
            yield path, found[0]
