"""Fetches Helm charts from registries and chart repositories, with the credentials of a Context."""

import asyncio
import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urljoin, urlsplit

from landscaper.api.builtin import Secret, content_of
from landscaper.api.files.components import Blob
from landscaper.api.kinds.data import Context
from landscaper.api.meta.base import Key
from landscaper.formats import yaml
from landscaper.formats.archives import unpack
from landscaper.formats.errors import BadInput, suggestion
from landscaper.formats.folders import Folder, decoded
from landscaper.formats.versions import highest_in
from landscaper.sources.components import ComponentReader
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.oci import Reference, Repository
from landscaper.sources.web import Web


@dataclass(frozen=True)
class Charts:
    fetcher: Fetcher
    namespace: str
    context_name: str

    async def from_registry(self, text: str, plain_http: bool) -> Folder:
        reference = Reference.parse(text)
        if not reference.version:
            raise BadInput(f'the chart "{text}" needs a tag or a digest')
        credentials = await self.fetcher.pull_credentials(
            self.namespace, await self._pull_secrets(), reference.host
        )
        repository = Repository(reference, credentials, self.fetcher.access_policy, plain_http)
        digest = await repository.digest_of(reference.version)
        return await self.fetcher.cache.folder(
            self.namespace, text, digest, partial(repository.layer, digest)
        )

    async def from_repository(self, url: str, name: str, version: str, plain_http: bool) -> Folder:
        if url.startswith("oci://"):
            return await self.from_registry(f"{url.rstrip('/')}/{name}:{version}", plain_http)
        base = url.strip().rstrip("/") + "/"
        index = await self.download(base + "index.yaml", plain_http)
        address, digest = await asyncio.to_thread(_find_in_index, index, name, version, base)
        if address.startswith("oci://"):
            return await self.from_registry(address, plain_http)

        async def fetch() -> bytes:
            archive = await self.download(address, plain_http)
            if digest and hashlib.sha256(archive).hexdigest() != digest:
                raise BadInput(f"{address} does not match the digest in the repository's index")
            return archive

        return await self.fetcher.cache.folder(
            self.namespace, address, digest or hashlib.sha256(index).hexdigest(), fetch
        )

    async def from_resource(self, blob: Blob, plain_http: bool) -> Folder:
        access, kind = blob.access, str(blob.access.get("type", "")).partition("/")[0]
        if kind == "helmChartRepository":
            named = (str(access.get(f"helmChart{field}", "")) for field in ("RepoUrl", "Name", "Version"))
            return await self.from_repository(next(named), next(named), next(named), plain_http)
        if kind in ("helm", "Helm"):
            name, _, version = str(access.get("helmChart", "")).partition(":")
            return await self.from_repository(
                str(access.get("helmRepository", "")),
                name,
                version or str(access.get("version", "")),
                plain_http,
            )
        reader = ComponentReader(self.fetcher, self.namespace, await self._pull_secrets())
        files = await asyncio.to_thread(unpack, await reader.content(blob))
        # The ocm tool stores a whole OCI artifact, whose one gzipped blob is the chart.
        inner = [
            data
            for name, data in files.files.items()
            if name.startswith("blobs/") and data.startswith(b"\x1f\x8b")
        ]
        return await asyncio.to_thread(unpack, inner[0]) if inner else files

    async def _pull_secrets(self) -> tuple[str, ...]:
        context = await self._context()
        return tuple(each.name for each in context.registry_pull_secrets if each.name) if context else ()

    async def download(self, url: str, plain_http: bool) -> bytes:
        answer = await Web(self.fetcher.access_policy, plain_http).get(url, await self._authorization(url))
        return answer.content(url.partition("?")[0])

    async def _context(self) -> Context | None:
        found = await self.fetcher.client.get(
            Context.kind, Key(self.namespace, self.context_name or "default")
        )
        if not found and self.context_name not in ("", "default"):
            raise BadInput(f'the Context "{self.context_name}" does not exist')
        return Context.model_validate(found) if found else None

    async def _authorization(self, url: str) -> str | None:
        context, wanted = await self._context(), _url_prefix(url)
        try:
            auths = (
                context.configurations.get("helmChartRepoCredentials", {}).get("auths", []) if context else []
            )
            matching = [auth for auth in auths if wanted.startswith(_url_prefix(auth["url"]))]
            auth: dict[str, Any] = max(matching, key=lambda each: len(each["url"]), default={})
            header, reference = auth.get("authHeader"), auth.get("secretRef")
            if reference:
                secret = await self.fetcher.client.get(Secret.kind, Key(self.namespace, reference["name"]))
                header = decoded(content_of(secret or {})[reference.get("key") or "authHeader"], "the header")
            if header and not header.strip().isprintable():
                raise ValueError
            return header.strip() if header else None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise BadInput(
                "each of the Context's helmChartRepoCredentials.auths needs a url, "
                "and an authHeader or a secretRef to a Secret and key that exist"
            ) from None


def _url_prefix(url: str) -> str:
    """Returns the URL's host and path.

    They end in a slash, so that example.com is not a prefix of example.com.evil.test.
    """
    parts = urlsplit(url if "://" in url else f"//{url}")
    return f"{parts.netloc.lower()}{parts.path.rstrip('/')}/"


def _find_in_index(index: bytes, name: str, version: str, base: str) -> tuple[str, str]:
    """Returns the URL and the digest of a chart version in a repository's index."""
    try:
        charts = yaml.load(decoded(index, "index.yaml"))["entries"]
        if name not in charts:
            raise BadInput(f'{base} has no chart "{name}"{suggestion(name, charts)}')
        releases = {str(entry["version"]): entry for entry in charts[name]}
        chosen = version if version in releases else highest_in(version or "*", releases)
        if not chosen:
            raise BadInput(
                f'the chart "{name}" has no version {version}; there are {", ".join(list(releases)[:5])}'
            )
        return urljoin(base, releases[chosen]["urls"][0]), releases[chosen].get("digest", "").removeprefix(
            "sha256:"
        )
    except (AttributeError, IndexError, KeyError, TypeError, yaml.YamlError):
        raise BadInput(f"{base}index.yaml is no index of a chart repository") from None
