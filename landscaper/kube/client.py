"""The verbs of the Kubernetes API, on plain JSON."""

import asyncio
import copy
import re
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote
from weakref import WeakValueDictionary

import orjson

from landscaper.api.builtin import POD
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.limits import load_json
from landscaper.kube.connection import Connection
from landscaper.kube.errors import ApiError, Expired, Invalid, NotFound, UnknownKind, error_from
from landscaper.kube.transport import ExecStream, Transport

_MANAGER = "landscaper"
PAGE_SIZE = 500
_JSON = "application/json"
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*")
# An apply body is parsed as YAML, which forbids these characters unescaped or reads them as line breaks.
_NOT_RAW_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass
class _SharedRead:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    started: float = 0
    answer: Json | None = None


class Client:
    def __init__(self, connection: Connection) -> None:
        self._transport = Transport(connection)
        self._kinds: dict[str, list[Kind]] = {}
        self._shared: WeakValueDictionary[tuple[Kind, Key], _SharedRead] = WeakValueDictionary()
        self.is_dry_run = False
        self._assumed: Mapping[tuple[str, Key], Json] = {}

    @property
    def connection(self) -> Connection:
        return self._transport.connection

    def dry_run(self, assumed: Iterable[Json] = ()) -> Self:
        """Returns a client on the same connections whose writes are dry runs.

        Its `get` returns the `assumed` objects as if they existed.
        """
        clone = copy.copy(self)
        clone.is_dry_run, clone._assumed = True, {(obj["kind"], key_of(obj)): obj for obj in assumed}
        return clone

    def impersonating(self, user: str, groups: Iterable[str]) -> Self:
        """Returns a client on the same connections that acts as that user. It must not be closed."""
        clone = copy.copy(self)
        clone._transport, clone._shared = self._transport.impersonating(user, groups), WeakValueDictionary()
        return clone

    async def may(self, verb: str, kind: Kind, key: Key) -> bool:
        """Asks whether the user has a right. An empty name or namespace stands for all."""
        attributes = {"verb": verb, "group": kind.group, "resource": kind.plural} | key._asdict()
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        answer = await self.request("POST", path, {"spec": {"resourceAttributes": attributes}})
        return bool(answer["status"]["allowed"])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def text(self, path: str) -> str:
        async with self._transport.exchange("GET", path, {}, {}) as response:
            return await response.text()

    async def stream(
        self, path: str, params: Mapping[str, str], silence_limit: float | None = None
    ) -> AsyncGenerator[bytes, None]:
        async with self._transport.exchange("GET", path, params, {}, None, silence_limit) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def exec(self, pod: Key, container: str, command: Iterable[str]) -> ExecStream:
        params = [("container", container), *(("command", word) for word in command)]
        params += [(stream, "true") for stream in ("stdin", "stdout", "stderr")]
        return await self._transport.exec(f"{path_of(POD, pod)}/exec", params)

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Mapping[str, str] = {},
        content_type: str = _JSON,
        accept: str = _JSON,
        silence_limit: float | None = None,
    ) -> Json:
        encoded = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        headers = {"Accept": accept, "Content-Type": content_type}
        if method in ("POST", "PUT", "PATCH"):
            params = {"fieldManager": _MANAGER, **params}
        if self.is_dry_run and method != "GET":
            params = {**params, "dryRun": "All"}
        async with self._transport.exchange(
            method, path, params, headers, encoded, silence_limit
        ) as response:
            answer = await response.read()
        try:
            return dict(load_json(answer))
        except (ValueError, TypeError):
            raise ApiError(f"{self.connection.server} does not answer like an API server") from None

    async def kind(self, api_version: str, name: str) -> Kind:
        """Looks up a kind by name or plural.

        Only one group version is discovered, so a broken API elsewhere does not matter.
        """
        if not _API_VERSION.fullmatch(api_version):
            raise Invalid(f'"{api_version}" is no apiVersion; one looks like v1 or apps/v1')
        for fresh in (False, True):
            if fresh:
                self._kinds[api_version] = await self._discover(api_version)
            for kind in self._kinds.get(api_version, ()):
                if name in (kind.name, kind.plural):
                    return kind
        raise UnknownKind(f"the cluster does not serve the kind {name} in {api_version}")

    async def served_kind(self, api_version: str, name: str) -> Kind | None:
        """Looks up a kind in any version that the cluster serves now, for objects stored in an older one."""
        group = api_version.rpartition("/")[0]
        with suppress(UnknownKind):
            return await self.kind(api_version, name)
        with suppress(NotFound):
            for version in (await self.request("GET", f"/apis/{group}"))["versions"] if group else ():
                with suppress(UnknownKind):
                    return await self.kind(version["groupVersion"], name)
        return None

    async def get(self, kind: Kind, key: Key) -> Json | None:
        try:
            return self._assumed.get((kind.name, key)) or await self.request("GET", path_of(kind, key))
        except NotFound:
            return None

    async def get_shared(self, kind: Kind, key: Key) -> Json | None:
        """Like `get`, and as fresh, but concurrent callers share a request.

        They must not modify the result.
        """
        if self.is_dry_run:
            return await self.get(kind, key)
        place, asked = (kind, key), time.monotonic()
        shared = self._shared.setdefault(place, _SharedRead())
        async with shared.lock:
            if shared.started < asked:
                started = time.monotonic()
                shared.answer, shared.started = await self.get(kind, key), started
            return shared.answer

    async def pages(
        self,
        kind: Kind,
        namespace: str = "",
        selectors: Mapping[str, str] = {},
        metadata_only: bool = False,
        silence_limit: float | None = None,
        size: int = PAGE_SIZE,
    ) -> AsyncGenerator[Json, None]:
        params = {**selectors, "limit": str(size)}
        accept = _METADATA_ONLY.format("List") if metadata_only else _JSON
        while True:
            page = await self.request(
                "GET",
                path_of(kind, Key(namespace, "")),
                params=params,
                accept=accept,
                silence_limit=silence_limit,
            )
            page["items"] = page.get("items") or []
            for item in page["items"]:
                item.update(apiVersion=kind.api_version, kind=kind.name)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            # The continue token includes the resource version.
            params = {name: value for name, value in params.items() if not name.startswith("resourceVersion")}
            params["continue"] = token

    async def list_all(
        self, kind: Kind, namespace: str = "", selectors: Mapping[str, str] = {}
    ) -> list[Json]:
        async def whole() -> list[Json]:
            return [item async for page in self.pages(kind, namespace, selectors) for item in page["items"]]

        try:
            return await whole()
        except Expired:
            # The version of the first page was compacted away before the last was read.
            return await whole()

    async def watch(
        self,
        kind: Kind,
        namespace: str,
        selectors: Mapping[str, str],
        version: str,
        seconds: int,
        metadata_only: bool = False,
    ) -> AsyncGenerator[tuple[str, Json], None]:
        """Yields watch events. The server is asked to end the watch after `seconds`, so a much longer silence
        means a dead connection.
        """
        params = {**selectors, "watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}
        params["timeoutSeconds"] = str(seconds)
        headers = {"Accept": _METADATA_ONLY.format("") if metadata_only else _JSON}
        path, limit = path_of(kind, Key(namespace, "")), seconds * 1.25 + 1
        async with self._transport.exchange("GET", path, params, headers, silence_limit=limit) as response:
            unfinished = bytearray()
            async for chunk in response.content.iter_any():
                unfinished += chunk
                if b"\n" not in chunk:
                    continue
                *lines, unfinished = unfinished.split(b"\n")
                for event in map(load_json, lines):
                    if event["type"] == "ERROR":
                        status = event["object"]
                        raise error_from(
                            status.get("code", 500),
                            status.get("message", ""),
                            status.get("reason", ""),
                            status.get("details"),
                        )
                    yield event["type"], event["object"]

    def _write_options(self, manager: str, strict: bool) -> dict[str, str]:
        return {"fieldManager": manager or _MANAGER} | ({"fieldValidation": "Strict"} if strict else {})

    async def create(self, kind: Kind, obj: Json, manager: str = "", strict: bool = False) -> Json:
        path = path_of(kind, Key(key_of(obj).namespace, ""))
        return await self.request("POST", path, obj, self._write_options(manager, strict))

    async def replace(self, kind: Kind, obj: Json) -> Json:
        return await self.request("PUT", path_of(kind, key_of(obj)), obj)

    async def ensure_spec(self, kind: Kind, obj: Json) -> None:
        """Creates the object, or replaces its spec if that differs."""
        if not (stored := await self.get(kind, key_of(obj))):
            await self.create(kind, obj)
        elif stored["spec"] != obj["spec"]:
            await self.replace(kind, stored | {"spec": obj["spec"]})

    async def set_status(self, kind: Kind, key: Key, version: str, status: Json) -> Json:
        metadata = key._asdict() | {"resourceVersion": version}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "status": status}
        return await self.request("PUT", path_of(kind, key) + "/status", body)

    async def patch(
        self, kind: Kind, key: Key, patch: Any, subresource: str = "", manager: str = "", strict: bool = False
    ) -> Json:
        """Sends a list as a JSON patch, and a map as a merge patch."""
        flavour = "merge" if isinstance(patch, dict) else "json"
        path = path_of(kind, key) + (subresource and f"/{subresource}")
        params = self._write_options(manager, strict)
        return await self.request("PATCH", path, patch, params, f"application/{flavour}-patch+json")

    async def apply(
        self, kind: Kind, obj: Json, manager: str = "", force: bool = True, strict: bool = False
    ) -> Json:
        params = self._write_options(manager, strict) | {"force": str(force).lower()}
        body = _NOT_RAW_IN_YAML.sub(
            lambda found: f"\\u{ord(found[0]):04x}", orjson.dumps(obj).decode()
        ).encode()
        return await self.request(
            "PATCH", path_of(kind, key_of(obj)), body, params, "application/apply-patch+yaml"
        )

    async def delete(self, kind: Kind, key: Key, uid: str = "", version: str = "") -> Json | None:
        """Deletes an object. Returns it if finalizers keep it for now, and None if it is gone."""
        preconditions = {name: value for name, value in (("uid", uid), ("resourceVersion", version)) if value}
        options: Json = {"preconditions": preconditions, "propagationPolicy": "Background"}
        # The server reads no option from the query of a DELETE that has a body.
        options |= {"dryRun": ["All"]} if self.is_dry_run else {}
        try:
            answer = await self.request("DELETE", path_of(kind, key), options)
        except NotFound:
            return None
        return answer if answer.get("metadata", {}).get("deletionTimestamp") else None

    async def _discover(self, api_version: str) -> list[Kind]:
        try:
            resources = (await self.request("GET", _root_of(api_version))).get("resources") or []
        except NotFound:
            return []
        except ApiError as error:
            raise error.with_message(f"cannot discover the kinds of {api_version}: {error}") from None
        whole = (each for each in resources if "/" not in each["name"])
        return [Kind(api_version, each["kind"], each["name"], each["namespaced"]) for each in whole]


def key_of(obj: Json) -> Key:
    return Key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def version_of(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])


def path_of(kind: Kind, key: Key) -> str:
    for segment in key:
        if segment in (".", "..") or "/" in segment or "%" in segment:
            raise Invalid(f'"{segment}" cannot be the name of an object or a namespace')
    scope = f"/namespaces/{quote(key.namespace)}" if kind.namespaced and key.namespace else ""
    return f"{_root_of(kind.api_version)}{scope}/{kind.plural}" + (key.name and f"/{quote(key.name)}")


def _root_of(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
