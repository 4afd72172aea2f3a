"""Finds the latest revision of a Source, and gets the files of a pinned one."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.source import Pin, Source
from landscaper.api.meta.base import Key, LocalReference
from landscaper.formats.archives import unpack
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.formats.imports import lazy_module
from landscaper.formats.versions import highest_in
from landscaper.kube.client import Client
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.cache import ContentCache
from landscaper.sources.git import git_remote
from landscaper.sources.oci import Reference, Repository
from landscaper.sources.sourceignore import without_ignored
from landscaper.sources.submodules import archive_with_submodules

if TYPE_CHECKING:
    from landscaper.sources.signatures import cosign
else:
    cosign = lazy_module("landscaper.sources.signatures.cosign")


def pin_without_revision(source: Source) -> Pin:
    spec = source.spec
    remote = spec.git or spec.oci
    assert remote
    return Pin(
        kind="git" if spec.git else "oci",
        url=remote.url.strip(),
        revision="",
        plain_http=remote.plain_http,
        secret_ref=spec.secret_ref,
        decryption=spec.decryption.secret_ref if spec.decryption else None,
        recurse_submodules=bool(spec.git and spec.git.recurse_submodules),
        layer=spec.oci.layer_selector.media_type if spec.oci else "",
        ignore=spec.ignore,
    )


@dataclass(frozen=True)
class Fetcher:
    client: Client
    access_policy: AccessPolicy
    cache: ContentCache = field(default_factory=ContentCache)

    async def latest(self, source: Source) -> tuple[Pin, str]:
        """Returns the Source's latest revision, and the branch or tag that points to it."""
        spec, namespace = source.spec, source.key.namespace
        remote = spec.git or spec.oci
        assert remote
        pin = pin_without_revision(source)
        if spec.git:
            credentials = await self.credentials(namespace, pin.secret_ref, "")
            async with git_remote(pin.url, credentials, self.access_policy, pin.plain_http) as git:
                commit, ref = await git.resolve(remote.ref, remote.semver)
            return pin.replace(revision=commit), ref
        repository = await self._repository(namespace, pin)
        tag = remote.ref or Reference.parse(pin.url).version or "latest"
        if remote.semver:
            highest = await asyncio.to_thread(highest_in, remote.semver, await repository.tags())
            if not highest:
                raise BadInput(f"{pin.url} has no tag in the range {remote.semver}")
            tag = highest
        return pin.replace(revision=await repository.digest_of(tag)), tag

    async def verify(self, source: Source, pin: Pin) -> str:
        """Raises BadInput unless a trusted key has signed the revision. Returns a digest of those keys."""
        if not (verify := source.spec.verify):
            return ""
        namespace, name = source.key.namespace, verify.secret_ref.name
        if (secret := await self.secret(namespace, name)) is None:
            raise BadInput(f'the Secret "{name}" with the trusted keys does not exist')
        keys = b"\n".join(secret.values())
        if (pin, trusted := digest(keys.hex(), 16)) == (source.status.pin, source.status.verified_with):
            return trusted
        if pin.kind == "oci":
            await cosign.verify_artifact(await self._repository(namespace, pin), pin.revision, keys)
        else:
            credentials = await self.credentials(namespace, pin.secret_ref, "")
            async with git_remote(pin.url, credentials, self.access_policy, pin.plain_http) as git:
                await git.verify(pin.revision, keys)
        return trusted

    async def history(self, namespace: str, pin: Pin, count: int) -> tuple[str, ...]:
        """Returns the commit of a git Source's pin, and its nearest ancestors."""
        credentials = await self.credentials(namespace, pin.secret_ref, "")
        async with git_remote(pin.url, credentials, self.access_policy, pin.plain_http) as git:
            return await git.history(pin.revision, count)

    async def files(self, namespace: str, pin: Pin) -> Folder:
        async def fetch() -> bytes:
            if pin.kind == "oci":
                return await (await self._repository(namespace, pin)).layer(pin.revision, pin.layer)
            credentials = await self.credentials(namespace, pin.secret_ref, "")
            if pin.recurse_submodules:
                return await archive_with_submodules(pin, credentials, self.access_policy)
            async with git_remote(pin.url, credentials, self.access_policy, pin.plain_http) as git:
                return await git.archive(pin.revision)

        def open_up(archive: bytes) -> Folder:
            return without_ignored(unpack(archive, pin.kind), pin.ignore)

        return await self.cache.folder(namespace, pin.url, (pin.revision, *pin.selection), fetch, open_up)

    async def credentials(
        self, namespace: str, reference: LocalReference | None, repository: str
    ) -> Credentials:
        if not reference:
            return Credentials()
        if (keys := await self.secret(namespace, reference.name)) is None:
            raise BadInput(f'the Secret "{reference.name}" with the credentials does not exist')
        return Credentials.from_secret(keys, repository)

    async def pull_credentials(
        self, namespace: str, names: Iterable[str], reference: Reference
    ) -> Credentials:
        secrets = [(name, await self.secret(namespace, name)) for name in names]
        return await asyncio.to_thread(Credentials.from_pull_secrets, secrets, reference.repository)

    async def secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        found = await self.client.get(Secret.kind, Key(namespace, name))
        return content_of(found) if found else None

    def registry(self, reference: Reference, credentials: Credentials, plain_http: bool) -> Repository:
        return Repository(reference, credentials, self.access_policy, plain_http, self.cache)

    async def _repository(self, namespace: str, pin: Pin) -> Repository:
        reference = Reference.parse(pin.url)
        credentials = await self.credentials(namespace, pin.secret_ref, reference.repository)
        return self.registry(reference, credentials, pin.plain_http)
