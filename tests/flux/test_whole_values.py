"""A variable's value arrives whole, except in what Flux has deployed otherwise."""

import base64
import json

from tests.builders import blueprint, chart, config_map, installation, secret, source, unplaced, workload
from tests.flux.files import flux_program, imported, objects_in, text
from tests.flux.test_import import kustomization, placed
from tests.flux.test_items import plain, release
from tests.sources.test_sources import folder_item

AWKWARD = [
    *("#x", "&x", ">x", "*x", "!x", "017", "2.10", "1.0", "1e3", "0x1f", "12345678", "yes", "null", "", "3"),
    *("one\ntwo\nthree\n", " padded ", "a: b", "a #b", "[1, 2]", '{"a": 1}', "'quoted'", "${V0}"),
]
VALUES = {f"V{index}": value for index, value in enumerate(AWKWARD)}
VARIABLES = {name: f"${{{name}}}" for name in VALUES}
FROM_SECRET = {"substituteFrom": [{"kind": "Secret", "name": "values"}]}


async def test_values_arrive_whole_in_manifests(tenant, repository):
    web = unplaced(workload("web"))
    web["spec"] |= {"replicas": "${count}", "paused": "${paused}"}
    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "COUNT", "value": "${count}"}]
    await repository.commit({"app/all.yaml": f"{plain('shown', **VARIABLES)}---\n{text(web)}"})
    options = FROM_SECRET | {"substitute": {"count": 0, "paused": "false"}}
    await tenant.deploy(
        secret("values", **VALUES),
        source("platform", git={"url": str(repository.folder)}),
        installation("app", blueprint(folder_item("app", fromSource=options))),
    )
    assert await tenant.data("shown") == VALUES
    spec = (await tenant.get("Deployment", "web"))["spec"]
    assert (spec["replicas"], spec["template"]["spec"]["containers"][0]["env"][0]["value"]) == (0, "0")


async def test_values_arrive_whole_in_a_chart_and_in_its_patches(tenant):
    printed = {name: f"x{{{{ .Values.{name} | toString | b64enc }}}}" for name in VALUES}
    files = chart(shown=unplaced(config_map("shown", **printed)), it=unplaced(config_map("patched")))
    patch = json.dumps([{"op": "add", "path": "/data", "value": VARIABLES}])
    stage = {"patches": [{"target": {"name": "patched"}, "patch": patch}]}
    await tenant.deploy(
        secret("values", **VALUES), release(files, values=VARIABLES, postRender=stage, **FROM_SECRET)
    )
    shown = await tenant.data("shown")
    assert {name: base64.b64decode(value[1:]).decode() for name, value in shown.items()} == VALUES
    assert await tenant.data("patched") == VALUES


async def test_an_imported_stack_keeps_what_flux_has_deployed(tenant, repository):
    values = {"quoted": '"017"', "lines": "one\ntwo", "comment": "a #b"}
    shown = config_map("shown", **{name: f"${{{name}}}" for name in values})
    await repository.commit(
        {
            "cluster/all.yaml": text(kustomization("apps", postBuild={"substitute": values})),
            "apps/it.yaml": text(placed(shown, tenant.namespace)),
        }
    )
    flags = "--dry-run", "--path=apps", "--kustomization-file=cluster/all.yaml"
    (built,) = objects_in(await flux_program("build", "kustomization", "apps", *flags, cwd=repository.folder))
    assert built["data"] == {"quoted": "017", "lines": "onetwo", "comment": "a"}
    ran, _ = await imported(repository.folder / "cluster", "--target=cluster")
    # The imports of earlier releases lack this field.
    earlier = "".join(line for line in ran.out.splitlines(keepends=True) if "substituteAs" not in line)
    for stack in (ran.out, earlier):
        assert (await tenant.cli("apply", "-f", "-", stdin=stack.encode())).status == 0
        await tenant.succeeded("apps")
        assert await tenant.data("shown") == built["data"]
