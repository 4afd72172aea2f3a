"""Deals with the ciphertext that is left in built objects, after their files have been decrypted."""

import asyncio
import base64
from collections.abc import Iterator, Mapping
from pathlib import Path

from landscaper.api.meta.base import Json
from landscaper.formats.encrypted import (
    DECRYPT,
    ciphertext_in,
    encrypted_values,
    refuse_ciphertext,
    stays_encrypted,
)
from landscaper.formats.errors import BadInput, listed_briefly
from landscaper.formats.masking import secret_strings
from landscaper.sdk.checkouts import Checkout, Use


async def without_ciphertext(objects: list[Json], source: Checkout, files: Mapping[Path, Use]) -> list[Json]:
    """As in Flux, a value of a Secret that is a whole encrypted file is decrypted. Any other is refused."""
    decryption = source._decryption
    for obj, ciphertext in await asyncio.to_thread(lambda: list(_with_ciphertext(objects))):
        file = await asyncio.to_thread(_file_with, ciphertext, obj, files)
        what = f'{file}the {obj["kind"]} "{obj["metadata"]["name"]}"'
        for key, content in list(encrypted_values(obj)):
            plain = await source._plain(content, Use(f'{what}, at the key "{key}",', key))
            obj["data"][key] = base64.b64encode(plain).decode()
        if decryption:
            decryption.check(obj, what)
        else:
            refuse_ciphertext(obj, what)
    for obj in filter(stays_encrypted, objects):
        body = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind", "metadata")}
        is_plain = not any(ciphertext_in(body))
        if decryption and is_plain and decryption.values.intersection(secret_strings(body)):
            raise BadInput(
                f'the {obj["kind"]} "{obj["metadata"]["name"]}" gets the annotation {DECRYPT} only after '
                f"decryption; write it, unencrypted, into its file among {listed_briefly(decryption.opened)}"
            )
    return objects


def _with_ciphertext(objects: list[Json]) -> Iterator[tuple[Json, bytes]]:
    for obj in objects:
        if found := next(ciphertext_in(obj), None):
            yield obj, found[1]


def _file_with(ciphertext: bytes, obj: Json, files: Mapping[Path, Use]) -> str:
    encoded = [obj["data"][key].strip()[-60:].encode() for key, _ in encrypted_values(obj)]
    for file, use in files.items():
        content = file.read_bytes()
        if any(text in content for text in (ciphertext, *encoded)):
            return f"{use.name}: "
    return ""
