"""Verifies the signature of a git commit with the programs that git itself relies on."""

import re
from pathlib import Path

from landscaper.api.meta.causes import Reason
from landscaper.formats.errors import BadInput
from landscaper.runtime.programs import run_program
from landscaper.sources.signatures.armor import openpgp_blocks

_SSH_KEY = re.compile(rb"(?:ssh|ecdsa|sk)-[-.@\w]+ AAAA[\w+/=]+")
# A commit can carry a signature for each of git's two hash functions.
_HEADERS = {40: b"gpgsig", 64: b"gpgsig-sha256"}


async def verify_commit(commit: str, content: bytes, keys: bytes, scratch: Path) -> None:
    """`content` is the commit object, and `keys` is text with public SSH and OpenPGP keys."""
    ssh, openpgp = _SSH_KEY.findall(keys), openpgp_blocks(keys, "PUBLIC KEY BLOCK")
    if not ssh and not openpgp:
        raise BadInput("the Secret in spec.verify holds no public SSH or OpenPGP key")
    head, separator, message = content.partition(b"\n\n")
    headers = [each.partition(b" ") for each in re.split(rb"\n(?! )", head)]
    signatures = [value for name, _, value in headers if name == _HEADERS[len(commit)]]
    if len(signatures) != 1:
        raise BadInput(f"the commit {commit[:12]} is not signed", code=Reason.VERIFICATION_FAILED)
    unsigned = b"\n".join(b"".join(each) for each in headers if each[0] not in _HEADERS.values())
    (scratch / "signature").write_bytes(signatures[0].replace(b"\n ", b"\n") + b"\n")
    (payload := scratch / "payload").write_bytes(unsigned + separator + message)
    if signatures[0].startswith(b"-----BEGIN SSH SIGNATURE-----"):
        (scratch / "signers").write_bytes(b"".join(b"trusted " + key + b"\n" for key in ssh))
        command = [
            "ssh-keygen",
            "-Y",
            "verify",
            "-f",
            "signers",
            "-I",
            "trusted",
            "-n",
            "git",
            "-s",
            "signature",
        ]
    else:
        (scratch / "keyring.gpg").write_bytes(openpgp)
        command = ["gpgv", "--keyring", "./keyring.gpg", "signature", "payload"]
    if (await run_program(command, scratch, cpu_seconds=10, input_file=payload)).status:
        raise BadInput(
            f"the commit {commit[:12]} is not signed with a trusted key", code=Reason.VERIFICATION_FAILED
        )
