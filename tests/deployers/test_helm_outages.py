"""Tests that helm's error for a failing API server counts as transient, whichever request fails."""

import itertools
from contextlib import suppress

import pytest
from aiohttp import web

from landscaper.formats.folders import Folder
from landscaper.sdk import TryAgain
from landscaper.sources.build.checkouts import write_folder
from landscaper_deployers.helm.rendering import _error_from
from tests.builders import chart, config_map, unplaced
from tests.production.faults.chaos import write_admin_kubeconfig
from tests.production.proxy import Proxy, proxy_for
from tests.tenant import run


@pytest.mark.parametrize("status", [200, 500, 503])
async def test_helm_is_tried_again_if_the_api_server_fails_in_the_middle(
    plane, tmp_path, monkeypatch, status
):
    forward, kubeconfig, errors = Proxy._forward, tmp_path / "kubeconfig", set()
    found = "{{ len (lookup `v1` `ConfigMap` `default` ``) }}"
    write_folder(Folder.from_inline(chart(it=unplaced(config_map("it", v=f"n{found}")))), tmp_path / "chart")

    async def fail_later(proxy, request, *rest):
        if next(requests) < good_requests:
            return await forward(proxy, request, *rest)
        if status != 200:
            return web.Response(status=status)
        response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": "100"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(b"{")
            request.transport.close()
        return response

    monkeypatch.setattr(Proxy, "_forward", fail_later)
    await write_admin_kubeconfig(plane, kubeconfig)
    async with proxy_for(plane) as proxy:
        kubeconfig.write_text(proxy.redirect(kubeconfig.read_text()))
        for good_requests in range(100):  # noqa: B007
            requests = itertools.count()
            ran = await run(
                *(plane.tools / "helm", "template", "app", tmp_path / "chart", "--dry-run=server"),
                *("--take-ownership", "--disable-openapi-validation"),
                env={"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path), "KUBECACHEDIR": "/dev/null"},
            )
            if not ran.status:
                break
            errors.add(ran.err)
    assert not ran.status
    assert len(errors) > 1
    assert not [each for each in errors if not isinstance(_error_from(each), TryAgain)]
