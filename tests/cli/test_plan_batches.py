"""Many jobs share a DeployItemPreview, and get the answers that each would get by itself."""

import asyncio
import secrets
from contextlib import aclosing, asynccontextmanager

import pytest

from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.deployitem import DeployerInfo, DeployItem, DeployItemSpec
from landscaper.api.kinds.preview import DeployItemPreview, DeployItemPreviewSpec, PreviewInputs
from landscaper.api.meta.base import Key, LocalReference, ObjectMeta
from landscaper.base.tasks import stop
from landscaper.deployer.previews import Previews
from landscaper.deployer.scope import Scope
from landscaper.driver import previewer as previewer_module
from landscaper.driver.previewer import Previewer
from landscaper.engine.simulation.planner import PreviewRequest
from landscaper.jobs.job import Services
from landscaper.kube.targets import Clusters
from landscaper.runtime.shards import Shard
from landscaper.runtime.watch import Selection, wait_until
from landscaper.sdk import BadInput, Change, Config, Deployer, Preview
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher

PASSWORD = "correct-horse-battery"


class EchoConfig(Config):
    say: str
    noise: int = 0


class Echo(Deployer[EchoConfig]):
    type = "example.com/echo"

    async def apply(self, job):
        raise AssertionError("a preview starts no job")

    delete = apply

    async def preview(self, job):
        if job.config.say == "fail":
            raise BadInput("it was told to fail")
        job.mark_sensitive("noise")
        exports = {"said": job.config.say, "noise": secrets.token_hex(job.config.noise)}
        return Preview([Change("create", job.name, after={"said": job.config.say})], exports)


class EarlierRelease(Previews):
    async def _answer_others(self, preview, inputs):
        return ()


@asynccontextmanager
async def serving(tenant, server=Previews, shards=1):
    client, policy = tenant.client, AccessPolicy()
    services = Services(client, Clusters(client, policy.hosts), Fetcher(client, policy), client, None)
    identity = DeployerInfo(name="echo", identity="echo", version="1")
    scopes = [Scope((tenant.namespace,), shard=Shard(index, shards)) for index in range(shards)]
    tasks = [asyncio.create_task(server(Echo(), services, scope, identity).run()) for scope in scopes]
    try:
        async with aclosing(Previewer(client, 0, 600)) as previewer:
            yield previewer
    finally:
        await stop(tasks)


@pytest.fixture(autouse=True)
def _two_open_at_once(monkeypatch):
    monkeypatch.setattr(previewer_module, "_OPEN_AT_ONCE", 2)


def request(tenant, name, inputs=None, **fields):
    spec = DeployItemSpec(type=Echo.type, **fields)
    item = DeployItem(metadata=ObjectMeta(name=name, namespace=tenant.namespace), spec=spec)
    asked = DeployItemPreviewSpec(item=spec, item_name=name)
    return PreviewRequest(item, name, asked, inputs or PreviewInputs())


def sealed(tenant, name):
    data = {"config": b'{"say": "%s"}' % PASSWORD.encode(), "mask": b'["%s"]' % PASSWORD.encode()}
    secret = Secret.manifest(Key(tenant.namespace, name), data=encoded_data(data))
    return request(tenant, name, PreviewInputs(objects=(secret,)), config_ref=LocalReference(name=name))


@pytest.mark.parametrize(
    ("server", "shards", "most_previews"), [(Previews, 1, 2), (Previews, 2, 11), (EarlierRelease, 1, 12)]
)
async def test_each_job_gets_its_own_answer_and_nothing_is_left(tenant, server, shards, most_previews):
    requests = [request(tenant, f"item-{n}", config={"say": f"word {n}"}) for n in range(10)]
    requests += [request(tenant, "failing", config={"say": "fail"}), sealed(tenant, "sealed")]
    async with serving(tenant, server, shards) as previewer, tenant.history("DeployItemPreview") as seen:
        *plain, failing, secret = await previewer.previews(requests)

    assert [response.exports["said"] for response in plain] == [f"word {n}" for n in range(10)]
    assert [response.status.changes[0].subject for response in plain] == [f"item-{n}" for n in range(10)]
    assert all(response.sensitive_exports == ["noise"] for response in plain)
    assert (failing.status.phase, failing.status.message) == ("Failed", "it was told to fail")
    assert (secret.exports["said"], "said" in secret.sensitive_exports) == (PASSWORD, True)
    assert PASSWORD not in f"{seen} {secret.status}"
    assert len(dict(seen)) <= most_previews
    assert await tenant.all("DeployItemPreview") == await tenant.all("Secret") == []


async def test_large_answers_take_several_secrets_and_one_over_the_limit_fails_as_it_would_alone(tenant):
    sizes = [0, 450_000, 450_000, 450_000, 600_000, *[0] * 5]
    requests = [
        request(tenant, f"item-{n}", config={"say": "it", "noise": size}) for n, size in enumerate(sizes)
    ]
    async with serving(tenant) as previewer:
        responses = await previewer.previews(requests)

    assert len(responses[0].status.others_refs) == 2
    assert [len(response.exports["noise"]) for response in responses[1:4]] == [900_000] * 3
    assert responses[4].status.message == "the item's exports are larger than 1 MiB"


async def test_an_interrupt_leaves_no_preview_behind(tenant):
    """The sealed job has a Secret too, so its preview takes longer to delete than the other."""
    requests = [request(tenant, "plain", config={"say": "it"}), sealed(tenant, "sealed")]
    selections = [Selection(kind, tenant.namespace) for kind in (DeployItemPreview.kind, Secret.kind)]
    async with aclosing(Previewer(tenant.client, 0, 600)) as previewer:
        asking = asyncio.create_task(previewer.previews(requests))
        await wait_until(tenant.client, selections, lambda seen: "missing" if len(seen) < 3 else None)
        await stop([asking])
    assert await tenant.all("DeployItemPreview") == await tenant.all("Secret") == []
