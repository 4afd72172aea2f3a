"""Reads the text forms in which people keep keys."""

import base64
import re

from landscaper.base.errors import BadInput


def blocks_in(text: bytes, label: str) -> list[bytes]:
    """Returns each block of PEM or OpenPGP armor with this label, whole."""
    begin, end = (f"-----{word} {label}-----".encode() for word in ("BEGIN", "END"))
    return [begin + each.partition(end)[0] + end for each in text.split(begin)[1:] if end in each]


def openpgp_blocks(text: bytes, label: str) -> bytes:
    """Returns the packets of all armored blocks with this label, one after the other, as in a keyring."""
    lines = (
        [line for line in map(bytes.strip, block.splitlines()) if re.fullmatch(rb"[\w+/]+=*|={1,2}", line)]
        for block in blocks_in(text, f"PGP {label}")
    )
    try:
        return b"".join(base64.b64decode(b"".join(each)) for each in lines)
    except ValueError:
        raise BadInput("an OpenPGP key in the Secret is damaged") from None
