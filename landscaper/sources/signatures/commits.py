"""Verifies the signature of a git commit with the programs that git itself relies on."""

import re
from datetime import UTC, datetime
from pathlib import Path

from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput
from landscaper.runtime.programs import run_program
from landscaper.sources.signatures.armor import blocks_in, openpgp_blocks

_SSH_KEY = re.compile(rb"(?:ssh|ecdsa|sk)-[-.@\w]+ AAAA[\w+/=]+")
# The options of a line in a file of allowed signers, which limit what its key may sign.
_SSH_OPTION = re.compile(
    rb'(?:valid-after|valid-before|namespaces)="[^"]*"|(?<![^\s,])cert-authority(?![^\s,])', re.IGNORECASE
)
_COMMITTED = re.compile(rb"^committer .*> (\d{1,11}) [-+]\d+$", re.MULTILINE)
_PUBLIC_KEYS = "PUBLIC KEY BLOCK"
# The first byte of a packet with a primary key, in OpenPGP's old and new formats.
_KEY_PACKETS = (b"\x98", b"\x99", b"\x9a", b"\xc6")
# A commit can carry a signature for each of git's two hash functions.
_HEADERS = {40: b"gpgsig", 64: b"gpgsig-sha256"}
_UNTRUSTED = "is not signed with a trusted key"
_PROBLEMS = {
    b"REVKEY": "is signed with a key that was revoked",
    b"GOOD": "",
    b"EXPKEY": "is signed with a key that has expired; if it was renewed, put it into the Secret again",
    b"EXP": "has a signature that has expired",
}


async def verify_commit(commit: str, content: bytes, keys: bytes, scratch: Path) -> None:
    """`content` is the commit object, and `keys` is text with public SSH and OpenPGP keys."""
    ssh = _allowed_signers(keys)
    openpgp = [openpgp_blocks(block, _PUBLIC_KEYS) for block in blocks_in(keys, f"PGP {_PUBLIC_KEYS}")]
    if not ssh and not openpgp:
        raise BadInput("the Secret in spec.verify holds no public SSH or OpenPGP key")
    head, separator, message = content.partition(b"\n\n")
    headers = [each.partition(b" ") for each in re.split(rb"\n(?! )", head)]
    signatures = [value for name, _, value in headers if name == _HEADERS[len(commit)]]
    if len(signatures) != 1:
        raise BadInput(f"the commit {commit[:12]} is not signed", code=Reason.VERIFICATION_FAILED)
    unsigned = b"\n".join(b"".join(each) for each in headers if each[0] not in _HEADERS.values())
    (scratch / "signature").write_bytes(signatures[0].replace(b"\n ", b"\n") + b"\n")
    (scratch / "payload").write_bytes(unsigned + separator + message)
    if signatures[0].startswith(b"-----BEGIN SSH SIGNATURE-----"):
        problem = await _ssh_problem(ssh, head, scratch)
    else:
        problem = await _openpgp_problem(openpgp, scratch)
    if problem:
        raise BadInput(f"the commit {commit[:12]} {problem}", code=Reason.VERIFICATION_FAILED)


def _allowed_signers(keys: bytes) -> bytes:
    signers = []
    for line in keys.splitlines():
        options = b",".join(_SSH_OPTION.findall(_SSH_KEY.split(line)[0]))
        found = () if line.lstrip().startswith((b"#", b"@revoked")) else _SSH_KEY.findall(line)
        signers += [b"trusted %b %b\n" % (options, key) for key in found]
    return b"".join(signers)


async def _ssh_problem(signers: bytes, head: bytes, scratch: Path) -> str:
    """As in git, the key must have been valid at the time of the commit."""
    (scratch / "signers").write_bytes(signers)
    command = ["ssh-keygen", "-Y", "verify", "-f", "signers", "-I", "trusted", "-n", "git", "-s", "signature"]
    if committed := _COMMITTED.search(head):
        command.append(f"-Overify-time={datetime.fromtimestamp(int(committed[1]), UTC):%Y%m%d%H%M%S}")
    ran = await run_program(
        command, scratch, environment={"TZ": "UTC"}, cpu_seconds=10, input_file=scratch / "payload"
    )
    return _UNTRUSTED if ran.status else ""


async def _openpgp_problem(blocks: list[bytes], scratch: Path) -> str:
    """gpgv succeeds for a key that has expired or was revoked. git reads its status lines, and so do we."""
    if not all(block.startswith(_KEY_PACKETS) for block in blocks):
        return "cannot be verified with a revocation certificate; import that, and export the key again"
    results: set[bytes] = set()
    # gpgv heeds only the first copy of a key, and the Secret may also hold a renewed or a revoked one.
    for block in blocks:
        (scratch / "keyring.gpg").write_bytes(block)
        command = ["gpgv", "--status-fd=1", "--keyring", "./keyring.gpg", "signature", "payload"]
        ran = await run_program(command, scratch, cpu_seconds=10)
        found = re.findall(rb"^\[GNUPG:\] (GOOD|BAD|ERR|EXP|EXPKEY|REVKEY)SIG ", ran.output, re.MULTILINE)
        if len(found) == 1 and not (ran.status and found == [b"GOOD"]):
            results.update(found)
    return next((problem for result, problem in _PROBLEMS.items() if result in results), _UNTRUSTED)
