"""Tests that a rollback takes today's value of everything that is imported from a Secret."""

import json

from tests.builders import (
    blueprint,
    child,
    config_map,
    data_object,
    installation,
    item,
    jinja,
    ours,
    relay,
    secret,
    target,
    typed_item,
)

PASSWORD = {"secretRef": {"name": "login", "key": "password"}}


def shown(*imports, name="it", **more):
    return item("main", config_map(name, **{each: f"{{{{ imports.{each} }}}}" for each in imports}, **more))


def simple(version, *more):
    """It fails in version "bad", and with the password "wrong"."""
    fails = f'"{version}" == "bad" or imports.password == "wrong"'
    check = typed_item("mock", "check", phase=f'{{{{ "Failed" if {fails} else "Succeeded" }}}}')
    main = shown("password", name="{{ installation.name }}", version=version)
    return blueprint(main, check | {"dependsOn": ["main"]}, *more, imports=["password"])


def app(version, *more, **wired):
    return installation("app", simple(version, *more), imports={"password": PASSWORD}, **wired)


async def test_a_pinned_revision_follows_its_secrets_however_they_reach_it(tenant):
    def shop(version, **spec):
        derived = "password", "picked", "url", "loud", "exported"
        files = blueprint(
            shown(*derived, version=version, note="{{ imports.other.spec.config.note }}"),
            imports=["password", "picked", "url", "exported", {"name": "other", "type": "target"}],
            importExecutions=jinja({"bindings": {"loud": "{{ imports.password | upper }}"}}),
            subinstallations=[child("below", relay("below", "x"), imports={"x": "url"})],
        )
        whole = {"secretRef": {"name": "login"}, "jsonPath": ".password"}
        made = installation(
            "shop",
            files,
            imports={"password": PASSWORD, "picked": whole, "host": "host", "exported": "token"},
            importDataMappings={"url": '(( password "@" host ))'},
            **spec,
        )
        made["spec"]["imports"]["targets"].append({"name": "other", "target": "other"})
        return made

    def expected(password, note):
        derived = {"url": f"{password}@first", "loud": password.upper(), "exported": f"issuer({password})"}
        return {"password": password, "picked": password, "version": "one", "note": note} | derived

    issuer = installation("issuer", relay("issuer", "x"), imports={"x": PASSWORD}, exports={"out": "token"})
    await tenant.deploy(
        secret("login", password="old"),
        data_object("host", "first"),
        target("other", {"note": "a"}),
        issuer,
        shop("one"),
    )
    await tenant.put(shop("one", suspend=True))
    await tenant.put(
        data_object("host", "second"), secret("login", password="new"), target("other", {"note": "b"})
    )
    await tenant.succeeded("issuer")
    await tenant.deploy(shop("two", suspend=False))

    assert (await tenant.cli("rollback", "shop", "--wait")).status == 0
    assert await tenant.data("it") == expected("new", "b")
    assert await tenant.data("below") == {"x": "new@first"}

    (runs,) = await tenant.runs("shop")
    await tenant.put(secret("login", password="newer"))
    await tenant.holds("it", **expected("newer", "b"))
    await tenant.holds("below", x="newer@first")
    await tenant.succeeded("shop")
    assert await tenant.runs("shop") == [runs + 1], "it must wait for the issuer, and run once"
    assert "newer" not in json.dumps([await tenant.all("Installation"), await tenant.all("DeployItem")])


async def test_rollback_skips_rotations_and_says_when_the_secret_is_gone(tenant):
    await tenant.deploy(secret("login", password="old"), app("one"))
    await tenant.deploy(app("two"))
    await tenant.put(secret("login", password="new"))
    await tenant.holds("app", password="new", version="two")
    await tenant.succeeded("app")

    await tenant.patch("Installation", "app", {"spec": {"suspend": True}})
    assert "goes to revision 1" in (await tenant.cli("rollback", "app")).out
    await tenant.delete("login", "Secret")
    await tenant.patch("Installation", "app", {"spec": {"suspend": False}})
    await tenant.fails(
        "app", 'revision 1 needs today\'s value of an import: the Secret "login" does not exist'
    )
    await tenant.put(secret("login", other="new"))
    await tenant.fails("app", 'has no key "password"')
    assert await tenant.data("app") == {"password": "new", "version": "two"}

    await tenant.put(secret("login", password="new"))
    await tenant.holds("app", password="new", version="one")


async def test_an_automatic_rollback_takes_todays_secret_and_comes_to_rest(in_memory):
    automatic = {"rollback": {"onFailure": True}}
    await in_memory.deploy(secret("login", password="old"), app("one", **automatic))
    await in_memory.put(secret("login", password="wrong"))
    await in_memory.fails("app", "app/check")
    await in_memory.at_rest()
    status = (await in_memory.get("Installation", "app"))["status"]
    assert (status["run"]["number"], status.get("rollback")) == (2, None), "there is nothing to go back to"

    await in_memory.put(app("bad", **automatic))
    await in_memory.fails("app", "That stopped the rollback to revision 1")
    await in_memory.put(secret("login", password="new"))
    await in_memory.fails("app", "rolled back to revision 1")
    await in_memory.at_rest()
    assert await in_memory.data("app") == {"password": "new", "version": "one"}
    assert await in_memory.runs("app") == [6]


async def test_a_hook_for_a_secret_runs_when_it_is_rotated_under_a_pin(in_memory):
    record = item("alter", config_map("altered", to="{{ imports.password }}"))
    hook = record | {"hook": {"when": "preUpgrade", "onChange": ["password"]}}
    await in_memory.deploy(secret("login", password="old"), app("one", hook))
    await in_memory.deploy(app("one", hook, revision=1))
    assert await in_memory.get("ConfigMap", "altered") is None
    async with in_memory.history("ConfigMap") as changes:
        await in_memory.put(secret("login", password="new"))
        await in_memory.holds("app", password="new", version="one")
    assert ("altered", {"to": "new"}) in [(name, obj and obj.get("data")) for name, obj in changes]


async def test_a_fleet_rolls_its_members_back_with_todays_secret(tenant):
    def fleet(version, **spec):
        rollout = {"onFailure": "rollback"}
        spec |= {"members": [{"name": "a"}], "template": app(version)["spec"], "rollout": rollout}
        return ours("Fleet", "app", spec=spec)

    await tenant.deploy(secret("login", password="old"), fleet("one"))
    await tenant.put(fleet("bad", suspend=True), secret("login", password="new"))
    await tenant.put(fleet("bad"))
    await tenant.fails("app", "rolled back after this failure", "Fleet")
    await tenant.at_rest()
    assert await tenant.data("app-a") == {"password": "new", "version": "one"}
    assert (await tenant.get("Installation", "app-a"))["spec"]["revision"] == 1
