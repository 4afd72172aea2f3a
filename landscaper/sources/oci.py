"""Reads from and writes to an OCI registry. All content is checked against its digest."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode, urljoin, urlsplit

import orjson

from landscaper.formats.archives import SIZE_LIMIT
from landscaper.formats.errors import BadInput, shortened
from landscaper.formats.hosts import is_loopback
from landscaper.sources.access import DOCKER_HUB, AccessPolicy, Credentials
from landscaper.sources.errors import Unavailable
from landscaper.sources.web import Response, Web

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_TAG = re.compile(r"\w[-.\w]{0,127}", re.ASCII)
_REFERENCE = re.compile(
    r"(?P<host>[-.:\[\]\w]+)/(?P<name>[a-z0-9][-._a-z0-9]*(/[a-z0-9][-._a-z0-9]*)*)(:(?P<tag>[^@/]+))?(@(?P<digest>.+))?"
)
IMAGE_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_MANIFESTS = ", ".join(
    (
        IMAGE_MANIFEST,
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
    )
)
_JSON_LIMIT = 4 * 2**20
_TAG_PAGES = 100


@dataclass(frozen=True)
class Reference:
    host: str
    name: str
    version: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _REFERENCE.fullmatch(text.strip().removeprefix("oci://").rstrip("/"))):
            raise BadInput("an OCI reference looks like registry.example.com/name:1.0.0")
        host, name = parts["host"], parts["name"]
        if host in DOCKER_HUB:
            host, name = "registry-1.docker.io", name if "/" in name else f"library/{name}"
        return cls(host, name, parts["digest"] or (parts["tag"] or "").replace("+", "_"))


class Repository:
    def __init__(
        self, reference: Reference, credentials: Credentials, access_policy: AccessPolicy, plain_http: bool
    ) -> None:
        self._name = f"{reference.host}/{reference.name}"
        self._credentials = credentials
        self._web = Web(access_policy, plain_http, credentials.authority)
        self._base = f"{'http' if plain_http else 'https'}://{reference.host}/v2/{reference.name}/"
        self._authorization: str | None = None

    async def digest_of(self, version: str) -> str:
        return _digest(await self.manifest(version))

    async def layer(self, digest: str) -> bytes:
        """Returns the first layer of the manifest that is a tar archive."""
        try:
            manifest = orjson.loads(await self.manifest(digest))
            if "manifests" in manifest:
                manifest = orjson.loads(await self.manifest(self._only_entry(manifest)))
            chosen = next(layer for layer in manifest["layers"] if "tar" in layer["mediaType"])
            wanted = str(chosen["digest"])
        except (AttributeError, KeyError, StopIteration, TypeError, ValueError):
            raise BadInput(f"{self._name} has no layer that is a tar archive") from None
        return await self.blob(wanted)

    async def push(self, tag: str, manifest: bytes, blobs: Iterable[bytes]) -> None:
        if not _TAG.fullmatch(tag):
            raise BadInput(f'"{tag}" cannot be a tag')
        for content in blobs:
            started = await self._send("POST", "blobs/uploads/", self._name, {}, b"")
            place = started.headers.get("Location", "")
            upload = f"{place}{'&' if '?' in place else '?'}digest={_digest(content)}"
            await self._send("PUT", upload, self._name, {"Content-Type": "application/octet-stream"}, content)
        await self._send(
            "PUT", f"manifests/{tag}", f"{self._name}:{tag}", {"Content-Type": IMAGE_MANIFEST}, manifest
        )

    async def blob(self, wanted: str) -> bytes:
        if not _DIGEST.fullmatch(wanted):
            raise BadInput(f'"{wanted}" in {self._name} is no SHA-256 digest')
        content, _ = await self._get(f"blobs/{wanted}", f"{self._name}@{wanted}", limit=SIZE_LIMIT)
        return self._verified(content, wanted)

    async def tags(self) -> list[str]:
        tags, page = [], "tags/list"
        for _ in range(_TAG_PAGES):
            content, link = await self._get(page, self._name)
            tags += [tag for tag in _json(content).get("tags") or [] if isinstance(tag, str)]
            if not (following := re.search(r'<[^<>?]*(\?[^<>]*)>;\s*rel="?next', link)):
                return tags
            page = f"tags/list{following[1]}"
        raise BadInput(f"{self._name} has too many tags to search; name one")

    async def manifest(self, version: str) -> bytes:
        if not _DIGEST.fullmatch(version) and not _TAG.fullmatch(version):
            raise BadInput(f'"{version}" is neither a tag nor a SHA-256 digest')
        content, _ = await self._get(f"manifests/{version}", f"{self._name}:{version}", _MANIFESTS)
        return self._verified(content, version) if _DIGEST.fullmatch(version) else content

    def _only_entry(self, index: dict[str, Any]) -> str:
        # Docker's builder lists its attestations beside the image, for the platform "unknown".
        entries = [each for each in index["manifests"] if each.get("platform", {}).get("os") != "unknown"]
        if len(entries) != 1:
            raise BadInput(f"{self._name} is an index of {len(entries)} manifests; name one by its digest")
        return str(entries[0]["digest"])

    def _verified(self, content: bytes, digest: str) -> bytes:
        if _digest(content) != digest:
            raise BadInput(f"what {self._name} sent does not match its digest {digest}")
        return content

    async def _get(
        self, path: str, what: str, accept: str = "*/*", limit: int = _JSON_LIMIT
    ) -> tuple[bytes, str]:
        answer = await self._send("GET", path, what, {"Accept": accept}, None, limit)
        return answer.body, answer.headers.get("Link", "")

    async def _send(
        self,
        method: str,
        path: str,
        what: str,
        headers: dict[str, str],
        body: bytes | None,
        limit: int = _JSON_LIMIT,
    ) -> Response:
        async def attempt() -> Response:
            url = urljoin(self._base, path)
            same_host = urlsplit(url).netloc == urlsplit(self._base).netloc
            return await self._web.request(
                method, url, self._authorization if same_host else None, headers, body, limit
            )

        try:
            answer = await attempt()
        except Unavailable:
            # As with Docker, a registry on loopback may speak plain HTTP.
            if not self._base.startswith("https:") or not is_loopback(urlsplit(self._base).hostname or ""):
                raise
            self._base = self._base.replace("https:", "http:", 1)
            answer = await attempt()
        if answer.status == 401:
            self._authorization = await self._authenticate(answer.headers.get("WWW-Authenticate", ""))
            answer = await attempt()
        answer.content(what, _error_message(answer.body) if answer.status >= 300 else "")
        return answer

    async def _authenticate(self, challenge: str) -> str | None:
        given = self._credentials.authorization
        fields = dict(re.findall(r'\b(\w+)="([^"]*)"', challenge))
        if (
            not challenge.lower().startswith("bearer")
            or "realm" not in fields
            or (given or "").startswith("Bearer")
        ):
            return given
        realm = urljoin(self._base, fields["realm"])
        service = [fields["service"]] if "service" in fields else []
        query = urlencode({"service": service, "scope": fields.get("scope", "").split()}, doseq=True)
        answer = await self._web.get(
            f"{realm}{'&' if '?' in realm else '?'}{query}", given, limit=_JSON_LIMIT
        )
        grant = _json(answer.content(f"the token service of {self._name}"))
        token = str(grant.get("token") or grant.get("access_token") or "")
        return f"Bearer {token}" if token.isprintable() else None


def described(media_type: str, content: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _json(content: bytes) -> dict[str, Any]:
    try:
        return dict(orjson.loads(content))
    except (TypeError, ValueError):
        raise BadInput("the host does not answer like an OCI registry") from None


def _error_message(body: bytes) -> str:
    with suppress(KeyError, IndexError, TypeError, ValueError):
        return shortened(str(orjson.loads(body)["errors"][0]["message"]), 300)
    return ""
