"""Tests of chart repositories: their indexes, and what jobs share of them."""

import asyncio
import base64
import gzip
import json

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.sources.charts.index import Listing, listings_in
from landscaper.sources.errors import Unavailable
from tests.builders import blueprint, installation, ours, typed_item
from tests.chart_repositories import chart_repository, charts_for, offline_fetcher
from tests.intermediaries import certificate_chain
from tests.remotes import BASIC, serving


async def note(charts, repository, version="1.0.0"):
    return yaml.load((await charts.from_repository(repository.url, "app", version)).text("values.yaml"))[
        "note"
    ]


@pytest.mark.parametrize("etags", [True, False])
async def test_200_new_items_fetch_the_index_once(etags):
    fetcher = offline_fetcher()
    async with chart_repository(etags=etags) as repository:
        repository.publish("app", "1.0.0", "it")
        for _ in range(10):
            jobs = [charts_for(fetcher, namespace=f"tenant-{number}") for number in range(20)]
            assert set(await asyncio.gather(*(note(each, repository, "^1") for each in jobs))) == {"it"}
    assert repository.statuses("index.yaml") == [200]
    assert repository.statuses(".tgz") == [200] + [304 if etags else 200] * 9


async def test_an_index_is_not_shared_with_a_tenant_that_could_not_fetch_it():
    fetcher = offline_fetcher()
    async with chart_repository() as repository:
        repository.publish("app", "1.0.0", "private")
        repository.authorization = BASIC
        assert await note(charts_for(fetcher, [{"url": repository.url, "authHeader": BASIC}]), repository)
        for auths in ([], [{"url": repository.url, "authHeader": "Basic guess"}]):
            with pytest.raises(BadInput, match=r"index\.yaml: wrong or missing credentials"):
                await note(charts_for(fetcher, auths, "other"), repository, "9")


async def test_a_later_run_asks_whether_the_index_has_changed_and_a_first_one_if_its_version_is_missing():
    fetcher = offline_fetcher()
    async with chart_repository() as repository:
        repository.publish("app", "1.0.0", "old")
        for _ in range(2):
            assert await note(charts_for(fetcher, is_first_job=False), repository, "^1") == "old"
        repository.publish("app", "1.1.0", "newer")
        assert await note(charts_for(fetcher, is_first_job=False), repository, "^1") == "newer"
        repository.publish("app", "2.0.0", "newest")
        assert await note(charts_for(fetcher), repository, "^2") == "newest"
    assert repository.statuses("index.yaml") == [200, 304, 200, 200]


@pytest.mark.parametrize(
    "index", ["rewritten", "new entry first", "new entry last", "untouched", "no digests"]
)
async def test_a_chart_that_is_published_again_is_accepted(index):
    fetcher, listed = offline_fetcher(), {"digest": None} if index == "no digests" else {}
    async with chart_repository() as repository:
        repository.publish("app", "1.0.0", "old", **listed)
        assert await note(charts_for(fetcher), repository) == "old"
        repository.publish("app", "1.0.0", "new", **listed)
        new, old = repository.entries["app"]
        repository.entries["app"] = {
            "new entry first": [new, old],
            "new entry last": [old, new],
            "untouched": [old],
        }.get(index, [new])
        assert await note(charts_for(fetcher), repository) == "new"


async def test_an_archive_on_another_host_must_match_its_digest():
    async with chart_repository() as repository, chart_repository() as storage:
        storage.publish("app", "1.0.0", "listed", urls=[f"{storage.url}/app-1.0.0.tgz"])
        repository.entries = {"app": storage.entries["app"][:]}
        assert await note(charts_for(), repository) == "listed"
        storage.publish("app", "1.0.0", "swapped")
        with pytest.raises(BadInput, match="does not match the digest"):
            await note(charts_for(), repository)


async def test_jobs_that_wait_for_a_failing_index_fail_together():
    requests, fetcher = [], offline_fetcher()

    async def handle(request):
        requests.append(request.path)
        return web.Response(status=500)

    async with serving(handle) as port:
        jobs = (charts_for(fetcher).from_repository(f"http://127.0.0.1:{port}", "app", "") for _ in range(20))
        assert set(map(type, await asyncio.gather(*jobs, return_exceptions=True))) == {Unavailable}
        assert len(requests) == 1
        with pytest.raises(Unavailable):
            await charts_for(fetcher).from_repository(f"http://127.0.0.1:{port}", "app", "")
        assert len(requests) == 2


@pytest.mark.parametrize(
    ("suffix", "listed"),
    [
        ("", "app-1.0.0.tgz"),
        ("/", "deep/../app-1.0.0.tgz"),
        ("", "/elsewhere/app-1.0.0.tgz"),
        ("/?token=a%2Fb", "../app-1.0.0.tgz"),
        ("?token=a", "ORIGIN/a%2Fb/app-1.0.0.tgz?signature=c%2Fd"),
    ],
)
async def test_urls_and_credentials_are_sent_as_helm_sends_them(helm_program, suffix, listed):
    async with chart_repository() as repository:
        repository.publish(
            "app", "1.0.0", urls=[listed.replace("ORIGIN", repository.url.removesuffix("/charts"))]
        )
        repository.authorization, url = "Basic " + base64.b64encode(b"a:b").decode(), repository.url + suffix
        await helm_program("pull", "app", f"--repo={url}", "--username=a", "--password=b")
        by_helm, repository.answers = repository.answers, []
        auths = [{"url": repository.url, "authHeader": repository.authorization}]
        await charts_for(auths=auths).from_repository(url, "app", "")
        assert repository.answers == by_helm


async def test_an_error_does_not_show_the_token_in_a_repositorys_url():
    async with chart_repository() as repository:
        repository.publish("app", "1.0.0", urls=["gone.tgz"])
        for name in ("app", "absent"):
            with pytest.raises(BadInput, match=r"not found|has no chart") as refused:
                await charts_for().from_repository(f"{repository.url}?token=s3cret", name, "")
            assert "s3cret" not in str(refused.value)


ENTRIES = {
    "a": [{"version": "1.0.0", "urls": ["a.tgz"], "description": "text\napp:\n- version: 9"}],
    "app": [None, {"version": "2.0.0"}, {"version": "1.0.0", "urls": ["b.tgz"], "digest": "sha256:AB"}],
    "empty": [],
}
INDEX = yaml.dump({"apiVersion": "v1", "entries": ENTRIES, "generated": "now"})


@pytest.mark.parametrize(
    "index",
    [
        INDEX.encode(),
        b"\xef\xbb\xbf" + INDEX.replace("\n", "\r\n").encode(),
        gzip.compress(INDEX.encode(), mtime=0),
        json.dumps({"entries": ENTRIES}, indent="\t").encode(),
        f"entries: {json.dumps(ENTRIES)}".encode(),
        b"entries:\n    'app':\n# note\n        - {version: 1.0.0, urls: [b.tgz], digest: ab}",
        b"entries:\n  a:\n  - &it {version: 1.0.0, urls: [b.tgz], digest: ab}\n  app:\n  - *it\n",
    ],
    ids=["helm's", "Windows", "gzip", "JSON", "flow", "indented", "anchors"],
)
def test_an_index_is_read_in_every_layout(index):
    assert listings_in(index, "app", "it") == [Listing("1.0.0", "b.tgz", "ab")]
    with pytest.raises(BadInput, match='did you mean "app"'):
        listings_in(index, "apps", "it")


def test_only_the_wanted_chart_of_a_large_index_is_parsed():
    """The other charts' entries are invalid, so the test fails if any of them is parsed."""
    others = "".join(f"  other-{number}:\n" + "  - description: ]\n" * 1000 for number in range(1500))
    index = INDEX.replace("  app:\n  - null", f"{others}  app:\n  - null").encode()
    assert len(index) > 25 * 2**20
    assert [each.url for each in listings_in(index, "app", "it")] == ["b.tgz"]


async def test_items_trust_the_contexts_ca_share_the_index_and_get_a_republished_chart(tenant, tmp_path):
    chain, charts = certificate_chain(tmp_path), ("a", "b", "c")

    def item(name):
        listed = {"helmChartRepoUrl": repository.url, "helmChartName": name, "helmChartVersion": "^v1"}
        config = {"name": name, "namespace": tenant.namespace, "chart": {"helmChartRepo": listed}}
        return typed_item("helm", name) | {"config": config}

    async with chart_repository(chain.tls) as repository:
        for name in charts:
            repository.publish(name, "1.0.0", "old")
        auths = [
            {"url": repository.url, "customCAData": base64.b64encode(chain.intermediate.encode()).decode()}
        ]
        context = ours("Context", "default", configurations={"helmChartRepoCredentials": {"auths": auths}})
        await tenant.deploy(context, installation("app", blueprint(*map(item, charts))))
        assert repository.statuses("index.yaml") == [200]
        repository.publish("a", "1.0.0", "new")
        repository.publish("b", "1.1.0", "new")
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await tenant.holds("a", version="1.0.0", note="new")
        await tenant.holds("b", version="1.1.0", note="new")
        await tenant.succeeded("app")
