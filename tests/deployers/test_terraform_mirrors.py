"""The chart's `providerMirror`, as a folder and as a server."""

import os
import ssl
import zipfile

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.testing import running
from landscaper.testing.probe import Probe
from tests.remotes import serving
from tests.tenant import PATIENCE

MODULE = 'resource "random_id" "it" { byte_length = 4 }'


@pytest.mark.parametrize("kind", ["filesystem", "network"])
async def test_providers_come_from_the_mirror(control_plane, namespace, tmp_path, pki, kind):
    plugins = control_plane.tools.parent / "plugins"
    (program,) = plugins.glob("registry.opentofu.org/hashicorp/random/*/*/terraform-provider-*")
    version, platform = program.parts[-3:-1]
    with zipfile.ZipFile(tmp_path / "it.zip", "w") as archive:
        archive.write(program, program.name)
    pages = {
        "index.json": {"versions": {version: {}}},
        f"{version}.json": {"archives": {platform: {"url": "it.zip"}}},
    }

    async def mirror(request):
        name = request.path.removeprefix("/mirror/registry.opentofu.org/hashicorp/random/")
        return web.json_response(pages[name]) if name in pages else web.FileResponse(tmp_path / name)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    async with serving(mirror, tls) as port:
        environment = {
            "LANDSCAPER_TERRAFORM_MIRROR": f"https://127.0.0.1:{port}/mirror"
            if kind == "network"
            else str(plugins),
            "SSL_CERT_FILE": str(pki / "ca.crt"),
            "TF_CLI_CONFIG_FILE": os.devnull,
        }
        spec = {"type": f"{names.GROUP}/terraform", "config": {"files": {"main.tf": MODULE}}}
        async with (
            running(
                control_plane, "deployer", "terraform", f"--namespaces={namespace}", environment=environment
            ),
            Probe(control_plane.client, namespace, PATIENCE).created(spec) as probe,
        ):
            status = (await probe.run_job())[-1].status
    assert status.phase == "Succeeded", status.message
