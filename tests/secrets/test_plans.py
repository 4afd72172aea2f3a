"""A plan hides all that is made of a secret, old or new, and shows the plain changes beside it."""

import base64
import json

import pytest

from landscaper.base.masking import PLACEHOLDER, with_placeholders
from landscaper.deployer.public_values import PublicValues
from landscaper.formats import yaml
from landscaper.formats.diff import UNKNOWN
from tests.builders import (
    as_file,
    blueprint,
    chart,
    child,
    config_map,
    installation,
    item,
    jinja,
    secret,
    source,
    typed_item,
    unplaced,
    workload,
)
from tests.remotes import archive

OLD, NEW = "Quartz-Falcon", "Velvet-Badger"
HIDDEN = "***"
COINCIDENCES = "falcon badger Qua Vel alco adge " + " ".join(OLD + NEW)
LOGIN = {"password": {"secretRef": {"name": "login", "key": "password"}}}
FROM_SECRET = [{"kind": "Secret", "name": "login", "valuesKey": "values"}]
DERIVED = {
    "encoded": "{{ b64enc .Values.password }}",
    "hash": "{{ sha256sum .Values.password }}",
    "short-hash": "{{ sha256sum .Values.password | trunc 5 }}",
    "start": "{{ trunc 3 .Values.password }}",
    "middle": "{{ substr 8 12 .Values.password }}",
    "word": '{{ .Values.password | lower | splitList "-" | last }}',
    "spread": '{{ splitList "" .Values.password | join " " }}',
    "looked-up": '{{ lookup "v1" "Secret" .Release.Namespace "login" | toJson | sha1sum }}',
}


async def planned(tenant, *objects, flags=()):
    """Returns the old and the new value of each changed field, by the last step of its path."""
    stdin = as_file(*map(unplaced, objects))
    ran = await tenant.cli("plan", "-f", "-", "-o", "json", *flags, stdin=stdin)
    assert ran.status == 2, ran.out + ran.err
    return {
        field["path"].rpartition(".")[2]: tuple(_parsed(field[side]) for side in ("before", "after"))
        for entry in json.loads(ran.out)["installations"]
        for part in entry["items"]
        for change in part["changes"]
        for field in change["fields"]
    }


def _parsed(text):
    return text if text in (None, HIDDEN, UNKNOWN) else json.loads(text)


def is_hidden(value):
    return HIDDEN in value and not any(character.isalnum() for character in value)


def packed_chart(*objects, **files):
    """A chart of which the blueprint has no word."""
    templates = {f"t{index}": yaml.dump(unplaced(obj)) for index, obj in enumerate(objects)}
    return {"archive": {"raw": base64.b64encode(archive({"app": chart(files=files, **templates)})).decode()}}


def login(password):
    return secret("login", password=password, values=f"password: {password}\nusers: {{{password}-user: 1}}")


def helm_app(tenant, made, from_secret=False):
    given = {"valuesFrom": FROM_SECRET} if from_secret else {"values": {"password": "{{ imports.password }}"}}
    helm = typed_item("helm", chart=made, **given)
    helm["config"] |= {"name": "app", "namespace": tenant.namespace}
    if from_secret:
        return installation("app", blueprint(helm))
    return installation(
        "app", blueprint(helm, imports=["password"], files={"NOTES.md": COINCIDENCES}), imports=LOGIN
    )


@pytest.mark.parametrize("from_secret", [False, True])
async def test_what_a_chart_makes_of_a_secret_is_hidden_beside_a_plain_change(tenant, from_secret):
    # These words of the secrets are in the chart and the blueprint too, and must not show all the same.
    readme = {"NOTES.md": COINCIDENCES}
    required = '{{ required "no password" .Values.password }}'
    templates = DERIVED | {"url": f"https://me:{required}@db"}
    if from_secret:
        templates["users"] = "{{ keys .Values.users | first | upper }}"
    old = packed_chart(config_map("it", tag="1.26.0", **templates), **readme)
    moved = {f"new-{name}": template for name, template in templates.items()}
    new = packed_chart(config_map("it", tag="1.27.3", **moved), **readme)
    await tenant.deploy(login(OLD), helm_app(tenant, old, from_secret))

    fields = await planned(tenant, login(NEW), helm_app(tenant, new, from_secret))
    assert fields.pop("tag") == ("1.26.0", "1.27.3")
    assert fields.pop("new-url") == (None, "https://me:***@db")
    assert fields.pop("url") == ("https://me:***-***@db" if from_secret else "https://me:***@db", None)
    assert fields.keys() == {*templates, *moved} - {"url", "new-url"}
    assert {name: sides for name, sides in fields.items() if not is_hidden(sides[0] or sides[1])} == {}


async def test_a_chart_that_is_a_secret_itself_is_hidden(tenant):
    def chart_secret(token):
        return secret("login", password=packed_chart(config_map("it", token=token))["archive"]["raw"])

    helm = typed_item("helm", chart={"archive": {"raw": "{{ imports.password }}"}})
    helm["config"] |= {"name": "app", "namespace": tenant.namespace}
    app = installation("app", blueprint(helm, imports=["password"]), imports=LOGIN)
    await tenant.deploy(chart_secret(OLD), app)
    assert await planned(tenant, chart_secret(NEW), app) == {"token": ("***-***", "***-***")}


def loud_chart(tag):
    return packed_chart(config_map("it", tag=tag, loud="{{ upper .Values.password }}"))


def plain_app(tenant, name="main", **fields):
    """An app without secrets, which has the object of `loud_chart`."""
    helm = typed_item("helm", chart=packed_chart(config_map("it", tag="1.27", **fields)))
    helm["config"] |= {"name": "app", "namespace": tenant.namespace}
    return installation("app", blueprint(helm | {"name": name}))


@pytest.mark.parametrize("from_secret", [False, True])
async def test_old_values_stay_hidden_when_the_last_secret_of_an_item_goes(tenant, from_secret):
    await tenant.deploy(login(OLD), helm_app(tenant, loud_chart("1.26"), from_secret))
    expected = {"tag": ("1.26", "1.27"), "loud": ("***-***", None)}
    assert await planned(tenant, plain_app(tenant)) == expected
    assert await planned(tenant, login(NEW), plain_app(tenant)) == expected
    assert (await planned(tenant, plain_app(tenant, "renamed")))["loud"] == expected["loud"]
    dropped = await planned(tenant, installation("app", blueprint(typed_item("mock") | {"name": "other"})))
    assert dropped == {}

    await tenant.delete("login", "Secret")
    assert (await planned(tenant, plain_app(tenant)))["loud"] == expected["loud"]


@pytest.mark.parametrize("from_secret", [False, True])
async def test_old_values_stay_hidden_when_another_root_takes_the_object(tenant, from_secret):
    await tenant.deploy(login(OLD), helm_app(tenant, loud_chart("1.26"), from_secret))
    emptied = installation("app", blueprint(typed_item("mock") | {"name": "other"}))
    taker = installation("taker", blueprint(item("main", config_map("it", tag="1.27", loud="x"))))
    assert (await planned(tenant, emptied, taker))["loud"] == ("***-***", "x")


async def test_a_path_does_not_show_a_secret_that_only_the_deployed_version_reads(tenant):
    made = packed_chart(config_map("it", tag="1.26", **{"{{ .Values.password }}": "x"}))
    await tenant.deploy(login(OLD), helm_app(tenant, made, from_secret=True))
    assert (await planned(tenant, plain_app(tenant))).keys() == {"tag", HIDDEN}


@pytest.mark.parametrize("from_secret", [False, True])
async def test_old_values_stay_hidden_until_a_job_has_replaced_them(tenant, from_secret):
    await tenant.deploy(login(OLD), helm_app(tenant, loud_chart("1.26"), from_secret))
    await tenant.put(plain_app(tenant, **{"not a key": "x"}))
    await tenant.fails("app", "not a key")
    assert (await planned(tenant, plain_app(tenant)))["loud"] == ("***-***", None)

    await tenant.deploy(plain_app(tenant))
    [main] = await tenant.all("DeployItem")
    assert not main["status"]["inventory"].get("holdsSecrets")


async def test_old_values_stay_hidden_if_an_earlier_release_has_deployed_them(tenant):
    await tenant.deploy(login(OLD), helm_app(tenant, loud_chart("1.26"), from_secret=True))
    await forget_secrets(tenant)
    assert await planned(tenant, plain_app(tenant)) == {"tag": ("1.26", "1.27"), "loud": ("***-***", None)}


async def forget_secrets(tenant):
    """Leaves the status of the only item as a release without `holdsSecrets` has written it."""
    [main] = await tenant.all("DeployItem")
    patch = {"status": {"inventory": {"holdsSecrets": None}}}
    await tenant.patch("DeployItem", main["metadata"]["name"], patch, subresource="status")


async def test_a_chart_that_refuses_a_placeholder_is_planned_with_its_values_hidden(tenant):
    check = '{{ if not (contains "-" .Values.password) }}{{ fail "weak" }}{{ end }}'
    await tenant.put(login(OLD))
    made = config_map("it", tag="x" + check + "y", password="{{ upper .Values.password }}")
    fields = await planned(tenant, helm_app(tenant, packed_chart(made), from_secret=True))
    assert fields == {"tag": (None, HIDDEN), "password": (None, "***-***")}


async def test_a_secret_that_a_parent_has_written_into_a_chart_counts_too(tenant):
    # The parent renders this file, and Helm the one that it reads from the parent's folder.
    template = yaml.dump(unplaced(config_map("it", tag="plain", hash=DERIVED["hash"])))
    made = chart(files={"values.yaml": "password: {{ imports.password }}"}, it="{{ imports.template }}")
    helm = typed_item("helm", source={"path": "chart"})
    helm["config"] = {"name": "app", "namespace": tenant.namespace}
    inner = child("inner", blueprint(helm, files={"chart": made}))
    files = blueprint(
        imports=["password", "template"], subinstallationExecutions=jinja({"subinstallations": [inner]})
    )
    app = installation("app", files, imports=LOGIN, values={"template": template})
    assert await planned(tenant, login(OLD), app) == {"tag": (None, "plain"), "hash": (None, HIDDEN)}


async def test_a_substituted_secret_is_hidden_beside_a_commit_that_changes_an_image(tenant, repository):
    def files(image, **container):
        web = unplaced(workload("web"))
        web["spec"]["template"]["spec"]["containers"] = [{"name": "main", "image": image} | container]
        derived = unplaced(config_map("it", loud="${password^^}", start="${password:0:3}"))
        return {"app": {"all.yaml": as_file(web, derived).decode()}}

    await repository.commit(files("web:1.26"))
    substitution = {"substituteFrom": [{"kind": "Secret", "name": "login"}]}
    main = typed_item("kubernetes-manifest", source={"name": "git", "path": "app"}, fromSource=substitution)
    main["config"]["namespace"] = tenant.namespace
    app = installation("app", blueprint(main))
    await tenant.put(source("git", git={"url": str(repository.folder)}))
    await tenant.deploy(secret("login", password=OLD), app)

    changed = files("web:1.27", ports=[{"containerPort": 8080}])
    (repository.folder / "app/all.yaml").write_text(changed["app"]["all.yaml"])
    flags = ("--source", f"git={repository.folder}")
    fields = await planned(tenant, secret("login", password=NEW), app, flags=flags)
    assert fields["loud"] == (HIDDEN, "***-***")
    assert fields["start"] == (HIDDEN, HIDDEN)
    assert (fields["containerPort"], fields["protocol"]) == ((None, 8080), (None, "TCP"))
    assert fields["image"] == ("web:1.26", "web:1.27")


async def test_what_terraform_makes_of_a_secret_is_hidden_beside_its_constants(tenant, repository):
    module = """
    variable "password" {}
    resource "terraform_data" "it" {
      input = {
        size     = "roomy"
        start    = substr(var.password, 0, 3)
        reversed = strrev(var.password)
        hash     = md5(var.password)
      }
    }
    """
    await repository.commit({"db": {"main.tf": module}})
    main = typed_item(
        "terraform", source={"name": "git", "path": "db"}, variables={"password": "{{ imports.password }}"}
    )
    app = installation("app", blueprint(main, imports=["password"]), imports=LOGIN)
    objects = login(OLD), source("git", git={"url": str(repository.folder)}), app
    fields = await planned(tenant, *objects, flags=["--allow-local-sources"])
    assert [fields[name][1] for name in ("size", "start", "reversed", "hash")] == [
        "roomy",
        HIDDEN,
        "***-***",
        HIDDEN,
    ]


@pytest.mark.parametrize(
    ("path", "value", "shown"),
    [
        (".a", "H-U-N-T-E-R-2 2retnuh hunt", "***-***-***-***-***-***-*** *** ***"),
        (".a", {"auth": base64.b64encode(b"me:hunter2!").decode()}, {"auth": "***="}),
        (".a", "https://me:p%40ss+word@db", "https://me:***@db"),
        (".a", "generatedword and a tag", "*** and a tag"),
        (".a", ["42", 4711, 600, 2, True], ["***", "***", 600, "***", True]),
        (".a", "a-b", "***"),
        (".spec.imagePullPolicy", "IfNotPresent", "IfNotPresent"),
        (".data.other", "IfNotPresent", "***"),
    ],
)
def test_only_words_that_are_known_to_be_public_are_shown(path, value, shown):
    words = ["auth", "https", "me", "db", "and", "a", "b", "tag", "600", "42"]
    assert PublicValues(words, ["hunter2", "p@ss word", "42", "a-b"]).shown(path, value) == shown


def test_placeholders_keep_the_types_and_leave_no_secret_even_among_public_words():
    given = {"url": "db:admin@host", "pin": 4711, "size": 2, "on": True, "derived": ["ADMIN"]}
    words = {*given, "db", "admin", "host", "2"}
    replaced = {"url": f"db:{PLACEHOLDER}@host", "pin": 0, "derived": [PLACEHOLDER]}
    assert with_placeholders(given, words, ["admin"]) == given | replaced
