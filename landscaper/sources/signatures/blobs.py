"""Checks the content of a resource against the digest that its component's signature covers."""

import hashlib

import orjson

from landscaper.api.files.components import NO_DIGEST, OCI_DIGEST, Digest
from landscaper.base.errors import BadInput
from landscaper.formats.archives import unpack

_BLOB_DIGEST = "genericBlobDigest/v1"
_HASHES = {"SHA-256": "sha256", "sha256": "sha256", "SHA-512": "sha512", "sha512": "sha512"}
_MISMATCH = "its content does not match the digest that was signed"


def hash_of(content: bytes, digest: Digest) -> str:
    if digest.hash_algorithm not in _HASHES:
        raise BadInput(f'the hash algorithm "{digest.hash_algorithm}" is not supported')
    return hashlib.new(_HASHES[digest.hash_algorithm], content).hexdigest()


def checked(content: bytes, signed: Digest | None) -> bytes:
    """Returns what the digest covers: the content itself or, of an OCI artifact in an archive, its layer."""
    if not signed:
        return content
    if signed.value == NO_DIGEST:
        raise BadInput("it was excluded from its component's signature")
    if signed.normalisation_algorithm == OCI_DIGEST:
        return _layer_in(content, signed)
    if signed.normalisation_algorithm != _BLOB_DIGEST:
        raise BadInput(f'its digest of the kind "{signed.normalisation_algorithm}" cannot be checked')
    if hash_of(content, signed) != signed.value:
        raise BadInput(_MISMATCH)
    return content


def _layer_in(archive: bytes, signed: Digest) -> bytes:
    blobs = {f"sha256:{hashlib.sha256(each).hexdigest()}": each for each in unpack(archive).files.values()}
    try:
        layers = orjson.loads(blobs[signed.manifest])["layers"]
        return blobs[next(each["digest"] for each in layers if "tar" in each["mediaType"])]
    except (KeyError, StopIteration, TypeError, ValueError):
        raise BadInput(_MISMATCH) from None
