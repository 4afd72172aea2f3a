"""Verifies that cosign has signed an OCI artifact with a trusted key. No transparency log is asked."""

import base64
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput
from landscaper.sources.errors import Missing
from landscaper.sources.oci.registry import Repository
from landscaper.sources.signatures.armor import blocks_in

_SIGNATURES_TRIED = 50
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


async def verify_artifact(repository: Repository, digest: str, keys: bytes) -> None:
    try:
        trusted = [serialization.load_pem_public_key(each) for each in blocks_in(keys, "PUBLIC KEY")]
    except (UnsupportedAlgorithm, ValueError):
        raise BadInput("a public key in the Secret of spec.verify is damaged") from None
    if not trusted:
        raise BadInput("the Secret in spec.verify holds no public key in PEM, such as cosign.pub")
    is_signed = False
    for form in (_bundles, _simple_signatures):
        with suppress(Missing):
            async for message, signature in form(repository, digest):
                is_signed = True
                if any(_verifies(key, message, signature) for key in trusted):
                    return
    problem = "is not signed with a trusted key" if is_signed else "is not signed"
    raise BadInput(f"the artifact {digest[:19]} {problem}", code=Reason.VERIFICATION_FAILED)


async def _bundles(repository: Repository, digest: str) -> AsyncIterator[tuple[bytes, bytes]]:
    """Yields the signed bytes and the signature of each Sigstore bundle about the digest, as of cosign 3."""
    for referrer in (await repository.referrers(digest))[:_SIGNATURES_TRIED]:
        with suppress(*_MALFORMED):
            (layer,) = orjson.loads(await repository.manifest(referrer))["layers"]
            if not layer["mediaType"].startswith("application/vnd.dev.sigstore.bundle"):
                continue
            envelope = orjson.loads(await repository.blob(layer["digest"]))["dsseEnvelope"]
            kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
            statement = orjson.loads(payload)
            subjects = [f"sha256:{each['digest']['sha256']}" for each in statement["subject"]]
            # An attestation, such as the report of a scanner, does not vouch for the artifact.
            if digest in subjects and statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1":
                message = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
                yield message, base64.b64decode(envelope["signatures"][0]["sig"])


async def _simple_signatures(repository: Repository, digest: str) -> AsyncIterator[tuple[bytes, bytes]]:
    """Does the same for the signatures that older versions store under a tag."""
    manifest, layers = await repository.manifest(f"{digest.replace(':', '-')}.sig"), []
    with suppress(*_MALFORMED):
        layers = list(orjson.loads(manifest)["layers"])
    for layer in layers[-_SIGNATURES_TRIED:]:
        with suppress(*_MALFORMED):
            payload = await repository.blob(layer["digest"])
            if orjson.loads(payload)["critical"]["image"]["docker-manifest-digest"] == digest:
                yield payload, base64.b64decode(layer["annotations"]["dev.cosignproject.cosign/signature"])


def _verifies(key: Any, message: bytes, signature: bytes) -> bool:
    try:
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
        elif isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
        elif isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, message)
        else:
            return False
    except InvalidSignature:
        return False
    return True
