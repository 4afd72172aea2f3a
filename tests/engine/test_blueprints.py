"""Tests of a blueprint's imports, exports, scopes and schemas, rendered without a cluster."""

import pytest

from landscaper.api import names
from tests.builders import (
    blueprint,
    child,
    data_object,
    installation,
    item,
    jinja,
    ours,
    relay,
    secret,
    target,
    template,
)
from tests.offline import configs, echo_imports, simulate

OPTIONAL = {
    "name": "tls",
    "required": False,
    "imports": [{"name": "cert"}, {"name": "port", "required": False, "default": {"value": 443}}],
}


def test_conditional_imports_count_only_once_their_owner_is_given():
    assert configs(simulate(installation("app", echo_imports(OPTIONAL)))) == {"app/main": {}}
    given = installation("app", echo_imports(OPTIONAL), values={"tls": True, "cert": "c"})
    assert configs(simulate(given)) == {"app/main": {"tls": True, "cert": "c", "port": 443}}
    assert (
        'requires the import "cert"'
        in simulate(installation("app", echo_imports(OPTIONAL), values={"tls": True})).errors[0]
    )


def test_a_default_applies_to_optional_imports_only():
    assert (
        'requires the import "x"'
        in simulate(installation("app", echo_imports({"name": "x", "default": {"value": 1}}))).errors[0]
    )


def test_a_child_wired_to_an_absent_optional_import_gets_its_own_default():
    inner = echo_imports({"name": "x", "required": False, "default": {"value": "own"}})
    outer = blueprint(
        imports=[{"name": "x", "required": False}],
        subinstallations=[child("part", inner, imports={"x": "x"})],
    )
    assert configs(simulate(installation("app", outer))) == {"app/part/main": {"x": "own"}}
    assert configs(simulate(installation("app", outer, values={"x": 1}))) == {"app/part/main": {"x": 1}}


def test_import_executions_add_bindings_in_order_and_can_refuse():
    steps = [
        *jinja("bindings: {double: {{ imports.x * 2 }}}"),
        *jinja("errors: {{ ['too big'] if imports.double > 9 else [] }}"),
    ]
    files = echo_imports("x", importExecutions=steps)
    assert configs(simulate(installation("app", files, values={"x": 2}))) == {
        "app/main": {"x": 2, "double": 4}
    }
    assert simulate(installation("app", files, values={"x": 5})).errors[0].endswith(": too big")


def test_each_level_has_its_own_scope():
    def level(name):
        parts = [
            child("source", relay(name), exports={"out": "key"}),
            child("user", echo_imports("x"), imports={"x": "key"}),
        ]
        return blueprint(subinstallations=parts)

    result = simulate(
        installation("app", blueprint(subinstallations=[child("a", level("a")), child("b", level("b"))])),
        data_object("key", "root"),
    )
    assert (
        configs(result).items() >= {"app/a/user/main": {"x": "a()"}, "app/b/user/main": {"x": "b()"}}.items()
    )


def test_target_lists_and_maps_reach_items_and_children():
    ports = [{"name": "all", "type": "targetList"}, {"name": "named", "type": "targetMap"}]
    items = (
        item("by-index") | {"target": {"import": "all", "index": 1}},
        item("by-key") | {"target": {"import": "named", "key": "x"}},
    )
    whole = child("whole", blueprint(*items, imports=ports), target="all[0]")
    whole["imports"]["targets"] += [
        {"name": "all", "targetListRef": "all"},
        {"name": "named", "targetMapRef": "named"},
    ]
    root = installation(
        "app",
        blueprint(imports=ports, subinstallations=[whole, child("one", relay("one"), target="named[x]")]),
    )
    root["spec"]["imports"]["targets"] += [
        {"name": "all", "targets": ["a", "b"]},
        {"name": "named", "targetMap": {"x": "c"}},
    ]
    result = simulate(root, *(target(name, {"kubeconfig": name}) for name in "abc"))
    chosen = {
        each["metadata"]["annotations"][names.PATH]: each["spec"]["target"]["name"] for each in result.items
    }
    assert chosen == {"app/whole/by-index": "b", "app/whole/by-key": "c", "app/one/main": "c"}


def test_templated_children_and_files_of_the_blueprint():
    text = "subinstallations:\n{% for n in range(2) %}\n"
    text += "- {name: p{{ n }}, blueprint: {path: part}, values: {x: {{ n }}},"
    text += " imports: {targets: [{name: cluster, target: cluster}]}}\n{% endfor %}"
    static = template(child("static", {}, values={"x": "s"}) | {"blueprint": {"path": "part"}})
    files = blueprint(
        subinstallationExecutions=jinja(text),
        subinstallations=[{"file": "static.yaml"}],
        files={"part": echo_imports("x"), "static.yaml": static},
    )
    assert configs(simulate(installation("app", files))) == {
        "app/p0/main": {"x": 0},
        "app/p1/main": {"x": 1},
        "app/static/main": {"x": "s"},
    }


def test_schemas_refer_to_local_types_and_files_and_the_error_names_the_exporter():
    files = echo_imports(
        {"name": "db", "schema": {"$ref": "local://dbEndpoint"}},
        localTypes={
            "dbEndpoint": {"properties": {"port": {"$ref": "blueprint://types.json#/definitions/port"}}}
        },
        files={"types.json": '{"definitions": {"port": {"type": "integer"}}}'},
    )
    result = simulate(installation("app", files, imports={"db": "db"}), data_object("db", {"port": "5432"}))
    assert result.errors == [
        'app: import "db" does not fit its schema at .port: "5432" is not of type "integer"\n'
        "  from the DataObject/db"
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("a: [1]\n", {"a": [1]}),
        ("'004'", "004"),
        ("pass #word\n", "pass #word"),
        ("*star", "*star"),
        ("!bang", "!bang"),
        ("-----BEGIN-----\nabc\n-----END-----\n", "-----BEGIN-----\nabc\n-----END-----\n"),
    ],
)
def test_stored_text_is_yaml_but_plain_text_stays_whole(text, value):
    stored = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"k": text}}
    app = installation("app", echo_imports("x"), imports={"x": {"configMapRef": {"name": "m", "key": "k"}}})
    assert configs(simulate(app, stored)) == {"app/main": {"x": value}}


def test_offline_rendering_hides_sensitive_values_and_what_is_made_from_them():
    config = {
        "plain": "visible",
        "direct": "{{ imports.p }}",
        "derived": '{{ ("u:" ~ imports.p) | b64encode }}',
    }
    app = installation(
        "app",
        blueprint(item("main", **config), imports=["p"]),
        imports={"p": {"secretRef": {"name": "s", "key": "p"}}},
    )
    shown = configs(simulate(app, secret("s", p="hunter22")))["app/main"]
    assert (shown["plain"], shown["direct"], shown["derived"].rstrip("=")) == ("visible", "***", "***")


def a_child(name="a", **wired):
    return child(name, relay(name), **wired)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"blueprint.yml": ""}, 'there is no file "blueprint.yaml" (did you mean "blueprint.yml"?)'),
        ({"blueprint.yaml": "imports:\n\t- a"}, "blueprint.yaml:2: YAML is indented with spaces"),
        ({"blueprint.yaml": "imports:\n- nam: a"}, "blueprint.yaml:2: imports[0].name is missing"),
        (
            blueprint(deployExecutions=jinja("a: 1\nb: {{ imports.clustre }}\n")),
            'blueprint.yaml:9: there is no key "clustre" (did you',
        ),
        (blueprint(deployExecutions=jinja("a: 1\n{% if %}\n")), "blueprint.yaml:9: Expected an expression"),
        (blueprint(deployExecutions=jinja("deployitems: []")), 'did you mean "deployItems"'),
        (
            blueprint(deployExecution=jinja("a: 1")),
            'deployExecution is not a known field (did you mean "deployExecutions"?)',
        ),
        (
            blueprint(deployExecutions=[{"type": "Jinja", "file": "f"}], files={"f": "\n"}),
            "f: the template is empty",
        ),
        (blueprint(item("a"), item("a")), 'the item name "a" is given 2 times'),
        (blueprint(item("a", depends_on=["b"]), item("b", depends_on=["a"])), "items form a cycle"),
        (blueprint(item("a", depends_on=["nope"])), '"nope", which is no item'),
        (blueprint(item("a", timeout="soon")), "must be a duration"),
        (blueprint(item("a") | {"hook": {"when": "preUpgrade"}}), "its hook could never run"),
        (blueprint(item("a") | {"target": {"import": "other"}}), '"other" is no target import'),
        (
            blueprint(imports=[{"name": "x", "required": False, "schema": {"$ref": "file:///etc/passwd"}}]),
            "cannot follow the reference",
        ),
        (
            blueprint(imports=[{"name": "x", "required": False, "schema": {"type": "text"}}]),
            "no valid JSON Schema",
        ),
        (blueprint(subinstallations=[a_child(imports={"x": "nope"})]), '"nope" is neither a data import'),
        (
            blueprint(subinstallations=[a_child(dependsOn=["b"]), a_child("b", dependsOn=["a"])]),
            "sub-Installations form a cycle",
        ),
        (
            blueprint(subinstallations=[a_child(exports={"out": "k"}), a_child("b", exports={"out": "k"})]),
            'both export "k"',
        ),
        (blueprint(subinstallations=[a_child(exports={"other": "k"})]), 'no data export "other"'),
        (
            blueprint(subinstallations=[a_child() | {"blueprint": {"path": "../up"}}]),
            "leads out of its folder",
        ),
        (
            blueprint(subinstallations=[a_child() | {"blueprint": {"path": "."}}]),
            "does a blueprint call itself?",
        ),
    ],
)
def test_a_broken_blueprint_names_its_cause(files, cause):
    assert cause in "\n".join(simulate(installation("app", files)).errors)


@pytest.mark.parametrize(
    ("schema", "fitting", "other"),
    [
        ({"type": "integer"}, 2.0, True),
        ({"type": "boolean"}, False, 0),
        ({"type": "object"}, {}, []),
        ({"type": "string", "minLength": 2}, "ab", "a"),
    ],
)
def test_a_type_is_checked_as_json_schema_defines_it(schema, fitting, other):
    files = echo_imports({"name": "it", "schema": schema})
    assert not simulate(installation("app", files, values={"it": fitting})).errors
    assert "does not fit its schema" in simulate(installation("app", files, values={"it": other})).errors[0]


def test_text_that_looks_like_a_placeholder_stays_as_it_is():
    posing = "\ue000000000000\ue001"
    text = "deployItems: [{name: main, type: t, config: {a: POSING, b: POSING{{ 1 }}}}]"
    files = blueprint(deployExecutions=jinja(text.replace("POSING", posing)))
    assert configs(simulate(installation("app", files))) == {"app/main": {"a": posing, "b": f"{posing}1"}}


def test_an_export_that_breaks_its_schema_fails():
    files = blueprint(exports={"out": "text"}, exportPorts=[{"name": "out", "schema": {"type": "integer"}}])
    assert (
        'export "out" does not fit its schema'
        in simulate(installation("app", files, exports={"out": "k"})).errors[0]
    )


def test_a_target_of_the_wrong_type_is_refused():
    result = simulate(
        installation("app", relay("app"), target="dns"),
        ours("Target", "dns", spec={"type": "example.com/dns"}),
    )
    assert "must be a Target of type landscaper.gardener.cloud/kubernetes-cluster" in result.errors[0]


def test_verification_is_never_ignored():
    assert (
        "spec.verification needs spec.componentDescriptor"
        in simulate(installation("app", relay("app"), verification={"signatureName": "s"})).errors[0]
    )


def test_an_unknown_field_warns_with_its_line_and_does_not_fail():
    result = simulate(installation("app", blueprint(item("main"), jsonSchemaVersio="x")))
    assert len(result.items) == 1
    assert 'jsonSchemaVersio is not a known field (did you mean "jsonSchemaVersion"?)' in result.warnings[0]


@pytest.mark.parametrize("text", ["0123456", "1.10", "", "pass: word", "no"])
def test_an_import_that_wants_a_string_gets_the_stored_text(text):
    stored = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"k": text}}
    files = echo_imports({"name": "x", "schema": {"type": "string"}})
    app = installation("app", files, imports={"x": {"configMapRef": {"name": "m", "key": "k"}}})
    assert configs(simulate(app, stored)) == {"app/main": {"x": text}}


def test_an_export_from_an_item_that_does_not_exist_is_found_offline():
    files = blueprint(item("main"), exports={"out": "{{ deployitems.mian.a }}"})
    assert 'did you mean "main"' in simulate(installation("app", files, exports={"out": "k"})).errors[0]
