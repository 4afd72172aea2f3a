"""Offline, placeholders excuse only those errors that real values could fix."""

import pytest

from tests.builders import blueprint, installation, relay, typed_item
from tests.offline import simulate


def exporter(engine, text):
    files = blueprint(
        typed_item("mock"),
        exportPorts=[{"name": "out"}],
        exportExecutions=[{"name": "it", "type": engine, "template": text}],
    )
    return installation("app", files, exports={"out": "out"})


def importer(engine, text):
    files = blueprint(imports=["db"], deployExecutions=[{"name": "it", "type": engine, "template": text}])
    return installation("db", relay("db"), exports={"out": "db"}), installation(
        "app", files, imports={"db": "db"}
    )


@pytest.mark.parametrize(
    ("engine", "value", "message"),
    [
        ("Jinja", "{{ nope }}", "'nope' is undefined"),
        ("Jinja", "{{ deployitems.main.host.name }}:{{ nope.port }}", "'nope' is undefined"),
        ("Jinja", "{{ deployitems.main.host }}:{{ imports.port }}", 'there is no key "port"'),
        ("Jinja", "{{ values.deployitems.mian.host }}", 'did you mean "main"'),
        ("Jinja", "[{{ deployitems.main.host }}", "not valid YAML"),
        ("GoTemplate", "{{ .nope }}", "a value is missing"),
        ("GoTemplate", "{{ .deployitems.main.host }}:{{ .imports.port }}", "a value is missing"),
        ("GoTemplate", "{{ .deployitems.mian.host }}", "host"),
        ("GoTemplate", "[{{ .deployitems.main.host }}", "not valid YAML"),
        ("Spiff", "(( [deployitems.main.host, nope] ))", '"nope" is not defined'),
        ("Spiff", "(( deployitems.mian.host ))", 'did you mean "main"'),
    ],
)
def test_a_mistake_in_an_export_template_is_an_error(engine, value, message):
    (error,) = simulate(exporter(engine, f"exports:\n  out: {value}\n")).errors
    assert message in error


@pytest.mark.parametrize(
    ("engine", "value"),
    [
        ("Jinja", "{{ deployitems.main.host.name | b64decode }}"),
        ("Jinja", "{{ (deployitems.main.raw | from_yaml).host }}{{ nope | default('') }}"),
        ("GoTemplate", "{host: {{ .deployitems.main.host }}}"),
        ("GoTemplate", "{{ .deployitems.main.host }}{{ .imports.optional | default 80 }}"),
        ("GoTemplate", '{{ if .nope }}x{{ end }}{{ index .deployitems "main" "host" }}'),
        ("Spiff", "(( deployitems.main.host.name || nope ))"),
    ],
)
def test_what_only_a_deployer_knows_is_no_error(engine, value):
    assert simulate(exporter(engine, f"exports:\n  out: {value}\n")).errors == []


@pytest.mark.parametrize(
    ("engine", "text", "message"),
    [
        ("Jinja", "deployItems:\n- name: {{ imports.db }}\n   type: [\n", "not valid YAML"),
        ("Jinja", "deployItems: [{name: {{ nope }} }]", "'nope' is undefined"),
        ("GoTemplate", "deployItems:\n- name: {{ .imports.db }}\n   type: [\n", "not valid YAML"),
        ("GoTemplate", "deployItems:\n- name: {{ .imports.bd }}\n", "a value is missing"),
    ],
)
def test_a_mistake_in_a_deploy_template_is_an_error_though_its_imports_are_placeholders(
    engine, text, message
):
    (error,) = simulate(*importer(engine, text)).errors
    assert message in error


@pytest.mark.parametrize(
    ("engine", "text"),
    [
        ("Jinja", "deployItems: [{name: {{ imports.db.host }} }]"),
        ("Jinja", "deployItems: []\n{{ imports.db | raw_yaml }}\n"),
        ("GoTemplate", "deployItems: []\n{{ .imports.db }}\n"),
    ],
)
def test_an_error_that_a_real_import_could_fix_is_a_warning(engine, text):
    result = simulate(*importer(engine, text))
    assert result.errors == []
    assert "may not happen in a cluster" in result.warnings[-1]
