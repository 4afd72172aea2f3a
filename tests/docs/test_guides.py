"""Runs the example that opens each guide to a deployer, to another tool or to operations."""

import os
import signal
from contextlib import suppress

import pytest

from tests.pages import follow_page


@pytest.mark.parametrize(
    ("page", "commands"),
    [
        ("guides/manifest-deployer.md", 2),
        ("guides/helm-deployer.md", 2),
        ("guides/sync-waves.md", 2),
        ("guides/terraform-deployer.md", 2),
        ("guides/cluster-api.md", 1),
        ("guides/identity.md", 1),
        ("guides/migrating.md", 1),
        ("guides/flux-and-argo.md", 3),
        ("guides/argo-cd.md", 3),
        ("guides/generated-members.md", 1),
        ("guides/operations.md", 8),
        ("guides/verification.md", 1),
        ("reference/cli.md", 3),
        ("reference/limits.md", 1),
    ],
)
async def test_the_example_prints_what_the_page_shows(tenant, tmp_path, page, commands):
    assert await follow_page(page, tenant.plane, tmp_path, tenant.namespace) == commands


async def test_the_example_deployer_writes_and_removes_its_record(tenant, tmp_path):
    try:
        assert (
            await follow_page("guides/writing-a-deployer.md", tenant.plane, tmp_path, tenant.namespace) == 5
        )
    finally:
        with suppress(OSError):
            os.kill(int((tmp_path / "dns.pid").read_text()), signal.SIGTERM)
    assert not list(tmp_path.glob("*.hosts"))


async def test_a_viewer_sees_installations_and_no_targets(tenant, tmp_path):
    assert await follow_page("reference/security.md", tenant.plane, tmp_path, tenant.namespace) == 3
