"""Tests of pushing OCM components to a registry and installing from them."""

import hashlib
import json
import os

import aiohttp
import pytest

from landscaper.api import names
from landscaper.formats import yaml
from landscaper.formats.archives import unpack
from landscaper.formats.folders import Folder
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.build.checkouts import write_folder
from landscaper.sources.oci.registry import IMAGE_MANIFEST, Reference, Repository, described
from landscaper.sources.ocm.components import repository_of
from tests.builders import (
    blueprint,
    chart,
    config_map,
    installation,
    item,
    ours,
    secret,
    typed_item,
    unplaced,
    wiring,
)
from tests.remotes import PASSWORD, USER, archive
from tests.tenant import landscaper

APP, LIB = "example.com/app", "example.com/lib"
BLUEPRINT = "landscaper.gardener.cloud/blueprint"


def blueprint_with_value(value, **fields):
    return blueprint(item("main", config_map("it", v=value)), **fields)


def component(name, version="1.0.0", references=(), **inputs):
    resources = [
        {"name": key, "type": BLUEPRINT, "input": {"type": kind, "path": path, "compress": kind == "dir"}}
        for key, (kind, path) in inputs.items()
    ]
    referred = [{"name": "lib", "componentName": other, "version": "1.0.0"} for other in references]
    return {
        "name": name,
        "version": version,
        "provider": {"name": "test"},
        "resources": resources,
        "componentReferences": referred,
    }


@pytest.fixture
def push(tenant, registry, tmp_path):
    async def pushing(files, *components, to="", flags=(), expect=0, host=registry.host, **options):
        write_folder(
            Folder.from_inline(files | {"c.yaml": yaml.dump({"components": list(components)})}), tmp_path
        )
        ran = await landscaper(
            "push", tmp_path / "c.yaml", "--to", f"{host}/{tenant.namespace}{to}", *flags, **options
        )
        assert ran.status == expect, ran.err
        return ran

    return pushing


def repository(tenant, host, path=""):
    return {"type": "OCIRegistry", "baseUrl": host, "subPath": tenant.namespace + path}


def app(name="app", version="1.0.0", **ref):
    spec = {
        "componentDescriptor": {"ref": {"componentName": APP, "version": version} | ref},
        "blueprint": {"ref": {"resourceName": "blueprint"}},
    }
    return ours("Installation", name, spec=spec | wiring())


async def test_push_writes_the_layout_of_the_ocm_tool_and_never_overwrites_by_accident(
    tenant, registry, push
):
    one = component(APP, "1.0.0+7", blueprint=("dir", "b"))
    assert "is pushed" in (await push({"b": blueprint_with_value("one")}, one)).out
    base = f"http://{registry.host}/v2/{tenant.namespace}/component-descriptors/{APP}"
    async with aiohttp.ClientSession(raise_for_status=True, headers={"Accept": IMAGE_MANIFEST}) as session:

        async def read(path):
            return await (await session.get(f"{base}/{path}")).read()

        manifest = json.loads(await read("manifests/1.0.0.build-7"))
        config = json.loads(await read(f"blobs/{manifest['config']['digest']}"))
        descriptor = yaml.load(
            unpack(await read(f"blobs/{manifest['layers'][0]['digest']}")).text("component-descriptor.yaml")
        )
    assert manifest["config"]["mediaType"] == "application/vnd.ocm.software.component.config.v1+json"
    assert config["componentDescriptorLayer"] == manifest["layers"][0]
    assert (
        manifest["layers"][0]["mediaType"] == "application/vnd.ocm.software.component-descriptor.v2+yaml+tar"
    )
    (resource,) = descriptor["component"]["resources"]
    assert (resource["access"]["localReference"], resource["relation"]) == (
        manifest["layers"][1]["digest"],
        "local",
    )
    assert (descriptor["meta"], descriptor["component"]["provider"]) == ({"schemaVersion": "v2"}, "test")

    assert "is unchanged" in (await push({}, one)).out
    assert "exists with other content" in (await push({"b": blueprint_with_value("two")}, one, expect=1)).err
    assert "resource is not a known field" in (await push({}, one | {"resource": []}, expect=1)).err
    assert "nowhere is no folder" in (await push({}, component(APP, x=("dir", "nowhere")), expect=1)).err


async def test_push_fills_in_variables_as_text_and_refuses_one_without_a_value(push):
    open_version = component(APP, "${VERSION}") | {"labels": [{"name": "script", "value": "$${HOME}"}]}
    assert "give it with --set VERSION=VALUE" in (await push({}, open_version, expect=1)).err
    assert f"{APP}:1.10 is pushed" in (await push({}, open_version, flags=["--set=VERSION=1.10"])).out
    spelt_out = open_version | {"version": "1.10", "labels": [{"name": "script", "value": "${V}"}]}
    assert "is unchanged" in (await push({}, spelt_out, flags=["--set=V=${HOME}"])).out


async def test_push_asks_dockers_credential_helper(registry, push, tmp_path):
    responses = {
        "good": f"echo '{json.dumps({'Username': USER, 'Secret': PASSWORD})}'",
        "empty": "echo credentials not found in native keychain; exit 1",
        "locked": "echo the keychain is locked; exit 1",
    }
    for name, answer in responses.items():
        helper = tmp_path / f"docker-credential-{name}"
        helper.write_text(f'#!/bin/sh\ntest "$1 $(cat)" = "get {registry.guarded}" || exit 9\n{answer}')
        helper.chmod(0o700)
    environment = os.environ | {"DOCKER_CONFIG": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    for config, status, said in (
        ({"credsStore": "empty"}, 1, "wrong or missing credentials"),
        ({"credsStore": "locked"}, 1, "the keychain is locked"),
        ({"credsStore": "absent"}, 1, "docker-credential-absent, which is not installed"),
        ({"credsStore": "locked", "credHelpers": {registry.guarded: "good"}}, 0, "is pushed"),
    ):
        (tmp_path / "config.json").write_text(json.dumps(config))
        ran = await push({}, component(APP), expect=status, host=registry.guarded, env=environment)
        assert said in ran.out + ran.err


async def test_a_version_is_fetched_once_with_the_pull_secret_and_again_when_forced(
    tenant, registry, push, tmp_path
):
    (tmp_path / "config.json").write_text(registry.pull_secret[".dockerconfigjson"])
    guarded = {"host": registry.guarded, "env": os.environ | {"DOCKER_CONFIG": str(tmp_path)}}
    files = blueprint(item("main", config_map("{{ installation.name }}", v="one")))
    await push({"b": files}, component(APP, blueprint=("dir", "b")), **guarded)
    context = ours("Context", "default", repositoryContext=repository(tenant, registry.guarded))
    await tenant.put(context, app())
    await tenant.fails("app", "wrong or missing credentials")
    assert (await tenant.cli("wait", "app")).status == 1
    await tenant.deploy(
        secret("pull", **registry.pull_secret), context | {"registryPullSecrets": [{"name": "pull"}]}, app()
    )

    changed = {"blueprint.yaml": files["blueprint.yaml"].replace("v: one", "v: two")}
    await push({"b": changed}, component(APP, blueprint=("dir", "b")), flags=["--overwrite"], **guarded)
    await tenant.deploy(app("second"))
    assert await tenant.data("second") == {"v": "one"}
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")
    assert await tenant.data("app") == {"v": "two"}


async def test_schemas_content_and_charts_resolve_across_component_references(tenant, registry, push):
    text = f"""
deployItems:
- name: main
  type: {names.GROUP}/helm
  target: {{import: cluster}}
  config:
    name: it
    namespace: {tenant.namespace}
    chart: {{resourceRef: {{{{ getResourceKey "cd://componentReferences/lib/resources/chart" }}}} }}
    values:
      v: {{{{ (getComponent .cd "name" "lib").component.name }}}}
        {{{{ getResourceContent "cd://resources/note" }}}}
"""
    port = {"name": "port", "schema": {"$ref": "cd://componentReferences/lib/resources/schema"}}
    files = {
        "b": blueprint(imports=[port], deployExecutions=[{"type": "GoTemplate", "template": text}]),
        "chart": chart(it=unplaced(config_map("it", v="{{ .Values.v }}"))),
        "schema.json": '{"$ref": "cd://resources/inner"}',
        "inner.json": '{"type": "integer"}',
        "note.txt": "noted",
    }
    lib = component(
        LIB, chart=("helm", "chart"), schema=("file", "schema.json"), inner=("file", "inner.json")
    )
    await push(
        files, component(APP, references=[LIB], blueprint=("dir", "b"), note=("file", "note.txt")), lib
    )
    own = app(repositoryContext=repository(tenant, registry.host))
    await tenant.put(own | {"spec": own["spec"] | {"values": {"port": "80"}}})
    await tenant.fails("app", '"80" is not of type "integer"')
    await tenant.deploy(own | {"spec": own["spec"] | {"values": {"port": 80}}})
    assert await tenant.data("it") == {"v": f"{LIB} noted"}


async def test_resolvers_and_overwrites_redirect_a_component(tenant, registry, push):
    part = {
        "name": "part",
        "blueprint": {"ref": "cd://componentReferences/lib/resources/blueprint"},
    } | wiring()
    await push(
        {"b": blueprint(subinstallations=[part])}, component(APP, references=[LIB], blueprint=("dir", "b"))
    )
    versions = (component(LIB, version, blueprint=("dir", "lib")) for version in ("1.0.0", "2.0.0", "3.0.0"))
    await push({"lib": blueprint_with_value("{{ cd.component.version }}")}, *versions, to="/libs")
    resolvers = [
        {"repository": repository(tenant, registry.host, "/libs"), "prefix": LIB},
        {"repository": repository(tenant, registry.host), "priority": 1},
    ]
    settings = {
        "type": "generic.config.ocm.software/v1",
        "configurations": [{"type": "ocm.config.ocm.software", "resolvers": resolvers}],
    }
    context = ours("Context", "default", ocmConfig={"name": "ocm"})
    await tenant.put(app())
    await tenant.fails("app", "neither it nor its Context has a repositoryContext")
    await tenant.deploy(context, config_map("ocm", **{".ocmconfig": yaml.dump(settings)}), app())
    assert await tenant.data("it") == {"v": "1.0.0"}

    overwrites = [
        {"source": {"componentName": LIB}, "substitution": {"version": version}}
        for version in ("2.0.0", "3.0.0")
    ]
    await tenant.deploy(
        ours("ComponentVersionOverwrites", "newer", overwrites=overwrites),
        context | {"componentVersionOverwrites": "newer"},
        app(),
    )
    assert await tenant.data("it") == {"v": "2.0.0"}
    await tenant.put(app(version="9.9.9"))
    await tenant.fails("app", f"component {APP}:9.9.9: ")


@pytest.mark.parametrize("form", ["cnudie", "json", "v3alpha1", "inline"])
async def test_old_and_new_component_formats_are_read(tenant, registry, form):
    content, context = (
        archive(blueprint_with_value(form)),
        {"type": "ociRegistry", "baseUrl": f"{registry.host}/{tenant.namespace}"},
    )
    blob = described("application/vnd.gardener.landscaper.blueprint.layer.v1.tar+gzip", content)
    await registry.push(f"{tenant.namespace}/blueprint", "1", content)
    access = {
        "cnudie": {"type": "localOciBlob", "digest": blob["digest"]},
        "inline": {
            "type": "ociRegistry",
            "imageReference": f"{registry.host}/{tenant.namespace}/blueprint:1",
        },
    }.get(form, {"type": "localBlob/v1", "localReference": blob["digest"].replace(":", ".")})
    named, resources = (
        {"name": APP, "version": "1.0.0"},
        {"resources": [{"name": "blueprint", "type": "blueprint", "access": access}]},
    )
    descriptor = (
        {"metadata": named, "spec": resources} if form == "v3alpha1" else {"component": named | resources}
    )
    layer = json.dumps(descriptor).encode(), "application/vnd.ocm.software.component-descriptor.v2+json"
    if form == "cnudie":
        layer = (
            archive({"component-descriptor.yaml": yaml.dump(descriptor)}),
            "application/vnd.gardener.cloud.cnudie.component-descriptor.v2+yaml+tar",
        )
    config = json.dumps({"componentDescriptorLayer": described(*layer[::-1])}).encode()
    manifest = {
        "schemaVersion": 2,
        "mediaType": IMAGE_MANIFEST,
        "config": described("application/vnd.gardener.cloud.cnudie.component.config.v1+json", config),
        "layers": [described(*layer[::-1]), blob],
    }
    reference = Reference.parse(f"{context['baseUrl']}/component-descriptors/{APP}")
    await Repository(reference, Credentials(), AccessPolicy(), False).push(
        "1.0.0", json.dumps(manifest).encode(), [config, layer[0], content]
    )
    wanted = app(repositoryContext=context)
    if form == "inline":
        wanted["spec"]["componentDescriptor"] = {"inline": descriptor}
    await tenant.deploy(wanted)
    assert await tenant.data("it") == {"v": form}


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"type": "dockermulti", "variants": ["a:1"]}, "the input type dockermulti copies images"),
        (
            {"type": "helm", "path": "a", "helmRepository": "https://charts.test"},
            "an access of the type helm",
        ),
    ],
)
async def test_push_names_the_inputs_that_it_does_not_copy(push, given, advice):
    wanted = component(APP) | {"resources": [{"name": "it", "type": "ociImage", "input": given}]}
    assert advice in (await push({}, wanted, expect=1)).err


def test_a_component_name_can_be_mapped_to_its_digest():
    context = {"type": "ociRegistry", "baseUrl": "r.test/all", "componentNameMapping": "sha256-digest"}
    assert repository_of(context, APP) == f"r.test/all/{hashlib.sha256(APP.encode()).hexdigest()}"


async def test_the_helm_deployer_looks_up_a_chart_from_a_resource(tenant, registry, push):
    await push(
        {"chart": chart(it=unplaced(config_map("it", v="found")))}, component(LIB, chart=("helm", "chart"))
    )
    wanted = {
        "componentName": LIB,
        "version": "1.0.0",
        "repositoryContext": repository(tenant, registry.host),
    }
    given = {"fromResource": {"ref": wanted, "resourceName": "chart"}}
    helm = typed_item("helm", chart=given, namespace=tenant.namespace)
    helm["config"] |= {"name": "it", "continuousReconcile": {"every": "1s"}}
    await tenant.put(installation("app", blueprint(helm)))
    await tenant.holds("it", v="found")
    first = await tenant.job_id("app/main")
    (name,) = (each["metadata"]["name"] for each in await tenant.all("DeployItem"))
    await tenant.until(
        "DeployItem", name, lambda obj: obj["status"].get("jobIDFinished") not in (None, first)
    )
    await tenant.delete("app")
    await tenant.gone("app")
