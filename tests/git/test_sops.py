"""Tests of encrypted files, which the real sops encrypts and decrypts."""

import os
import tempfile

import pytest

from landscaper.api.builtin import content_of
from landscaper.formats import yaml
from tests.builders import (
    as_file,
    blueprint,
    chart,
    config_map,
    installation,
    secret,
    source,
    typed_item,
    unplaced,
)
from tests.pages import ROOT
from tests.remotes import needs
from tests.secrets.test_plans import forget_secrets
from tests.secrets.test_plans import planned as planned_fields
from tests.sources.polling import poll
from tests.tenant import run

AGE_KEY = ROOT / "examples/platform/example.agekey"
FOR_AGE = "--age=" + AGE_KEY.read_text().split("public key: ")[1].split()[0]
PASSWORD = "hunter2-hunter2"
LOGIN = as_file(unplaced(secret("login", password=PASSWORD))).decode()


@pytest.fixture
def encrypt(plane, tmp_path):
    async def encrypting(name, text, *flags, **variables):
        (file := tmp_path / name).write_text(text)
        ran = await run(
            plane.tools / "sops",
            "encrypt",
            *(flags or [FOR_AGE]),
            file,
            cwd=tmp_path,
            env=os.environ | variables,
        )
        assert ran.status == 0, ran.err
        return ran.out

    return encrypting


async def follow(tenant, repository, key=None):
    spec = source("git", git={"url": str(repository.folder)})
    spec["spec"] |= {"decryption": {"secretRef": {"name": "keys"}}} if key else {}
    await tenant.put(secret("keys", identity=key or ""), spec)


def app(tenant, kind="kubernetes-manifest", exports=None, wired=None, **config):
    main = typed_item(kind, source={"name": "git", "path": "app"})
    main["config"] = {"namespace": tenant.namespace} | config
    return installation("app", blueprint(main, exports=exports), exports=wired)


async def password_of(tenant, name="login"):
    return content_of(await tenant.get("Secret", name))["password"].decode()


async def test_a_plan_hides_what_a_chart_makes_of_a_decrypted_value(tenant, repository, encrypt):
    made = unplaced(config_map("it", tag="{{ .Values.tag }}", start="{{ trunc 5 .Values.password }}"))
    values = await encrypt(
        "a.yaml", f"tag: newest\npassword: {PASSWORD}", FOR_AGE, "--encrypted-regex=^password$"
    )
    await repository.commit({"app": chart(files={"secrets.yaml": values}, it=made)})
    await follow(tenant, repository, AGE_KEY.read_text())
    given = as_file(app(tenant, "helm", name="app", valuesFiles=["secrets.yaml"]))
    planned = await tenant.cli("plan", "-f", "-", "--all-fields", "--allow-local-sources", stdin=given)
    assert '.data.tag: "newest"' in planned.out, planned
    assert '.data.start: "***"' in planned.out


@pytest.mark.parametrize("by_earlier_release", [False, True])
async def test_a_plan_hides_the_old_values_when_the_last_encrypted_file_goes(
    tenant, repository, encrypt, by_earlier_release
):
    old = as_file(unplaced(config_map("it", tag="1.26", password=PASSWORD))).decode()
    await repository.commit(
        {"app": {"it.yaml": await encrypt("a.yaml", old, FOR_AGE, "--encrypted-regex=^password$")}}
    )
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.deploy(app(tenant))
    if by_earlier_release:
        await forget_secrets(tenant)
    (repository.folder / "app/it.yaml").write_bytes(as_file(unplaced(config_map("it", tag="1.27"))))
    fields = await planned_fields(tenant, app(tenant), flags=["--source", f"git={repository.folder}"])
    assert fields == {"tag": ("1.26", "1.27"), "password": ("***", None)}


async def test_a_plan_shows_a_plain_change_beside_files_that_are_encrypted_whole(tenant, repository, encrypt):
    other = as_file(unplaced(secret("other", password=PASSWORD))).decode()
    files = {"a.yaml": await encrypt("a.yaml", LOGIN), "b.yaml": await encrypt("b.yaml", other)}
    plain = as_file(unplaced(config_map("it", tag="1.26"))).decode()
    listed = yaml.dump({"resources": [*files, "it.yaml"]})
    await repository.commit({"app": files | {"it.yaml": plain, "kustomization.yaml": listed}})
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.deploy(app(tenant))
    (repository.folder / "app/it.yaml").write_text(plain.replace("1.26", "1.27"))
    fields = await planned_fields(tenant, app(tenant), flags=["--source", f"git={repository.folder}"])
    assert fields == {"tag": ("1.26", "1.27")}


async def test_decrypted_values_are_deployed_and_show_nowhere_else(tenant, repository, encrypt):
    await repository.commit(
        {"app": {"login.yaml": await encrypt("a.yaml", LOGIN, FOR_AGE, "--encrypted-regex=^stringData$")}}
    )
    await follow(tenant, repository)
    await tenant.put(app(tenant, exports={"out": "x"}, wired={"out": "out"}))
    await tenant.fails("app", "needs a Source with `decryption`")
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.succeeded("app")
    assert await password_of(tenant) == PASSWORD
    assert "secretRef" in await tenant.get("DataObject", "out")

    shown = as_file(unplaced(config_map("shown", v="changed-secret"))).decode()
    (repository.folder / "app/shown.yaml").write_text(
        await encrypt("b.yaml", shown, FOR_AGE, "--encrypted-regex=^data$")
    )
    planned = await tenant.cli("plan", "--source", f"git={repository.folder}", "--all-fields")
    assert ('.data.v: "***"' in planned.out, "changed-secret" in planned.out) == (True, False), planned

    await repository.commit({})
    await poll(tenant, "git")
    await tenant.holds("shown", v="changed-secret")
    rotated = await encrypt(
        "b.yaml", shown.replace("changed", "rotated"), FOR_AGE, "--encrypted-regex=^data$"
    )
    (repository.folder / "app/shown.yaml").write_text(rotated)
    planned = await tenant.cli("plan", "--source", f"git={repository.folder}")
    assert (".data.v: ***" in planned.out, "-secret" in planned.out) == (True, False), planned

    refused = as_file(
        config_map("bad") | {"metadata": {"name": "bad", "labels": {"a": f"{PASSWORD}!"}}}
    ).decode()
    await repository.commit({"app": {"bad.yaml": await encrypt("c.yaml", refused)}})
    await poll(tenant, "git")
    assert PASSWORD not in await tenant.fails("app", "***")


async def test_only_the_files_that_a_kustomization_reaches_are_decrypted(tenant, repository, encrypt):
    stranger = "--age=age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"
    generator = {"name": "generated", "envs": ["../shared/a.env"], "options": {"disableNameSuffixHash": True}}
    files = {
        "app": {
            "kustomization.yaml": yaml.dump(
                {"resources": ["login.yaml"], "secretGenerator": [generator], "namePrefix": "x-"}
            ),
            "login.yaml": await encrypt("a.yaml", LOGIN),
            "theirs.yaml": await encrypt("b.yaml", LOGIN, stranger),
        },
        "shared": {"a.env": await encrypt("a.env", "password=from-a-file\n")},
    }
    await repository.commit(files)
    await follow(tenant, repository, AGE_KEY.read_text())
    await tenant.deploy(app(tenant))
    assert [await password_of(tenant, name) for name in ("x-login", "x-generated")] == [
        PASSWORD,
        "from-a-file",
    ]

    for content, cause in (
        (files["app"]["theirs.yaml"], "sops cannot decrypt app/login.yaml"),
        (await encrypt("c.yaml", as_file(installation("a", blueprint())).decode()), "no place for secrets"),
    ):
        await repository.commit({"app": {"login.yaml": content}})
        await poll(tenant, "git")
        await tenant.fails("app", cause)


async def test_an_openpgp_key_opens_the_values_of_a_chart(tenant, repository, encrypt):
    # The path of gpg's socket must be short.
    with tempfile.TemporaryDirectory() as home:
        gpg = needs("gpg"), "--homedir", home, "--batch", "--passphrase="
        try:
            await run(*gpg, "--quick-generate-key", "test@example.com", "default", "default")
            listed = (await run(*gpg, "--with-colons", "--list-keys")).out
            fingerprint = next(line.split(":")[9] for line in listed.splitlines() if line.startswith("fpr"))
            values = await encrypt(
                "values.yaml", f"password: {PASSWORD}\n", f"--pgp={fingerprint}", GNUPGHOME=home
            )
            key = (await run(*gpg, "--armor", "--export-secret-keys")).out
        finally:
            await run("gpgconf", "--homedir", home, "--kill", "all")
    login = unplaced(secret("login", password="{{ .Values.password }}"))
    await repository.commit({"app": chart(files={"values.yaml": values}, login=login)})
    await follow(tenant, repository, key)
    await tenant.deploy(app(tenant, "helm", name="app"))
    assert await password_of(tenant) == PASSWORD


@pytest.mark.parametrize("flag", ["-f", "-k"])
async def test_apply_decrypts_with_the_users_key(tenant, tmp_path, encrypt, flag):
    (folder := tmp_path / "files").mkdir()
    (folder / "login.yaml").write_text(
        await encrypt("a.yaml", LOGIN, FOR_AGE, "--encrypted-regex=^stringData$")
    )
    (folder / "Kustomization").write_text("resources: [login.yaml]\ncommonAnnotations: {a: b}")
    without_key = os.environ | {"PATH": f"{tenant.plane.tools}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    assert "login.yaml is encrypted: sops: " in (await tenant.cli("apply", flag, folder, env=without_key)).err
    ran = await tenant.cli("apply", flag, folder, env=without_key | {"SOPS_AGE_KEY_FILE": str(AGE_KEY)})
    assert (ran.err, await password_of(tenant)) == ("", PASSWORD)
