"""Tests that SOPS files are read as Flux reads them, and that no way leads ciphertext into a cluster."""

import base64
import itertools
import os

import pytest

from landscaper.api.builtin import content_of
from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sandbox.tools import fetch_tools
from landscaper.sdk import Checkout
from landscaper.sources.build.checkouts import Decryption, checked_out, write_folder
from landscaper.sources.build.kustomize import Kustomize
from tests.builders import (
    as_file,
    blueprint,
    chart,
    config_map,
    installation,
    kube,
    secret,
    typed_item,
    unplaced,
)
from tests.differential.trees import AGE_KEY, encrypted, sops
from tests.flux.files import OWN, flux, imported, text
from tests.git.test_sops import PASSWORD, app, follow, password_of
from tests.sources.polling import poll

DISABLED = {"kustomize.toolkit.fluxcd.io/decrypt": "Disabled"}
ONLY_DATA = "--encrypted-regex=^(data|stringData)$"


@pytest.fixture
async def tools(monkeypatch):
    folder = await fetch_tools()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


@pytest.fixture
def encrypt(tools):
    return lambda content, kind="yaml", *flags: encrypted(tools, content.encode(), kind, *flags).decode()


@pytest.fixture
def build(tools, tmp_path):
    numbers = itertools.count()

    async def keys():
        return {"key": AGE_KEY.read_bytes()}

    async def building(files, has_keys=True):
        write_folder(Folder.from_inline(files), root := tmp_path / str(next(numbers)))
        decryption = Decryption(keys, tmp_path, lambda _: None) if has_keys else None
        objects = await Kustomize(tmp_path).build(Checkout(root, root, decryption))
        return {obj["metadata"]["name"]: obj for obj in objects}

    return building


def login(name="login", **metadata):
    obj = unplaced(secret(name, password=PASSWORD))
    return yaml.dump(obj | {"metadata": obj["metadata"] | metadata})


def generating(kind="secretGenerator", **entries):
    options = {"disableNameSuffixHash": True}
    return yaml.dump({kind: [{"name": "login", "options": options} | entries]})


def holding(key, content):
    data = {key: base64.b64encode(content.encode()).decode()}
    return yaml.dump(unplaced(kube("v1", "Secret", "login", data=data)))


@pytest.mark.parametrize(
    ("kind", "plain", "refused"),
    [
        ("json", '{"auths": {"a": "secret"}}', set()),
        ("json", '{"data": {"a": "secret"}, "b": "other"}', set()),
        ("json", '{"data": "secret", "b": "other"}', {"token"}),
        ("yaml", "a: secret\n", set()),
        ("dotenv", "a=secret\n", set()),
        ("binary", "a secret\n", {"a.json", ".dockerconfigjson", "a.yaml"}),
    ],
)
async def test_the_key_of_a_secret_chooses_the_format_as_in_flux(build, tools, kind, plain, refused):
    content = encrypted(tools, plain.encode(), kind)
    formats = {"token": "binary", "a.json": "json", ".dockerconfigjson": "json", "a.yaml": "yaml"}
    for key, wanted in formats.items():
        by_flux = sops(tools, "decrypt", content, f"--input-type={kind}", f"--output-type={wanted}")
        # Flux fails where it finds no text under "data". The file then arrives as it was written.
        expected = by_flux or sops(tools, "decrypt", content, f"--input-type={kind}", f"--output-type={kind}")
        for name, files in {
            "it.encrypted": {
                "kustomization.yaml": generating(files=[f"{key}=it.encrypted"]),
                "it.encrypted": content.decode(),
            },
            "login.yaml": {"login.yaml": holding(key, content.decode())},
        }.items():
            if key in refused:
                with pytest.raises(BadInput, match=name):
                    await build(files)
            else:
                assert content_of((await build(files))["login"]) == {key: expected}, (name, key)


@pytest.mark.parametrize("kind", ["dotenv", "binary"])
async def test_a_file_of_variables_may_have_any_name(build, encrypt, kind):
    files = {"kustomization.yaml": generating(envs=["a.encrypted"]), "a.encrypted": encrypt("a=b=c\n", kind)}
    assert content_of((await build(files))["login"]) == {"a": b"b=c"}


async def test_the_documents_of_a_file_may_be_encrypted_together_apart_or_not_at_all(build, encrypt):
    together = encrypt(f"{login('a')}---\n{login('b')}", "yaml", ONLY_DATA)
    found = await build({"all.yaml": "---\n".join(["# top\n", together, login("c"), encrypt(login("d"))])})
    assert {name: content_of(obj) for name, obj in found.items()} == {
        name: {"password": PASSWORD.encode()} for name in "abcd"
    }


async def test_an_object_can_ask_to_stay_encrypted(build, encrypt):
    kept = encrypt(login(annotations=DISABLED), "yaml", ONLY_DATA)
    for has_keys in (True, False):
        assert await build({"it.yaml": kept}, has_keys) == {"login": yaml.load(kept)}
    later = yaml.dump({"resources": ["it.yaml"], "commonAnnotations": DISABLED})
    with pytest.raises(BadInput, match=r"only after decryption.*it\.yaml"):
        await build({"kustomization.yaml": later, "it.yaml": encrypt(login(), "yaml", ONLY_DATA)})


async def test_without_keys_every_way_through_kustomize_is_refused_by_name(build, encrypt):
    whole, document = encrypt(PASSWORD, "binary"), encrypt(login(), "yaml", ONLY_DATA)
    plugin = {"apiVersion": "builtin", "kind": "SecretGenerator", "metadata": {"name": "a"}, "files": ["it"]}
    for kustomization, content in (
        (generating(files=["password=it"]), whole),
        (generating(envs=["it"]), encrypt("a=b\n", "dotenv")),
        (generating("configMapGenerator", files=["it"]), encrypt("[a]\nb=c\n", "ini")),
        ("resources: [it]", encrypt(login())),
        ("resources: [it]", holding("password", whole)),
        ("resources: [it]", document.partition("sops:")[0]),
        ("resources: [it]", yaml.dump(unplaced(secret("login", password=whole)))),
        ("resources: [login.yaml]\npatches: [{path: it}]", document),
        ("resources: [login.yaml]\npatchesStrategicMerge: [it]", document),
        (yaml.dump({"generators": [yaml.dump(plugin)]}), whole),
    ):
        with pytest.raises(BadInput, match=r'(^|")it\b.*SOPS'):
            await build({"kustomization.yaml": kustomization, "it": content, "login.yaml": login()}, False)


async def test_a_password_stays_when_its_source_loses_the_keys(tenant, repository, encrypt):
    files = {"kustomization.yaml": generating(files=["password"]), "password": encrypt(PASSWORD, "binary")}
    await repository.commit({"app": files})
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.deploy(app(tenant))
    await follow(tenant, repository)
    await tenant.fails("app", "app/password is encrypted with SOPS")
    assert await password_of(tenant) == PASSWORD


async def test_a_chart_gets_plain_files_or_is_refused(tenant, repository, encrypt):
    template = unplaced(secret("login", password="{{ .Values.password }}"))
    values = encrypt(f"password: {PASSWORD}\n")
    await repository.commit({"app": chart(files={"unused.yaml": values}, note=unplaced(config_map("note")))})
    await follow(tenant, repository)
    await tenant.deploy(app(tenant, "helm", name="app"))
    await tenant.put(app(tenant, "helm", name="app", valuesFiles=["unused.yaml"]))
    await tenant.fails("app", "app/unused.yaml is encrypted with SOPS")

    library = chart(files={"values.yaml": values}, login=template)
    library["Chart.yaml"] = "{apiVersion: v2, name: library, version: 1.0.0}"
    needs = "dependencies: [{name: library, version: 1.0.0, repository: 'file://../library'}]"
    own = {"Chart.yaml": chart()["Chart.yaml"] + needs, ".helmignore": "unused.yaml"}
    await repository.commit({"app": own, "library": library})
    await poll(tenant, "git")
    await tenant.put(app(tenant, "helm", name="app"))
    await tenant.fails("app", "library/values.yaml is encrypted with SOPS")
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.succeeded("app")
    assert await password_of(tenant) == PASSWORD


async def test_a_module_gets_plain_files_from_beside_its_folder_or_is_refused(tenant, repository, encrypt):
    def module(path):
        return {"app": {"main.tf": f'output "hash" {{ value = base64encode(file({path})) }}'}}

    beside = module('"${path.module}/../shared/password"')
    await repository.commit(beside | {"shared": {"password": encrypt(PASSWORD, "binary")}})
    await follow(tenant, repository)
    main = typed_item("terraform", source={"name": "git", "path": "app"})
    files = blueprint(main, exports={"out": "{{ deployitems.main.hash }}"})
    await tenant.put(installation("app", files, exports={"out": "out"}))
    await tenant.fails("app", "shared/password is encrypted with SOPS")
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.succeeded("app")
    exported = await tenant.get("Secret", (await tenant.get("DataObject", "out"))["secretRef"]["name"])
    assert base64.b64encode(PASSWORD.encode()) in b"".join(content_of(exported).values())

    await repository.commit(module('"${dirname(abspath(path.module))}/shared/password"'))
    await poll(tenant, "git")
    await tenant.fails("app", "shared/password")


async def test_only_a_file_for_the_sops_provider_stays_encrypted(encrypt, tmp_path):
    module = 'data "sops_file" "it" {\n  source_file = "${path.module}/secrets.${var.stage}.yaml"\n}\n'
    ciphertext = encrypt(f"password: {PASSWORD}\n")
    files = Folder.from_inline({"main.tf": module, "secrets.prod.yaml": ciphertext})
    await (await checked_out(files, tmp_path / "a")).decrypt_folder(files)
    assert (tmp_path / "a" / "secrets.prod.yaml").read_text() == ciphertext
    files = Folder.from_inline({"main.tf": module, "other.yaml": ciphertext})
    with pytest.raises(BadInput, match=r"other\.yaml is encrypted with SOPS"):
        await (await checked_out(files, tmp_path / "b")).decrypt_folder(files)


async def test_no_ciphertext_comes_from_a_blueprint_or_a_config(tenant, encrypt):
    values = encrypt(f"password: {PASSWORD}\n")
    value = yaml.load(values)["password"]
    template = unplaced(secret("login", password="{{ .Values.password }}"))
    files = {"values.yaml": values, "plain": chart(login=template)}
    files["chart"] = chart(files={"values.yaml": values}, login=template)

    def helm(path, **config):
        config |= {"name": "app", "namespace": tenant.namespace}
        return typed_item("helm", source={"path": path}) | {"config": config}

    for item, cause in (
        (helm("chart"), "values.yaml is encrypted with SOPS"),
        (helm("plain", values={"a": '{{ read_file("values.yaml") }}'}), '"values.yaml" is encrypted with'),
        (typed_item("terraform", variables={"password": value}), "encrypted, at .variables.password"),
    ):
        await tenant.put(installation("app", blueprint(item, files=files)))
        await tenant.fails("app", cause)
    assert not await tenant.get("Secret", "login")


async def test_no_ciphertext_comes_from_a_secret_in_the_cluster(tenant, encrypt):
    values = encrypt(f"password: {PASSWORD}\n")
    await tenant.put(secret("given", password=yaml.load(values)["password"]))
    given = {"kind": "Secret", "name": "given"}
    hook = unplaced(secret("login", password="{{ .Values.password }}"))
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    files = {"chart": chart(login=hook), "folder": {"it.yaml": login().replace(PASSWORD, "${password}")}}
    as_value = given | {"valuesKey": "password", "targetPath": "password", "literal": True}
    for name, kind, config in (
        ("chart", "helm", {"name": "app", "valuesFrom": [as_value]}),
        ("folder", "kubernetes-manifest", {"fromSource": {"substituteFrom": [given]}}),
    ):
        main = typed_item(kind, source={"path": name}) | {"config": config | {"namespace": tenant.namespace}}
        await tenant.put(installation(name, blueprint(main, files=files)))
        await tenant.fails(name, 'the Secret "login" holds a value that SOPS has encrypted')
    assert not await tenant.get("Secret", "login")


async def test_apply_sends_no_ciphertext(tenant, tmp_path, encrypt):
    environment = os.environ | {"SOPS_AGE_KEY_FILE": str(AGE_KEY)}
    whole = encrypt(PASSWORD, "binary")
    files = {
        "whole": {"kustomization.yaml": generating(files=["password"]), "password": whole},
        "value.yaml": holding("password", whole),
        "two.yaml": f"{encrypt(login('other'))}---\n{encrypt(login())}",
        "variables": {"kustomization.yaml": generating(envs=["a.env"]), "a.env": encrypt("a=b\n", "dotenv")},
        "pasted.yaml": as_file(unplaced(config_map("pasted", a=whole))).decode(),
    }
    write_folder(Folder.from_inline(files), tmp_path)
    for flag, name in (("-k", "whole"), ("-f", "value.yaml"), ("-f", "two.yaml")):
        ran = await tenant.cli("apply", flag, tmp_path / name, env=environment)
        assert (ran.err, await password_of(tenant)) == ("", PASSWORD)
        await tenant.delete("login", "Secret")
    for flag, name, cause in (("-k", "variables", "variables/a.env"), ("-f", "pasted.yaml", "pasted.yaml")):
        ran = await tenant.cli("apply", flag, tmp_path / name, env=environment)
        assert (ran.status, cause in ran.err, "SOPS" in ran.err) == (1, True, True), ran.err


async def test_the_import_says_which_files_are_decrypted_and_which_refused(repository, encrypt):
    keys = {"decryption": {"provider": "sops", "secretRef": {"name": "age"}}}
    whole = encrypt(PASSWORD, "binary")
    folders = {
        "fine": ({"kustomization.yaml": generating(files=["it"]), "it": whole}, keys),
        "keyless": ({"kustomization.yaml": generating(files=["it"]), "it": whole}, {}),
        "unclear": ({"kustomization.yaml": generating(files=["a.json=it"]), "it": whole}, keys),
        "public": ({"kustomization.yaml": generating("configMapGenerator", files=["it"]), "it": whole}, keys),
    }
    stack = [
        flux("Kustomization", f"flux-system/{name}", sourceRef=OWN, path=name, prune=True, **spec)
        for name, (_, spec) in folders.items()
    ]
    await repository.commit({"stack.yaml": text(*stack)} | {name: folders[name][0] for name in folders})
    flags = "--repository=https://example.com/a.git", "--target=cluster", "-n", "flux-system"
    ran, specs = await imported(repository.folder / "stack.yaml", *flags)
    assert {name for name in specs if specs[name].get("suspend")} == {"keyless", "unclear", "public"}
    for said in (
        "decrypted as in Flux, but refused if edited without sops: fine/it",
        "keyless/it is encrypted with SOPS, and is refused",
        "unclear/it may be a whole encrypted file",
        "public/it would be decrypted into a ConfigMap",
    ):
        assert said in " ".join(ran.err.split())
