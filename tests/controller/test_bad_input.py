"""Tests that bad input gets a clear error and that sensitive values stay in Secrets."""

import base64

import pytest

from landscaper.formats import yaml
from landscaper.kube.errors import Invalid
from tests.builders import (
    blueprint,
    child,
    config_map,
    installation,
    item,
    jinja,
    kube,
    ours,
    relay,
    secret,
    target,
    template,
)


async def test_invalid_output_names_file_and_line_and_leaves_what_is_deployed(tenant):
    await tenant.deploy(installation("app", relay("app")))
    before = await tenant.get("DeployItem", "app/main")
    text = "deployItems:\n{% for n in range(3) %}\n- name: a{{ n }}\n{% endfor %}\n- name: b\n   type: x: y\n"
    executions = [{"name": "main", "type": "Jinja", "file": "deploy.j2"}]
    await tenant.put(installation("app", blueprint(deployExecutions=executions, files={"deploy.j2": text})))
    said = await tenant.fails("app", "app: deploy.j2:6: the rendered text is not valid YAML")
    assert said.endswith("     9 | - name: b\n>   10 |    type: x: y\n    11 | ")
    await tenant.deploy(installation("app", relay("app")))
    assert await tenant.get("DeployItem", "app/main") == before


TWICE = {"twice": "(( |n|->n == 0 ? 0 :twice(n - 1) + twice(n - 1) ))", "a": "(( twice(40) ))"}
DOUBLING = {"a": f'(( sum[{list(range(40))}|"x"|text,n|->text text] ))'}


@pytest.mark.parametrize(
    ("engine", "text", "cause"),
    [
        (
            "Jinja",
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "5 seconds",
        ),
        ("Jinja", '{{ "x" * 5000000000 }}', "MiB of memory"),
        ("GoTemplate", "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}", "5 seconds"),
        ("GoTemplate", '{{ repeat 5000000000 "x" }}', "MiB of memory"),
        ("Spiff", TWICE, "5 seconds"),
        ("Spiff", DOUBLING, "MiB of memory"),
    ],
    ids=[f"{engine}-{what}" for engine in ("jinja", "go", "spiff") for what in ("loop", "memory")],
)
async def test_a_runaway_template_fails_only_its_own_installation(tenant, engine, text, cause):
    await tenant.put(installation("bad", blueprint(deployExecutions=[{"type": engine, "template": text}])))
    await tenant.deploy(installation("good", relay("good")))
    await tenant.fails("bad", cause)


async def test_a_kubeconfig_runs_no_command_and_a_fixed_one_is_used(tenant, tmp_path):
    good = tenant.plane.kubeconfig.read_text()
    running = yaml.load(good)
    running["users"][0]["user"] = {"exec": {"command": "touch", "args": [str(tmp_path / "ran")]}}
    await tenant.put(
        target("cluster", secretRef={"name": "access", "key": "config"}),
        secret("access", config=yaml.dump(running)),
    )
    await tenant.put(installation("app", relay("app")))
    await tenant.fails("app", 'Target "cluster": kubeconfig: `exec` runs a command')
    assert not (tmp_path / "ran").exists()
    await tenant.put(secret("access", config="clusters:\n- a\n b: c\n"))
    await tenant.fails("app", 'key "config" of the Secret "access" of the Target "cluster": line 3')
    await tenant.put(secret("access", config=good))
    await tenant.succeeded("app")


async def test_a_write_that_the_api_server_refuses_reaches_status(tenant):
    await tenant.put(installation("app", blueprint(item("main") | {"labels": {"not a label": "x"}})))
    await tenant.fails("app", "not a label")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"blueprint": {"path": "./here"}}, "blueprint.source"),
        ({"blueprint": {}}, "exactly one of"),
        ({"prune": "sometimes"}, "supported values"),
        ({"imports": {"data": [{"name": "x"}]}}, "exactly one of dataRef"),
        ({"automaticReconcile": {"succeededReconcile": {"interval": "daily"}}}, "interval"),
    ],
)
async def test_the_schema_refuses_what_cannot_work(tenant, spec, cause):
    with pytest.raises(Invalid, match=cause):
        await tenant.put(
            ours("Installation", "app", spec={"blueprint": {"inline": {"filesystem": {}}}} | spec)
        )


async def test_a_sensitive_value_is_in_secrets_and_nowhere_else(tenant):
    password = "correct-horse-battery"
    user = blueprint(
        item("main", secret("used", p="{{ imports.p }}")), imports=["p"], exports={"out": "x{{ imports.p }}"}
    )
    literal = child("literal", user, values={"p": "{{ imports.p }}"}, exports={"out": "inner"})
    literal["blueprint"] = {"path": "user"}
    root = blueprint(
        imports=["p"],
        files={"user": user},
        subinstallationExecutions=jinja(
            template({"subinstallations": [literal], "state": {"kept": "{{ imports.p }}"}})
        ),
        exports={"out": "{{ dataobjects.inner }}"},
    )
    leaky = blueprint(
        item("main", kube("v1", "ConfigMap", "it", metadata={"labels": {"l": "{{ imports.p }} !"}})),
        imports=["p"],
    )
    await tenant.put(secret("source", p=password), installation("leaky", leaky, imports={"p": "out"}))
    await tenant.deploy(
        installation(
            "root", root, imports={"p": {"secretRef": {"name": "source", "key": "p"}}}, exports={"out": "out"}
        )
    )
    await tenant.fails("leaky", '"*** !"')
    assert base64.b64decode((await tenant.data("used", "Secret"))["p"]).decode() == password
    everything = [
        str(await tenant.all(kind)) for kind in ("Installation", "DeployItem", "DataObject", "Event")
    ]
    everything += [process.log.read_text() for process in tenant.plane.processes.values()]
    assert not [
        text
        for text in everything
        if password in text or base64.b64encode(password.encode()).decode() in text
    ]
    for name in ("leaky", "root"):
        await tenant.delete(name)
    await tenant.gone("root")
    assert [each["metadata"]["name"] for each in await tenant.all("Secret")] == ["source"]


async def test_state_keeps_a_generated_value_between_runs(tenant):
    text = "{% set v = state.v | default(random_string()) %}\n"
    text += template(
        {
            "state": {"v": "{{ v }}"},
            "deployItems": [
                {"target": {"import": "cluster"}}
                | item("main", config_map("it", v="{{ v }}", n="{{ imports.n }}"))
            ],
        }
    )
    files = blueprint(imports=["n"], deployExecutions=jinja(text))
    await tenant.deploy(installation("app", files, values={"n": "one"}))
    first = await tenant.data("it")
    await tenant.deploy(installation("app", files, values={"n": "two"}))
    assert await tenant.data("it") == first | {"n": "two"}
