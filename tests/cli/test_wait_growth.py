"""Tests that the work of a wait grows with the number of roots, and not with its square."""

from landscaper.api.kinds.installation import Installation
from landscaper.driver import cache
from tests.builders import from_source, source

ROOTS = 12


async def test_a_wait_checks_each_root_a_few_times_although_each_needs_a_request(
    tenant, repository, monkeypatch
):
    await repository.commit({"app/blueprint.yaml": "imports: []"})
    await tenant.put(source("platform", git={"url": str(repository.folder)}))
    await tenant.deploy(*(from_source(f"app-{number}", "platform", "app") for number in range(ROOTS)))
    checks, is_up_to_date = [], cache.is_up_to_date

    def counted(view, root):
        checks.append(root.name)
        return is_up_to_date(view, root)

    monkeypatch.setattr(cache, "is_up_to_date", counted)
    async with cache.cached_landscape(tenant.client, tenant.namespace, live=False) as listed:
        assert await listed.have_succeeded([(Installation, key) for key in listed.installations])
    assert 2 * ROOTS < len(checks) <= 3 * ROOTS
