"""Tests that a blueprint from a preview's branch uses only what the Fleet's template gives it."""

from pathlib import Path
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel

from landscaper.api import names
from landscaper.api.files.blueprint import InstallationTemplate, ItemTemplate, TargetTemplate
from landscaper.base.errors import BadInput
from landscaper.engine.blueprint.functions import NAMES
from landscaper.engine.inputs.snapshots import PreviewGrant
from landscaper.engine.render.previews import Access
from landscaper_deployers.common.references import Reference
from landscaper_deployers.container.config import ContainerConfig
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.manifest.config import ManifestConfig
from landscaper_deployers.mock import MockConfig
from landscaper_deployers.terraform.config import SecretKey, TerraformConfig
from tests.builders import (
    blueprint,
    child,
    config_map,
    item,
    ours,
    secret,
    source,
    target,
    typed_item,
    wiring,
)
from tests.promotion.test_generated_members import members
from tests.promotion.test_previews import MOCK, fleet, listed, named

FROM_BRANCH = {"blueprint": {"source": {"name": "repo", "path": "shop"}}}
AS_PART = {"source": {"name": "repo"}, "target": "cluster", "parts": {"shop": {"blueprint": "./shop"}}}
IDLE = typed_item("mock")
IDENTITY = {"serviceAccount": "admin", "aws": {"roleArn": "arn:aws:iam::123456789012:role/admin"}}
FORGED = '{{ getOidcKubeconfig("issuer", "client", dict(metadata=dict(name="prod"))) }}'


def reading(name, key):
    """An item that names a Secret as a Terraform item does. The stand-in for the deployers runs no such."""
    env = [{"name": "IT", "secretRef": {"name": name, "key": key}}]
    return typed_item("terraform", "late", env=env) | {"hook": {"when": "preDelete"}}


def exporting(**fields):
    ports = [{"name": "made", "targetType": "kubernetes-cluster"}]
    exported = {"made": fields.get("whole") or {"type": names.KUBERNETES_CLUSTER} | fields}
    inner = child("inner", blueprint(exports=exported, exportPorts=ports))
    return blueprint(
        subinstallations=[inner | {"exports": {"targets": [{"name": "made", "target": "made"}]}}]
    )


async def test_a_branch_reads_a_secret_only_once_the_template_imports_it(tenant, repository):
    copies = [{"original": {"kind": "Secret", "name": "production"}, "name": "copy"}]
    await repository.commit({"README.md": ""})
    await repository.git("switch", "--create", "preview/a")
    await repository.commit({"shop": blueprint(item("main", copies=copies, namespace=tenant.namespace))})
    await repository.git("switch", "main")
    repo = source("repo", git={"url": str(repository.folder), "ref": "main"})
    await tenant.put(secret("production", password="s3cret"), repo, fleet(template=FROM_BRANCH | wiring()))
    assert "template.imports.data" in await tenant.fails("app", 'the Secret "production"', "Fleet")
    assert await tenant.get("Secret", "copy") is None
    granted = wiring({"production": {"secretRef": {"name": "production"}}})
    await tenant.deploy(fleet(template=FROM_BRANCH | granted))
    assert await tenant.get("Secret", "copy")


async def preview_of(in_memory, files, template=None):
    await in_memory.commit({"shop": files})
    others = secret("db", user="shop", password="s3cret"), target("prod", {"kubeconfig": "of production"})
    await in_memory.put(*others, fleet(template=template or FROM_BRANCH | wiring()))
    await listed(in_memory, a={"shop": files})


def nested(files):
    return blueprint(subinstallations=[child("inner", files)])


@pytest.mark.parametrize(
    ("files", "asked"),
    [
        (blueprint(reading("db", "user")), 'the key "user" of the Secret "db"'),
        (nested(nested(blueprint(reading("db", "user")))), 'the key "user" of the Secret "db"'),
        (
            {"blueprint.yaml": "parts: {it: {manifests: [], substituteFrom: [{kind: ConfigMap, name: c}]}}"},
            'the ConfigMap "c"',
        ),
        (blueprint(IDLE | {"target": {"name": "prod"}}), 'the Target "prod"'),
        (blueprint(item("main", config_map("it", stolen=FORGED))), 'the Target "prod"'),
        (exporting(config=FORGED), 'the Target "prod"'),
        (blueprint(IDLE | {"source": {"name": "other"}}), 'the Source "other"'),
        ({"blueprint.yaml": "parts: {it: {blueprint: it, source: other}}"}, 'the Source "other"'),
        (blueprint(IDLE | {"type": "example.com/own"}), "the deployer example.com/own"),
        (blueprint(IDLE | {"labels": {names.BOOTSTRAP: "true"}}), "Landscaper's own label"),
        (exporting(secretRef={"name": "db"}), 'the Secret "db"'),
        (exporting(config={"selfConfig": {"serviceAccount": {"name": "admin"}}}), "a Target that logs in"),
        (exporting(configuration={"oidcConfig": {}}), "a Target that logs in"),
        (exporting(identity=IDENTITY), "a Target that logs in"),
        (exporting(config="mine", labels={"stage": "prod"}), "labels or annotations on a Target"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
async def test_a_branch_reaches_nothing_by_naming_it(in_memory, files, asked):
    await preview_of(in_memory, files)
    await in_memory.fails("app", f"it asks for {asked}", "Fleet")


async def test_a_branch_uses_and_passes_on_what_it_is_given(in_memory):
    await in_memory.put(target("cluster", {"selfConfig": {"serviceAccount": {"name": "previews"}}}))
    own = IDLE | {"target": {"name": "cluster"}, "source": {"name": "repo", "path": "shop"}}
    for files in blueprint(own), exporting(whole="{{ imports.cluster }}"), exporting(config="a kubeconfig"):
        await preview_of(in_memory, files)
        await in_memory.succeeded("app", kind="Fleet")


async def test_a_part_is_granted_the_keys_in_its_own_values_for_as_long_as_they_are_there(in_memory):
    def template(**values):
        beside = {"type": IDLE["type"], "config": {"export": {"it": "${{ secrets.db.password }}"}}}
        return AS_PART | {"parts": {"shop": {"blueprint": "./shop", "values": values}, "beside": beside}}

    def files(key):
        return blueprint(imports=["user"], subinstallations=[child("inner", blueprint(reading("db", key)))])

    await preview_of(in_memory, files("password"), template(user="${{ secrets.db.user }}"))
    await in_memory.fails("app", "give the part ${{ secrets.db.password }} in `values`", "Fleet")
    await listed(in_memory, a={"shop": files("user")})
    await in_memory.succeeded("app", kind="Fleet")
    await in_memory.put(fleet(template=template(user="nobody")))
    await in_memory.fails("app", 'it asks for the key "user"', "Fleet")


async def test_a_blueprint_that_is_not_from_the_branch_may_name_anything(in_memory):
    files = nested(blueprint(reading("db", "password")))
    await preview_of(in_memory, files)
    await in_memory.fails("app", "it asks for", "Fleet")
    await in_memory.put(fleet(template={"blueprint": {"inline": {"filesystem": files}}} | wiring()))
    await in_memory.succeeded("app", kind="Fleet")
    await in_memory.at_rest()


async def test_a_mapping_cannot_replace_an_exported_target(in_memory):
    forged = {"made": {"type": names.KUBERNETES_CLUSTER, "secretRef": {"name": "db"}}}
    ports = [{"name": "made", "targetType": "kubernetes-cluster"}]
    inner = child("inner", blueprint(exports={"made": {"type": names.KUBERNETES_CLUSTER}}, exportPorts=ports))
    inner |= {"exportDataMappings": forged, "exports": {"targets": [{"name": "made", "target": "made"}]}}
    await preview_of(in_memory, blueprint(subinstallations=[inner]))
    await in_memory.fails("app", "exportDataMappings can give only data", "Fleet")


async def test_a_branch_gets_neither_the_name_nor_the_export_key_of_another_root(in_memory):
    def root(name, **spec):
        return ours("Installation", name, spec={"target": "cluster", "parts": {"db": MOCK}} | spec)

    await in_memory.commit({"deploy/it.yaml": "main"})
    await in_memory.put(root("app-live"), root("app", publish={"url-prod": "of production"}), fleet())
    part = names.part_name("app", "db").removeprefix("app-")
    await listed(in_memory, **dict.fromkeys(["live", "prod", "orphaned", part], "it"))
    await in_memory.succeeded("app", kind="Fleet")
    assert len(await members(in_memory)) == 4
    assert await in_memory.get("Installation", "app-orphaned") is None
    assert await in_memory.exported("url-prod") == "of production"


async def test_a_preview_keeps_a_name_without_a_hash_and_does_not_run_again(in_memory, monkeypatch):
    await in_memory.commit({"deploy/it.yaml": "main"})
    with monkeypatch.context() as earlier:
        earlier.setattr(names, "unchosen_name", "-".join)
        await in_memory.put(fleet())
        await listed(in_memory, a="a1")
    before = await in_memory.get("Installation", "app-a")
    await listed(in_memory, a="a1", b="b1")
    assert sorted(await members(in_memory)) == ["a", named("b")]
    assert await in_memory.get("Installation", "app-a") == before


def naming_configs(annotation, field=""):
    """Yields a configuration for each field of a model that names an object of the item's namespace."""
    if field in ("targetName", "serviceAccountName"):
        yield "other"
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if issubclass(annotation, Reference | SecretKey):
            yield {"kind": "Secret", "name": "other", "key": "it"}
        annotation.model_rebuild()
        for inner in annotation.model_fields.values():
            yield from ({inner.alias: found} for found in naming_configs(inner.annotation, inner.alias))
    else:
        for found in (found for argument in get_args(annotation) for found in naming_configs(argument)):
            yield [found] if get_origin(annotation) is tuple else found


@pytest.mark.parametrize("model", [ManifestConfig, HelmConfig, TerraformConfig, ContainerConfig])
def test_every_option_of_a_built_in_deployer_that_names_an_object_is_checked(model):
    access, configs = Access(PreviewGrant(source="repo", from_branch=True), []), list(naming_configs(model))
    assert configs
    for config in configs:
        with pytest.raises(BadInput, match=r'it asks for .*"other"'):
            access.check_item(ItemTemplate(name="it", type=IDLE["type"], config=config))
    in_target = {"kind": "Secret", "name": "other", "namespace": "shop"}
    harmless = {"values": {"secretRef": {"name": "other"}}, "valuesFrom": [in_target]}
    access.check_item(ItemTemplate(name="it", type=IDLE["type"], config=harmless))


def fields_of(annotation):
    """Yields `Model.field` for each field at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        for field in annotation.model_fields.values():
            yield f"{annotation.__name__}.{field.alias}"
            yield from fields_of(field.annotation)
    for argument in get_args(annotation):
        yield from fields_of(argument)


def test_a_new_field_is_not_open_to_branches_by_accident():
    """If a new field can name an object of the namespace, check it in `Access`. Then add it to the list."""
    models = ManifestConfig, HelmConfig, TerraformConfig, ContainerConfig, MockConfig
    models += ItemTemplate, InstallationTemplate, TargetTemplate
    found = {field for model in models for field in fields_of(model)} | {f"{name}()" for name in NAMES}
    lines = Path(__file__).with_name("judged_for_previews.txt").read_text().splitlines()
    listed_fields = {f"{model}.{field}" for model, *fields in map(str.split, lines[:-1]) for field in fields}
    assert found - listed_fields - set(lines[-1].split()) == set()
