"""Wrong parts are refused with file, line and a suggestion, and right ones render offline."""

import textwrap

import pytest

from landscaper.api import names
from landscaper.engine.reads.terraform_interface import interface_of
from landscaper.engine.simulation.offline import render_offline
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.formats.trees import Tree
from landscaper.operations.files.blueprint_tests import run_tests
from landscaper.operations.files.offline import offline_objects
from landscaper.operations.files.schemas import offline_schemas
from landscaper.operations.files.validation import validate
from landscaper.sandbox.components import webhook
from landscaper.sources.build.checkouts import write_folder
from tests.builders import chart, config_map, data_object, ours, unplaced
from tests.controller.test_deployer_schemas import published, refusal
from tests.offline import call, configs
from tests.parts.test_references import MOCK, mock, root

INSTALLED = offline_schemas([], [], [])
MODULE = """
variable "size" { type = number }
variable "disks" {
  type    = list(object({ name = string, fast = optional(bool, false) }))
  default = []
}
output "host" { value = "db" }
output "login" { value = { user = "shop", port = 5432 } }
"""
CACHE = {
    "imports": [{"name": "port", "schema": {"type": "integer"}}, {"name": "note", "required": False}],
    "parts": {"redis": mock(port="${{ imports.port + 1 }}")},
    "publish": {"url": "redis://cache:${{ parts.redis.port }}"},
}
FILES = {
    "db/main.tf": MODULE,
    "web": chart(it=unplaced(config_map("it"))),
    "cache/blueprint.yaml": yaml.dump(CACHE),
}
HEAD = f"apiVersion: {names.API_VERSION}\nkind: {{}}\nmetadata: {{{{name: shop}}}}\nspec:\n"
SHOP = """\
values: {size: 2}
parts:
  db:
    terraform: ./db
    variables:
      size: ${{ imports.size }}
      disks: [{name: data, fast: true}]
  web:
    chart: ./web
    namespace: shop
    timeout: ${{ data.patience }}
    values:
      host: ${{ parts.db.host }}
      user: ${{ parts.db.login.user | upper }}@${{ data.site.domain }}
      password: ${{ secrets.db.password }}
      cache: ${{ parts.cache.url }}
  cache:
    blueprint: ./cache
    values:
      port: ${{ parts.db.login.port }}
publish: {user: "${{ parts.db.login.user }}"}
"""


def as_file(kind, spec):
    if kind == "Fleet":
        spec = f"members: [{{name: a}}, {{name: b}}]\ntemplate:\n{textwrap.indent(spec, '  ')}"
    return HEAD.format(kind) + textwrap.indent(spec, "  ")


@pytest.fixture
def check(tmp_path, monkeypatch):
    write_folder(Folder.from_inline(FILES), tmp_path)
    monkeypatch.chdir(tmp_path)

    def check(text, **options):
        (tmp_path / "shop.yaml").write_text(text)
        objects, locators = offline_objects(["shop.yaml"], False, None)
        return render_offline(objects, call, INSTALLED, locators=locators, **options)

    return check


def line_with(text, fragment):
    return next(number for number, line in enumerate(text.splitlines(), 1) if fragment in line)


@pytest.mark.parametrize(("kind", "shop"), [("Installation", "shop"), ("Fleet", "shop-b")])
def test_right_parts_render_with_placeholders_for_all_that_is_unknown(check, kind, shop):
    spec = SHOP.replace("secrets.db", 'secrets["db-" ~ member.name]') if kind == "Fleet" else SHOP
    result = check(as_file(kind, spec))
    assert result.warnings == []
    rendered = configs(result)
    assert {path for path in rendered if path.startswith(f"{shop}/")} == {
        f"{shop}/{part}" for part in ("db", "web", "cache/redis")
    }
    assert rendered[f"{shop}/db"]["variables"]["size"] == 2


MISTAKES = [
    (
        "    values:\n      host",
        "    valeus:\n      host",
        "valeus",
        'parts.web.valeus is not a known field (did you mean "values"?)',
    ),
    ("namespace: shop", "verison: 1.x", "verison", '(did you mean "version"?)'),
    ("namespace: shop", "namespace: [shop]", "[shop]", "parts.web.namespace must be text, not this list"),
    ("${{ data.patience }}", "soon", "soon", "parts.web.timeout must be a duration"),
    ("parts.db.host", "parts.dbs.host", "dbs", 'there is no part "dbs" (did you mean "db"?)'),
    ("db.host", "db.hots", "hots", 'the part "db" has no output "hots" (did you mean "host"?)'),
    ("cache.url", "cache.address", "address", 'the part "cache" has no output "address"; it has url'),
    ("size: ${{", "szie: ${{", "szie", 'variables.szie is no variable of the module (did you mean "size"?)'),
    ("${{ imports.size }}", "big", "big", 'parts.db.variables.size must be a number, not "big"'),
    ("      size: ${{ imports.size }}\n", "", "", "parts.db.variables.size is missing"),
    ("fast: true", "fast: 7", "fast", "parts.db.variables.disks[0].fast must be true or false, not 7"),
    ("imports.size", "imports.szie", "szie", 'there is no value "szie" (did you mean "size"?)'),
    ("port: ${{", "prot: ${{", "prot", 'values.prot is no import of the blueprint (did you mean "port"?)'),
    ("${{ parts.db.login.port }}", "high", "high", 'parts.cache.values.port is wrong: the import "port"'),
    ("port: ${{ parts.db.login.port }}", "note: x", "    values:\n", "parts.cache.values.port is missing"),
    ("${{ imports.size }}", "${{ parts.cache.url }}", "", "parts form a cycle, each needing the next"),
]


@pytest.mark.parametrize("kind", ["Installation", "Fleet"])
@pytest.mark.parametrize(("right", "wrong", "on_line", "said"), MISTAKES)
def test_a_mistake_is_reported_once_where_it_was_made(check, kind, right, wrong, on_line, said):
    text = as_file(kind, SHOP.replace(right, wrong))
    [error] = check(text).errors
    assert said in error
    line = "" if not on_line or "\n" in on_line else f"{line_with(text, on_line)}: "
    assert f"shop.yaml:{line}" in error
    assert "main" not in error
    assert "config" not in error


def test_members_get_what_the_members_of_another_fleet_publish(check):
    first = as_file("Fleet", yaml.dump({"parts": {}, "publish": {"db": "at-${{ member.name }}"}}))
    spec = yaml.dump({"parts": {"app": mock(db='${{ data["db-" ~ member.name] }}')}})
    result = check(first.replace("name: shop", "name: base") + "---\n" + as_file("Fleet", spec))
    assert configs(result)["shop-b/app"] == {"export": {"db": "at-b"}}
    [error] = check(as_file("Fleet", spec.replace("member.name", "member.nmae"))).errors
    assert 'there is no field "nmae" (did you mean "name"?)' in error


def test_a_stand_in_is_not_blamed_for_a_missing_label_or_folder(check):
    spec = {"template": {"parts": {"app": mock(at="${{ member.labels.region }}")}}}
    fleet = ours("Fleet", "all", spec=spec | {"targets": {"matchLabels": {"tier": "edge"}}})
    result = check(yaml.dump(fleet) + "---\n" + yaml.dump(root({"web": {"chart": "${{ data.chart }}"}})))
    assert configs(result) == {"all-stand-in/app": {"export": {"at": "<region>"}}}
    assert "not rendered: shop: the folder of a part depends on a stand-in" in result.notes


def test_the_value_of_an_expression_is_checked_too(check):
    text = as_file("Installation", SHOP.replace("namespace: shop", "namespace: ${{ imports.size }}"))
    line = line_with(text, "namespace")
    [said] = check(text).errors
    assert said.startswith(f"shop/web: shop.yaml:{line}: spec.parts.web.namespace must be text")


def test_a_placeholder_excuses_only_the_expression_that_reads_it(check):
    text = as_file("Installation", SHOP.replace("${{ imports.size }}", "${{ imports.size.disk }}"))
    [said] = check(text).errors
    assert said.startswith("shop/db: variables.size: ${{ imports.size.disk }}")
    assert said.endswith(f"shop.yaml:{line_with(text, '  db:')}: spec.parts.db")


def test_the_files_of_a_source_are_used_if_they_are_at_hand(check):
    text = as_file("Installation", "source: {name: git}\n" + SHOP.replace("db.host", "db.hots"))
    assert check(text).errors == []
    [error] = check(text, sources={"git": Tree.of(Folder.from_inline(FILES))}).errors
    assert 'did you mean "host"' in error


def test_a_blueprint_with_parts_is_checked_by_itself_and_tested(tmp_path):
    folder = tmp_path / "cache"
    expected = [
        {"item": "redis", "jsonPath": ".config.export.port", "equals": 2},
        {"export": "url", "equals": "redis://cache:9"},
    ]
    test = {"values": {"port": 1}, "itemExports": {"redis": {"port": 9}}, "expect": expected}
    write_folder(Folder.from_inline(FILES | {"cache/tests/it.yaml": yaml.dump(test)}), tmp_path)
    assert [result.failures for result in run_tests([folder])] == [[]]
    wrong = {"type": MOCK, "target": "clutser", "config": {"exprot": {}}}
    text = yaml.dump(CACHE | {"parts": {"redis": wrong}})
    (folder / "blueprint.yaml").write_text(text)
    result, _ = validate([str(folder)], False, (), {}, None, ())
    assert sorted(error.removeprefix(f"{folder}: ") for error in result.errors) == [
        f"blueprint.yaml:{line_with(text, 'clutser')}: parts.redis.target is no target import of this "
        'blueprint (did you mean "cluster"?)',
        f"blueprint.yaml:{line_with(text, 'exprot')}: parts.redis.config.exprot is not a known field "
        '(did you mean "export"?)',
    ]


@pytest.mark.parametrize(
    "elsewhere",
    [
        {"env": [{"name": "TF_VAR_size", "value": "1"}]},
        {"files": {"it.auto.tfvars": "size = 1"}},
        {"files": {"override.tf": 'variable "size" { default = null }'}},
        {"files": {"it.auto.tfvars.json": '{"\\u0073ize": 1}'}},
        {"files": {"main.tofu": "locals {}"}},
        {"variables": {"size": None}},
        {"env": "${{ data.env }}"},
        {"env": [{"name": "TF_${{ data.name }}", "value": "1"}]},
        {"backend": "module"},
        {"variables": "${{ data.variables }}"},
    ],
)
def test_a_variable_that_may_be_set_elsewhere_is_not_missing(check, elsewhere):
    result = check(yaml.dump(root({"db": {"terraform": "./db"} | elsewhere})))
    assert not [error for error in result.errors if "is missing" in error]


def test_only_a_variable_that_tofu_asks_for_is_required():
    text = '# variable "a" {}\nlocals {\n  it = <<-END\n  variable "b" {}\n  END\n}\nvariable "c" {}\n'
    files = {"main.tf": text.encode(), ".old.tf": b'variable "d" {}', "sub/it.tf": b'variable "e" {}'}
    assert interface_of(files).required == ("c",)
    repeated = b'{"variable": {"c": {"default": 1}}, "variable": {"c": {}}}'
    assert interface_of(files | {"override.tf.json": repeated}) is None


def test_a_module_that_cannot_be_read_is_not_judged():
    json_file = b'{"output": {"port": {"value": 1}}, "variable": {"zone": {}}}'
    found = interface_of({"main.tf": MODULE.encode(), "more.tf.json": json_file, "sub/it.tf": b"{"})
    assert (found.variables.keys(), found.outputs) == ({"size", "disks", "zone"}, {"host", "login", "port"})
    assert interface_of({"main.tf": MODULE.encode(), "broken.tf": b'output "x" {'}) is None


async def test_apply_and_the_webhook_refuse_wrong_parts(tenant, tmp_path):
    await published(tenant, "helm", f"{names.GROUP}/helm")
    write_folder(Folder.from_inline(FILES), tmp_path)
    text = as_file("Installation", SHOP.replace("namespace:", "namspace:"))
    (tmp_path / "shop.yaml").write_text(text)
    for command in ("apply", "plan"):
        ran = await tenant.cli(command, "-f", tmp_path / "shop.yaml")
        assert ran.status == 1
        assert f"shop.yaml:{line_with(text, 'namspace')}: spec.parts.web.namspace is not" in ran.err
    assert not await tenant.get("Installation", "shop")

    web = {"chart": "oci://127.0.0.1:1/web", "valeus": {}}
    db = {"terraform": {"main.tf": MODULE}}
    async with webhook(tenant.plane, f"--namespaces={tenant.namespace}"):
        said = await refusal(tenant, root({"web": web}))
        assert 'shop: spec.parts.web.valeus is not a known field (did you mean "values"?)' in said
        template = root({"db": db, "app": mock(at="${{ parts.db.hots }}")})["spec"]
        said = await refusal(
            tenant, ours("Fleet", "all", spec={"members": [{"name": "a"}], "template": template})
        )
        assert said.count("all: spec.template.parts.app.config.export.at has") == 1
        assert "form a cycle" in await refusal(tenant, root({"a": mock() | {"after": ["a"]}}))

        await tenant.deploy(
            root({"a": mock()}, "first", publish={"url": "x"}),
            root({"a": mock(url="${{ data.url }}")}, "second", publish={"back": "x"}),
        )
        assert "also exported by first" in await refusal(tenant, root({}, publish={"url": "y"}))
        assert "which breaks second" in await refusal(tenant, root({"a": mock()}, "first", publish={"b": 1}))
        files = {"filesystem": {"cache/blueprint.yaml": yaml.dump(CACHE)}}
        cache = {"blueprint": "./cache", "values": {"port": "${{ data.site.port }}"}}
        await tenant.deploy(data_object("site", {"port": 1}), root({"cache": cache}, "third", files=files))
        said = await refusal(tenant, data_object("site", {"port": "high"}))
        assert 'third/cache: import "port" does not fit its schema' in said
        circular = root({"a": mock(back="${{ data.back }}")}, "first", publish={"url": "x"})
        assert "Installations form a cycle" in await refusal(tenant, circular)
    assert "Traceback" not in tenant.plane.processes["webhook"].log.read_text()
