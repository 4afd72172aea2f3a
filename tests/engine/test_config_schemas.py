"""Tests of how rendered items are checked against their deployers' schemas, without a cluster."""

import enum
from datetime import timedelta
from typing import Annotated, Literal

import pytest
from pydantic import BeforeValidator, ConfigDict, Field

from landscaper.api.kinds.deployer_schema import ClusterDeployerSchema
from landscaper.api.meta.parsing import parse
from landscaper.base.errors import BadInput
from landscaper.engine.simulation.configs import check_blueprint_configs
from landscaper.engine.simulation.offline import render_offline
from landscaper.formats import yaml
from landscaper.jobs.config_schema import config_schema
from landscaper.operations.files.schemas import offline_schemas
from landscaper.sdk import Config, GuardsData
from landscaper.sources.blueprint_folders import packed_folder
from tests.builders import (
    blueprint,
    child,
    config_map,
    installation,
    item,
    ours,
    secret,
    target,
    typed_item,
)
from tests.offline import call

INSTALLED = offline_schemas([], [], [])
CUSTOM = "example.com/custom"


class Level(enum.IntEnum):
    LOW = 1


class Disk(Config):
    model_config = ConfigDict(extra="forbid")

    size: int = Field(10, ge=8)
    retain: GuardsData[bool] = False


class Bucket(Config):
    kind: Literal["bucket"]


class Queue(Config):
    kind: Literal["queue"]


class CustomConfig(Config):
    host: str = Field("a", pattern="^[a-z]+$")
    token: str = "from-the-environment"
    disk: Disk | None = None
    disks: dict[str, Disk] = Field(default_factory=dict)
    zones: Annotated[set[str], BeforeValidator(lambda it: it.split(",") if isinstance(it, str) else it)] = (
        Field(default_factory=set)
    )
    ratio: float = 1
    level: Level = Level.LOW
    pause: timedelta = timedelta()
    store: Annotated[Bucket | Queue, Field(discriminator="kind")] | None = None


def published(schema):
    return ClusterDeployerSchema.model_validate(
        {"metadata": {"name": "it"}, "spec": {"type": CUSTOM, "schema": schema}}
    )


def checked(*objects, schemas=None):
    everything = [target("cluster", {"kubeconfig": "x", "token": "inline-token"}), *objects]
    placed = [obj | {"metadata": obj["metadata"] | {"namespace": "ns"}} for obj in everything]
    return render_offline(
        placed, call, [*INSTALLED, *map(published, schemas or [config_schema(CustomConfig)])]
    )


def custom(**config):
    return {"name": "main", "type": CUSTOM, "config": config}


def app(main, ports=(), **wired):
    return installation("app", blueprint(main, imports=ports), **wired)


CM = config_map("it")
ALL_CLAIMS = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}


@pytest.mark.parametrize(
    ("main", "field", "meant"),
    [
        (typed_item("terraform", aproval="always"), "config.aproval", "approval"),
        (typed_item("terraform", APPROVAL="always"), "config.APPROVAL", "approval"),
        (item("main", {"manifest": CM, "polcy": "keep"}), "config.manifests[0].polcy", "policy"),
        (item("main", fromSource={"ploicy": "keep"}), "config.fromSource.ploicy", "policy"),
        (item("main", recreat=True), "config.recreat", "recreate"),
        (typed_item("helm", deletionGroup=[]), "config.deletionGroup", "deletionGroups"),
        (item("main", deletion_groups=[]), "config.deletion_groups", "deletionGroups"),
        (
            item(
                "main", deletionGroups=[{"customResourceGroup": {"resources": [ALL_CLAIMS | {"name": "a"}]}}]
            ),
            "config.deletionGroups[0].customResourceGroup.resources[0].name",
            "names",
        ),
        (custom(disks={"a": {"retian": True}}), "config.disks.a.retian", "retain"),
        (item("main") | {"onDelet": {}}, "deployItems[0].onDelet", "onDelete"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_near_miss_of_a_field_that_guards_data_is_an_error_even_beside_placeholders(main, field, meant):
    result = checked(app(main, ["x"], imports={"x": "elsewhere"}))
    assert f'{field} is not a known field (did you mean "{meant}"?)' in result.errors[0]


@pytest.mark.parametrize(
    ("main", "warning"),
    [
        (item("main", CM, kubeconfig="x"), "config.kubeconfig is not a known field"),
        (item("main", CM, deleteTimeout="5m"), "config.deleteTimeout is not a known field"),
        (
            item("main", CM, readinessChecks={"timeout": "5m"}),
            "config.readinessChecks.timeout is not a known field",
        ),
        (custom(disk={"colour": 1}), "config.disk.colour is not a known field"),
    ],
)
def test_a_field_of_gardener_or_a_stray_one_for_a_third_party_only_warns(main, warning):
    result = checked(app(main))
    assert (result.errors, result.warnings) == ([], [f"app/main: {warning}"])


@pytest.mark.parametrize(
    ("main", "field"),
    [
        (typed_item("helm", valeus={}), 'config.valeus is not a known field (did you mean "values"?)'),
        (typed_item("helm", replicaCount=3), "config.replicaCount is not a known field"),
        (typed_item("helm", chart={"ref": "example.com/a", "version": "1"}), "config.chart.version is not"),
        (typed_item("helm", helmDeploymentConfig={"upgrade": {"atmoic": True}}), "upgrade.atmoic is not"),
        (typed_item("helm", helmDeploymentConfig={"uninstall": {"noHooks": True}}), "uninstall.noHooks is"),
        (item("main", CM, namspace="shop"), "config.namspace is not"),
        (item("main", CM, prune=False), "config.prune is not"),
        (typed_item("terraform", vars={}), "config.vars is not"),
        (typed_item("container", image="a", arg=[]), "config.arg is not"),
        (typed_item("mock", exports={}), "config.exports is not"),
        (item("main", CM) | {"dependOn": ["other"]}, "deployItems[0].dependOn is not"),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_any_other_unknown_field_of_a_built_in_item_is_an_error(main, field):
    assert any(field in error for error in checked(app(main)).errors)


@pytest.mark.parametrize(
    ("main", "error"),
    [
        (
            typed_item("terraform", approval="alwys"),
            'approval must be one of "never", "destructive", "always", not "alwys"',
        ),
        (
            typed_item("terraform", driftInterval="1 hour"),
            'driftInterval must be a duration like 90s, 5m or 1h30m, not "1 hour"',
        ),
        (typed_item("helm"), "name is missing"),
        (item("main", recreate="maybe"), 'recreate must be true or false, not "maybe"'),
        (custom(disk={"size": 1}), 'disk.size must satisfy "minimum: 8", not 1'),
        (custom(disk=[]), "disk must be a map, not this list"),
    ],
)
def test_a_wrong_value_is_an_error_that_names_the_rule(main, error):
    assert checked(app(main)).errors == [f"app/main: config.{error}"]


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        0,
        1,
        9,
        9.0,
        9.5,
        "1",
        "9",
        " 9 ",
        "9.5",
        "1e3",
        "Yes",
        "OFF",
        "a",
        "a,b",
        "",
        ["a", "a"],
        {},
    ],
)
def test_the_schema_refuses_nothing_that_the_model_accepts(value):
    configs = [{name: value} for name in CustomConfig.model_fields]
    configs += [{"disk": {name: value}} for name in Disk.model_fields] + [{"store": {"kind": "queue"}}]
    accepted = [each for each in configs if not isinstance(call(parse_custom, each), BadInput)]
    items = [custom(**each) | {"name": f"item-{index}"} for index, each in enumerate(accepted)]
    result = checked(installation("app", blueprint(*items)))
    assert (len(result.items), result.errors, result.warnings) == (len(accepted), [], [])


def parse_custom(config):
    return parse(CustomConfig, config, [])


def test_the_short_forms_of_the_built_in_deployers_fit():
    selector = {"apiVersion": "v1", "kind": "ConfigMap", "name": "it"}
    checks = {"custom": [{"name": "a", "resourceSelector": selector}]}
    main = item("main", CM, ignoreFields=[".data.a"], readinessChecks=checks, exports=None)
    result = checked(app(main))
    assert (len(result.items), result.errors, result.warnings) == (1, [], [])


def test_a_published_schema_holds_no_defaults():
    assert "from-the-environment" not in str(config_schema(CustomConfig))


NUMBER = {"name": "x", "schema": {"type": "integer"}}
SHAPED = {"name": "x", "schema": {"properties": {"size": {"type": "integer"}}}}


@pytest.mark.parametrize(
    ("main", "port"),
    [
        (custom(host="{{ imports.x }}"), "x"),
        (custom(host="db.{{ imports.x }}"), "x"),
        (custom(host="{{ imports.x | b64encode }}"), "x"),
        (custom(disk="{{ imports.x }}"), "x"),
        (custom(disk="{{ imports.x }}"), SHAPED),
        (custom(disk={"size": "{{ imports.x }}"}), NUMBER),
        (custom(store={"kind": "{{ imports.x }}"}), "x"),
    ],
)
def test_a_placeholder_fits_any_schema_also_in_a_child_or_a_fleet(main, port):
    root = app(main, [port], imports={"x": "elsewhere"})
    part = child("part", blueprint(main, imports=[port]), imports={"x": "x"})
    parent = installation(
        "parent", blueprint(imports=[port], subinstallations=[part]), imports={"x": "elsewhere"}
    )
    fleet = ours("Fleet", "all", spec={"members": [{"name": "a"}], "template": root["spec"]})
    result = checked(root, parent, fleet)
    assert (len(result.items), result.errors, result.warnings) == (3, [], [])


def test_beside_a_placeholder_wrong_text_is_an_error_and_a_wrong_number_only_warns():
    main = custom(host="UPPER", disk={"size": "{{ imports.x + 1 }}"})
    result = checked(app(main, [NUMBER], imports={"x": "elsewhere"}))
    assert result.errors == ['app/main: config.host must match ^[a-z]+$, not "UPPER"']
    assert "not 2; this may depend on values that are not known yet" in result.warnings[0]


def test_no_sensitive_value_or_key_is_shown():
    main = custom(
        host="{{ imports.x | upper }}",
        disk={"size": "{{ imports.x }}", "{{ imports.x | b64encode }}": 1},
        disks={"{{ imports.x }}": {"retian": True}},
    )
    wired = {"x": {"secretRef": {"name": "it", "key": "password"}}}
    result = checked(secret("it", password="hunter2"), app(main, ["x"], imports=wired))
    assert sorted(each.removeprefix("app/main: config.") for each in result.errors) == [
        "disk.size must be an integer, not ***",
        'disks.***.retian is not a known field (did you mean "retain"?); ignoring it could lose data',
        "host must match ^[a-z]+$, not ***",
    ]
    assert "app/main: config.disk.*** is not a known field" in result.warnings
    inline = checked(app(custom(host="{{ imports.cluster.spec.config.token }}")))
    assert inline.errors == ["app/main: config.host must match ^[a-z]+$, not ***"]


def test_a_schema_by_hand_can_forbid_or_allow_other_fields_and_still_guard_data():
    keep = {"$ref": "#/$defs/keep"}
    schema = {"properties": {"keep": keep}, "$defs": {"keep": {"x-landscaper-guards-data": True}}}
    stray, near = app(custom(other=1)), app(custom(keeep=1))
    assert checked(stray, schemas=[schema | {"additionalProperties": False}]).errors == [
        "app/main: config.other is not a known field"
    ]
    permissive = [schema | {"additionalProperties": True}]
    assert checked(stray, schemas=permissive).warnings == []
    assert 'did you mean "keep"' in checked(near, schemas=permissive).errors[0]


def test_of_two_versions_of_a_deployer_either_may_accept_a_field():
    old = {"properties": {"mode": {"enum": ["a"]}}}
    new = {"properties": {"mode": {"enum": ["a", "b"]}, "keep": {"x-landscaper-guards-data": True}}}
    fine = checked(app(custom(mode="b", keep=True)), schemas=[old, new])
    assert (fine.errors, fine.warnings) == ([], [])
    assert len(checked(app(custom(mode="c", keeep=True)), schemas=[old, new]).errors) == 2


def test_a_reference_to_another_document_is_not_followed(tmp_path):
    (file := tmp_path / "nothing.json").write_text("false")
    for schema in ({"$ref": file.as_uri()}, {"$schema": file.as_uri()}, {"type": "thing"}):
        result = checked(app(custom(a=1)), schemas=[schema])
        assert result.errors == []
        assert f"was not checked: the schema of {CUSTOM} cannot be used" in result.warnings[0]


def test_gardeners_public_blueprints_have_no_errors_in_their_configurations(corpus):
    files = [each for each in corpus.rglob("blueprint.yaml") if yaml.load(each.read_text())]
    found = [
        finding
        for file in files
        for finding in check_blueprint_configs((str(file), packed_folder(file.parent), INSTALLED))
    ]
    assert len(files) > 20
    assert [str(each) for each in found if each.refuses] == []
