"""Tests that the informer's cache stays correct when watches break."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from urllib.parse import urlsplit

from landscaper.api.builtin import ConfigMap
from landscaper.base.tasks import stop
from landscaper.kube.client import Client
from landscaper.kube.errors import Expired
from landscaper.runtime.informer import Informer
from landscaper.sandbox.control_plane import wait_until_serving
from tests.builders import config_map
from tests.tenant import PATIENCE, Tenant


class TcpRelay:
    """A TCP relay on loopback that can swallow all traffic without closing anything."""

    def __init__(self, port):
        self.port = port
        self.silent = False
        self.writers = []

    async def serve(self, reader, writer):
        with suppress(OSError):
            dead = self.silent
            upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self.port)
            self.writers += [writer, upstream_writer]

            async def pump(source, sink):
                nonlocal dead
                while chunk := await source.read(65536):
                    if not (dead := dead or self.silent):
                        sink.write(chunk)

            await asyncio.gather(pump(reader, upstream_writer), pump(upstream_reader, writer))

    def drop(self):
        for writer in self.writers:
            writer.transport.abort()


class Cache(dict):
    def __init__(self):
        self.changed = asyncio.Event()
        self.history = []

    def note(self, key, obj):
        if key.name != "kube-root-ca.crt":
            self.history.append((key.name, obj and obj["data"]["v"]))
            self.update({key.name: obj["data"]["v"]}) if obj else self.pop(key.name)
            self.changed.set()

    async def becomes(self, wanted):
        async with asyncio.timeout(PATIENCE):
            while self != wanted:
                self.changed.clear()
                await self.changed.wait()


class RecordingClient(Client):
    expired = False

    def __init__(self, connection):
        super().__init__(connection)
        self.may_watch = asyncio.Event()
        self.may_watch.set()

    async def watch(self, *arguments):
        await self.may_watch.wait()
        try:
            async for event in super().watch(*arguments):
                yield event
        except Expired:
            self.expired = True
            raise


@asynccontextmanager
async def following(tenant):
    connection = tenant.client.connection
    relay, cache = TcpRelay(urlsplit(connection.server).port), Cache()
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    async with RecordingClient(
        replace(connection, server=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    ) as client:
        informer = Informer(client, ConfigMap.kind, cache.note, tenant.namespace, watch_seconds=2)
        task = asyncio.create_task(informer.run())
        try:
            await informer.synced.wait()
            yield informer, relay, cache, client
        finally:
            await stop([task])
            server.close()
            relay.drop()


async def test_a_silent_watch_and_a_410_lose_nothing(new_plane):
    async with new_plane(with_crds=False) as plane:
        tenant = Tenant(plane, "default")
        await tenant.put(*(config_map(name, v="old") for name in ("changes", "vanishes", "stays")))
        async with following(tenant) as (_, relay, cache, client):
            # After three failed watches the informer lists again without a 410, so it must not retry yet.
            client.may_watch.clear()
            relay.silent = True
            await tenant.put(config_map("changes", v="new"), config_map("appears", v="new"))
            await tenant.delete("vanishes", "ConfigMap")
            # A restarted API server has no history from before its start, so it answers 410.
            await plane.processes["kube-apiserver"].stop(grace=0)
            await plane.processes["kube-apiserver"].start()
            await wait_until_serving(plane.client)
            relay.silent = False
            client.may_watch.set()
            await cache.becomes({"changes": "new", "appears": "new", "stays": "old"})
    assert client.expired
    assert cache.history.count(("stays", "old")) == 1


async def test_a_dropped_watch_resumes_where_it_was(tenant):
    async with following(tenant) as (_, relay, cache, _):
        for value in "abc":
            relay.drop()
            await tenant.put(config_map("it", v=value))
            await cache.becomes({"it": value})
    assert cache.history == [("it", value) for value in "abc"]


async def test_own_writes_show_at_once_and_are_never_undone_by_older_events(tenant):
    async with following(tenant) as (informer, relay, cache, _):
        relay.silent = True
        await tenant.put(config_map("it", v="first"))
        informer.wrote(await tenant.put(config_map("it", v="second")))
        to_delete = await tenant.put(config_map("deleted", v="x"))
        informer.wrote(to_delete)
        await tenant.delete("deleted", "ConfigMap")
        informer.removed(
            (await tenant.locate("ConfigMap", "deleted"))[1], int(to_delete["metadata"]["resourceVersion"])
        )
        assert cache == {"it": "second"}
        relay.silent = False
        relay.drop()
        await tenant.put(config_map("last", v="x"))
        await cache.becomes({"it": "second", "last": "x"})
    assert cache.history == [("it", "second"), ("deleted", "x"), ("deleted", None), ("last", "x")]
