"""Tests of behaviour that Gardener Landscaper's blueprints rely on and its guided tour does not cover."""

import json
from datetime import timedelta

import pytest

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase, TransitionTimes
from tests.builders import blueprint, child, data_object, installation, item, secret
from tests.engine.test_growth import cluster_with, finish, settle
from tests.offline import configs, echo_imports, simulate

DESCRIPTOR = {
    "component": {
        "name": "example.com/app",
        "version": "1.0.0",
        "repositoryContexts": [{"baseUrl": "old.test"}, {"baseUrl": "new.test"}],
        "resources": [
            {
                "name": "image",
                "type": "ociImage",
                "extraIdentity": {"arch": arch},
                "access": {"type": "ociRegistry", "imageReference": f"r.test:5000/app:{arch}"},
            }
            for arch in ("amd64", "arm64")
        ]
        + [{"name": "odd", "type": "blob", "access": {"type": "s3", "bucket": "b"}}],
    }
}
MOCK = f"{names.GROUP}/mock"


def go(text, name=None):
    return {"type": "GoTemplate", "template": text} | ({"name": name} if name else {})


def with_condition(config, name="main"):
    return go(f"deployItems:\n- name: {name}\n  type: {MOCK}\n  config: {config}\n")


def config_of(execution, **wired):
    files = blueprint(deployExecutions=[execution], imports=list(wired.get("values", ())))
    return configs(simulate(installation("app", files, componentDescriptor={"inline": DESCRIPTOR}, **wired)))[
        "app/main"
    ]


def test_every_execution_sees_the_component_the_blueprint_and_whole_targets():
    fields = {
        "cd": ".cd.component.name",
        "components": "len .components.components",
        "blueprint": "(index .blueprint.imports 0).name",
        "definition": ".componentDescriptorDef.inline.component.version",
        "hasBlueprintDef": 'hasKey . "blueprintDef"',
        "target": (
            "list .imports.cluster.kind .imports.cluster.metadata.name "
            ".imports.cluster.spec.config.kubeconfig"
        ),
    }
    assert config_of(
        with_condition(
            "{" + ", ".join(f"{key}: {{{{ {action} | toJson }}}} " for key, action in fields.items()) + "}"
        )
    ) == {
        "cd": "example.com/app",
        "components": 1,
        "blueprint": "cluster",
        "definition": "1.0.0",
        "hasBlueprintDef": True,
        "target": ["Target", "cluster", "x"],
    }


@pytest.mark.parametrize(
    ("in_go", "in_spiff", "value"),
    [
        (
            '(getResource .cd "name" "image" "arch" "arm64").access.imageReference',
            'getResource(cd, "name", "image", "arch", "arm64").access.imageReference',
            "r.test:5000/app:arm64",
        ),
        ('(getResource "name" "odd").access.bucket', 'getResource("name", "odd").access.bucket', "b"),
        ('getResources .cd "type" "ociImage" | len', 'length(getResources(cd, "type", "ociImage"))', 2),
        ("(getRepositoryContext .cd).baseUrl", "getRepositoryContext(cd).baseUrl", "new.test"),
        ('parseOCIRef "h:5000/a:1"', 'parseOCIRef("h:5000/a:1")', ["h:5000/a", "1"]),
        ('ociRefRepo "h/a@sha256:0"', 'ociRefRepo("h/a@sha256:0")', "h/a"),
        ('ociRefVersion "h/a@sha256:0"', 'ociRefVersion("h/a@sha256:0")', "sha256:0"),
    ],
)
def test_landscapers_functions_work_in_both_engines(in_go, in_spiff, value):
    structured = {"deployItems": [{"name": "main", "type": MOCK, "config": {"v": f"(( {in_spiff} ))"}}]}
    assert config_of(with_condition(f"{{v: {{{{ {in_go} | toJson }}}} }}")) == {"v": value}
    assert config_of({"type": "Spiff", "template": structured}) == {"v": value}


def test_results_of_several_executions_are_appended_and_exports_merged():
    spiff = {"type": "Spiff", "template": f"helper: b\ndeployitems:\n- name: (( helper ))\n  type: {MOCK}\n"}
    exporting = [go("exports: {a: first, b: first}"), go("exports: {b: second}")]
    ports = [{"name": "a"}, {"name": "b"}]
    first = blueprint(
        deployExecutions=[with_condition("{}", "a"), spiff], exportExecutions=exporting, exportPorts=ports
    )
    result = simulate(
        installation("one", first, exports={"a": "a", "b": "b"}),
        installation("two", echo_imports("a", "b"), imports={"a": "a", "b": "b"}),
    )
    assert configs(result) == {"one/a": {}, "one/b": None, "two/main": {"a": "first", "b": "second"}}
    assert result.warnings == []


def test_a_missing_value_fails_any_but_an_import_execution():
    tolerant = echo_imports(importExecutions=[go("bindings: {x: {{ .imports.nope }} }")])
    assert configs(simulate(installation("app", tolerant))) == {"app/main": {"x": "<no value>"}}
    assert (
        "<no value>"
        in simulate(
            installation("app", blueprint(deployExecutions=[with_condition("{x: {{ .nope }} }")]))
        ).errors[0]
    )


def test_export_executions_see_the_whole_scope_twice_and_mappings_see_the_exports():
    text = (
        "exports:\n  out: [{{ .dataobjects.own }}, {{ .values.dataobjects.inner }}, {{ "
        ".values.targets.cluster.kind }}]"
    )
    inner = child("inner", blueprint(exports={"out": "from-child"}), exports={"out": "inner"})
    first = blueprint(
        imports=["own"], subinstallations=[inner], exportExecutions=[go(text)], exportPorts=[{"name": "out"}]
    )
    mappings = {"mapped": {"all": "(( exports.out ))", "first": "(( out[0] ))"}}
    one = installation(
        "one", first, values={"own": "mine"}, exports={"mapped": "k"}, exportDataMappings=mappings
    )
    assert configs(simulate(one, installation("two", echo_imports("k"), imports={"k": "k"}))) == {
        "two/main": {"k": {"all": ["mine", "from-child", "Target"], "first": "mine"}}
    }


def test_import_mappings_are_spiff_and_can_take_the_name_that_they_read():
    mappings = {"a": '(( a "-" other-name ))', "b": {"literal": [1]}, "c": "(( ~~ ))"}
    files = echo_imports("a", "b", {"name": "c", "required": False, "default": {"value": "unset"}})
    app = installation("app", files, imports={"a": "#a", "other-name": "other"}, importDataMappings=mappings)
    assert configs(simulate(app, data_object("a", "x"), data_object("other", "y"))) == {
        "app/main": {"a": "x-y", "b": {"literal": [1]}, "c": "unset"}
    }


def test_what_a_mapping_makes_from_a_secret_is_sensitive_in_children_too():
    files = blueprint(
        imports=["url"], subinstallations=[child("part", echo_imports("url"), imports={"url": "url"})]
    )
    app = installation(
        "app",
        files,
        imports={"p": {"secretRef": {"name": "s", "key": "p"}}},
        importDataMappings={"url": "(( base64(p) ))"},
    )
    assert configs(simulate(app, secret("s", p="hunter222"))) == {"app/part/main": {"url": "***"}}


def test_a_target_export_may_say_configuration_and_carry_labels():
    text = (
        "exports:\n  t: {type: kubernetes-cluster, configuration: {a: 1}, labels: {l: v}, annotations: "
        "{note: text}}"
    )
    maker = installation(
        "maker",
        blueprint(
            exportExecutions=[go(text)], exportPorts=[{"name": "t", "targetType": "kubernetes-cluster"}]
        ),
    )
    maker["spec"]["exports"] = {"targets": [{"name": "t", "target": "Not A Name"}]}
    user = installation(
        "user",
        blueprint(deployExecutions=[with_condition("{{ toJson .imports.cluster }}")]),
        target="Not A Name",
    )
    shown = configs(simulate(maker, user))["user/main"]
    assert shown["spec"] == {"type": names.KUBERNETES_CLUSTER, "config": {"a": 1}}
    assert shown["metadata"]["name"] == names.data_object_name("", "Not A Name")
    assert shown["metadata"]["annotations"] == {"note": "text"}
    assert (
        shown["metadata"]["labels"].items()
        >= {
            "l": "v",
            f"data.{names.GROUP}/source": "Inst.maker",
            f"data.{names.GROUP}/sourceType": "export",
        }.items()
    )


def test_validate_lists_everything_that_is_not_supported_at_once():
    executions = [
        go('{{ generateImageOverwrite "x" }}'),
        {"type": "Spiff", "template": {"a": '(( exec("ls") ))', "b": '(( write("f", 1) ))'}},
    ]
    files = blueprint(deployExecutions=executions)
    result = simulate(installation("app", files, importDataMappings={"x": '(( env("HOME") ))'}))
    for cause in ("generateImageOverwrite", "exec()", "write()", "env()"):
        assert cause in "\n".join(result.errors)


def test_a_pointer_may_lack_its_slash_and_json_schema_is_no_stray_field():
    pointers = [{"$ref": "#definitions/port"}, {"$ref": "#definition/misspelt"}]
    schema = {"definitions": {"port": {"type": "integer"}}, "allOf": pointers}
    files = echo_imports(
        {"name": "x", "schema": schema}, jsonSchema="https://json-schema.org/draft/2019-09/schema"
    )
    fitting = simulate(installation("app", files, values={"x": 80}))
    assert (configs(fitting), fitting.warnings) == ({"app/main": {"x": 80}}, [])
    assert 'is not of type "integer"' in simulate(installation("app", files, values={"x": "80"})).errors[0]


def evaluated(action, descriptor=DESCRIPTOR, **fields):
    files = blueprint(deployExecutions=[with_condition(f"{{v: {{{{ {action} | toJson }}}} }}")], **fields)
    result = simulate(installation("app", files, componentDescriptor={"inline": descriptor}))
    return result.errors[0] if result.errors else configs(result)["app/main"]["v"]


def test_a_descriptor_of_v3alpha1_is_seen_in_its_own_schema_unless_the_blueprint_chooses():
    own = dict(DESCRIPTOR["component"])
    newer = {
        "apiVersion": "ocm.software/v3alpha1",
        "spec": {"resources": own.pop("resources")},
        "metadata": own,
    }
    fields = 'list .cd.metadata.name (len .cd.spec.resources) (getResource .cd "name" "odd").type'
    assert evaluated(fields, newer) == ["example.com/app", 3, "blob"]
    assert evaluated(fields, annotations={"ocmSchemaVersion": "ocm.software/v3alpha1"}) == evaluated(
        fields, newer
    )
    assert evaluated("keys .cd | sortAlpha", newer, annotations={"ocmSchemaVersion": "v2"}) == [
        "component",
        "meta",
    ]


def test_a_resource_is_named_by_a_url_an_object_or_its_yaml():
    key = evaluated('getResourceKey "cd://resources/odd"')
    assert evaluated('getResourceKey (dict "resource" (dict "name" "odd"))') == key
    assert evaluated('getResourceKey "resource:\\n  name: odd"') == key
    assert 'no component reference "db"' in evaluated(
        'getResourceKey "{resource: {name: a}, referencePath: [{name: db}]}"'
    )
    assert "looks like {resource:" in evaluated('getResourceKey (dict "name" "odd")')
    arm = "r.test:5000/app:arm64"
    assert evaluated('getImageReference (dict "resource" (dict "name" "image" "arch" "arm64"))') == arm
    assert evaluated('getImageReference .cd "name" "image" "arch" "arm64"') == arm
    assert "has no imageReference" in evaluated('getImageReference "cd://resources/odd"')


def test_the_binding_blueprint_has_the_fields_of_the_installations_spec():
    assert evaluated("list (keys .blueprint.inline.filesystem) (keys .blueprintDef)") == [
        ["blueprint.yaml"],
        ["inline"],
    ]


def test_links_in_an_inline_blueprint_are_followed_within_it():
    def link(to):
        return {"$type": "symlink", "value": to}

    files = {
        "real": {"a": "text"},
        "folder": link("real"),
        "in": {"up": link("../folder/a"), "root": link("/real/a")},
    }
    assert (
        evaluated('list (readFile "in/up" | toString) (readFile "in/root" | toString)', files=files)
        == ["text"] * 2
    )
    assert "leads out of its folder" in evaluated("1", files={"out": link("../etc/passwd")})


def test_spiff_keeps_what_is_marked_as_state_from_run_to_run():
    config = {"kept": "(( &state(imports.x) ))", "new": "(( imports.x ))"}
    execution = {
        "type": "Spiff",
        "template": {"deployItems": [{"name": "main", "type": MOCK, "config": config}]},
    }
    files, cluster = blueprint(deployExecutions=[execution], imports=["x"]), cluster_with([])
    for value in ("first", "second"):
        wanted = installation("app", files, values={"x": value})
        cluster.put(wanted | {"metadata": {"name": "app", "namespace": "ns"}})
        settle(cluster)
        (job,) = cluster.all(DeployItem)
        finish(cluster, job)
    # What only the state still holds is sensitive.
    stored = cluster.objects[Secret, Key("ns", job.spec.config_ref.name)]
    assert json.loads(content_of(stored)["config"]) == {"kept": "first", "new": "second"}


@pytest.mark.parametrize("schedule", [{"every": "1h"}, {"cron": "0 * * * *"}])
@pytest.mark.parametrize("ending", [Phase.SUCCEEDED, Phase.FAILED])
@pytest.mark.parametrize("others", [1, 20])
def test_continuous_reconcile_repeats_only_its_own_item(schedule, ending, others):
    items = [item(f"other-{number}") for number in range(others)]
    cluster = cluster_with(
        [installation("app", blueprint(*items, item("main", continuousReconcile=schedule)))]
    )
    start = cluster.now = cluster.now.replace(minute=0, second=0, microsecond=0)
    settle(cluster)
    for job in cluster.all(DeployItem):
        ended = job.replace(status=job.status.replace(transition_times=TransitionTimes(finished_time=start)))
        finish(cluster, ended, ending if job.short_name == "main" else Phase.SUCCEEDED)
    settle(cluster)
    subject = Installation, Key("ns", "app")
    resting = cluster.decide(subject)
    assert (resting.writes, resting.requeue_at) == ([], start + timedelta(hours=1))
    cluster.now, cluster.queued[subject] = resting.requeue_at, None
    settle(cluster)
    assert [each.short_name for each in cluster.all(DeployItem) if each.status.job_open] == ["main"]


def test_a_bad_schedule_of_an_item_is_refused():
    files = blueprint(item("main", continuousReconcile={"cron": "often"}))
    assert '"often" is not a cron schedule' in simulate(installation("app", files)).errors[0]
