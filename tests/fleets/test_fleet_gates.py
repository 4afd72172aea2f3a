"""No change reaches a member of a Fleet past a soak or an approval, or beyond what an approval has shown."""

import re

import pytest

from landscaper.api import names
from tests.builders import as_file, blueprint, claim, item, target
from tests.fleets.test_fleets import NAME, add_targets, fleet, versions
from tests.tenant import Tenant, landscaper

MEMBERS = {"a": "canary", "b": "production"}


def waves(canary=None, production=None):
    return [
        {"name": "canary", "matchLabels": {"ring": "canary"}} | (canary or {}),
        {"name": "production", "matchLabels": {"ring": "production"}} | (production or {}),
    ]


async def request(tenant, text=""):
    """Waits for the Fleet to ask for an approval with this text, and returns the request."""

    def asks(obj):
        status = obj.get("status", {})
        is_observed = status.get("observedGeneration") == obj["metadata"]["generation"]
        return is_observed and "pendingApproval" in status and text in status["pendingApproval"]["summary"]

    return (await tenant.until("Fleet", "app", asks))["status"]["pendingApproval"]


async def approve(tenant, text="", by="ann"):
    asked = await request(tenant, text)
    answer = {names.APPROVE: asked["id"], names.APPROVED_BY: f"{asked['id']} {by}"}
    await tenant.annotate_as(by, "Fleet", "app", answer)
    await tenant.until("Fleet", "app", lambda obj: obj["status"].get("pendingApproval") != asked)
    return asked


async def pin(tenant, revision):
    await tenant.patch("Fleet", "app", {"spec": {"revision": revision}})


TYPOS = {
    "in an approval's wave": waves(production={"matchLabels": {"ring": "prodcution"}, "approval": True}),
    "before a wave for all": [
        *waves(production={"matchLabels": {"rign": "production"}, "approval": True}),
        {"name": "others"},
    ],
    "in a soak's wave": waves(canary={"matchLabels": {"ring": "canery"}, "soak": "1h"}),
}


@pytest.mark.parametrize("typo", TYPOS)
async def test_a_typo_in_a_wave_sends_no_member_past_its_gate(in_memory, typo):
    await in_memory.put(fleet(members=MEMBERS, waves=TYPOS[typo]))
    assert "matches no member" in (await request(in_memory, "would change b"))["summary"]
    assert not await in_memory.get("Installation", "app-b")
    await approve(in_memory)
    await in_memory.holds("app-b", version="1")


async def test_a_member_with_a_wrong_label_is_not_covered_by_the_approval_of_the_others(in_memory):
    await add_targets(in_memory, a="canary", b="production", c="prodcution")
    await in_memory.put(fleet(waves=waves(production={"approval": True})))
    await approve(in_memory, 'wave "production" would change b')
    await request(in_memory, 'wave "rest" would change c; it asks because its members match no wave')
    assert await versions(in_memory) == {"a": 1, "b": 1}


async def test_validate_names_a_typo_in_a_wave_or_in_a_members_label():
    async def validate(*objects):
        ran = await landscaper("validate", "--strict", "-f", "-", stdin=as_file(*objects))
        return ran.status, ran.out + ran.err

    status, said = await validate(fleet(members=MEMBERS, waves=TYPOS["in an approval's wave"]))
    assert status == 1
    assert 'none has the label "ring: prodcution" (did you mean "ring: production"?)' in said
    gated = waves(production={"approval": True})
    targets = [
        target(name, {"kubeconfig": "x"}) | {"metadata": {"name": name, "labels": {"ring": ring}}}
        for name, ring in (MEMBERS | {"c": "producton"}).items()
    ]
    status, said = await validate(fleet(waves=gated), *targets)
    assert status == 1
    assert 'no wave matches c, with the label "ring: producton" (did you mean "ring: production"?)' in said
    # Without its Targets, nothing is known about a Fleet's labels.
    assert (await validate(fleet(waves=gated)))[0] == 0


async def test_after_an_unpin_soak_and_approval_apply_afresh_and_history_names_each_approver(tenant):
    gated = waves({"soak": "2s"}, {"approval": True})
    await tenant.deploy(fleet(members=MEMBERS, waves=waves()))
    await tenant.put(fleet(version=2, members=MEMBERS, waves=gated))
    first = await approve(tenant, by="ann")
    await tenant.succeeded("app", kind="Fleet")
    await pin(tenant, 1)
    await tenant.says("app", "it stays on revision 1", kind="Fleet")
    # An approval that was left in a file answers no later request.
    await tenant.annotate("app", names.APPROVE, first["id"], "Fleet")
    async with tenant.history("Fleet") as changes:
        await pin(tenant, None)
        await request(tenant)
    assert "Soaking" in [obj["status"]["waves"][0]["state"] for _, obj in changes]
    assert await versions(tenant) == {"a": 2, "b": 1}
    await approve(tenant, by="bob")
    await tenant.succeeded("app", kind="Fleet")
    assert "ann, bob" in (await tenant.cli("history", "app")).out


async def test_an_approval_covers_no_member_that_joins_its_wave_and_no_value_that_a_label_changes(in_memory):
    overrides = [{"matchLabels": {"size": "large"}, "values": {"version": 7}}]
    await add_targets(in_memory, a="canary", b="production")
    await in_memory.deploy(fleet(waves=waves(), overrides=overrides))
    gated = waves(production={"approval": True})
    await in_memory.put(fleet(version=2, waves=gated, overrides=overrides))
    await request(in_memory)
    await in_memory.patch("Fleet", "app", {"spec": {"suspend": True}})
    await approve(in_memory, "would change b")
    await add_targets(in_memory, c="production")
    await request(in_memory, "would change c")
    await in_memory.patch("Target", "b", {"metadata": {"labels": {"size": "large"}}})
    await request(in_memory, "would change b, c")
    await in_memory.patch("Fleet", "app", {"spec": {"suspend": False}})
    await in_memory.says("app", "landscaper approve fleet/app", kind="Fleet")
    assert await versions(in_memory) == {"a": 2, "b": 1}
    await approve(in_memory)
    await in_memory.succeeded("app", kind="Fleet")
    assert await versions(in_memory) == {"a": 2, "b": 7, "c": 2}


def with_claims(count=1):
    return blueprint(item("main", *(claim(f"{NAME}-{n}") for n in range(count))), imports=["version"])


async def claims(tenant):
    return {obj["metadata"]["name"] for obj in await tenant.all("PersistentVolumeClaim")}


async def leave(tenant, files, gated, **spec):
    """Deploys the members a and b, and returns the Fleet without b."""
    await tenant.deploy(fleet(files, members=MEMBERS, waves=waves(), onLeave="delete", **spec))
    gates = waves(production={"approval": gated})
    return fleet(files, members={"a": "canary"}, waves=gates, onLeave="delete", **spec)


@pytest.mark.parametrize("policy", [{}, {"deletionPolicy": "uninstall"}])
async def test_a_wave_lists_all_data_that_goes_with_a_member_and_one_approval_is_enough(tenant, policy):
    await tenant.put(await leave(tenant, with_claims(31), True, **policy))
    summary = (await request(tenant, "would delete b"))["summary"]
    assert set(re.findall(r"PersistentVolumeClaim \S+/(app-[-\w]+)", summary)) == {
        f"app-b-{n}" for n in range(31)
    }
    assert len(await claims(tenant)) == 62
    await approve(tenant)
    await tenant.gone("app-b")
    await tenant.succeeded("app", kind="Fleet")
    assert await claims(tenant) == {f"app-a-{n}" for n in range(31)}


async def test_an_approval_of_a_wave_is_void_if_more_data_would_go_than_was_listed(tenant):
    space = f"{tenant.namespace}-b"
    namespace = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": tenant.namespace + "-{{ installation.name[-1] }}"},
    }
    await tenant.put(await leave(tenant, blueprint(item("main", namespace), imports=["version"]), True))
    await request(tenant, "has no volume claims")
    await Tenant(tenant.plane, space).put(claim("late"))
    await approve(tenant, "has no volume claims")
    await request(tenant, f"PersistentVolumeClaim {space}/late")
    assert "deletionTimestamp" not in (await tenant.get("Installation", "app-b"))["metadata"]


async def test_a_member_that_leaves_a_wave_without_approval_asks_before_its_data_goes(tenant):
    await tenant.put(await leave(tenant, with_claims(), False))
    said = await tenant.says("app", "landscaper approve app-b", kind="Fleet")
    assert f"PersistentVolumeClaim {tenant.namespace}/app-b-0" in said
    assert await claims(tenant) == {"app-a-0", "app-b-0"}
    assert (await tenant.cli("approve", "app-b")).status == 0
    await tenant.succeeded("app", kind="Fleet")
    assert await claims(tenant) == {"app-a-0"}
    deleted = await tenant.cli("delete", "app", "--approve")
    assert deleted.status == 0, deleted.err
    assert await claims(tenant) == set()


async def test_a_fleet_that_is_deleted_while_a_member_asks_needs_one_approval(tenant):
    await tenant.put(await leave(tenant, with_claims(), False))
    await tenant.says("app", "landscaper approve app-b", kind="Fleet")
    await tenant.uninstall("app", "Fleet")
    assert await claims(tenant) == set()


@pytest.mark.parametrize(
    ("policy", "gated", "said"),
    [
        ({}, False, "waits for approval"),
        ({"deletionPolicy": "uninstall"}, True, "waits for approval"),
        ({"deletionPolicy": "uninstall"}, False, "without an approval"),
    ],
)
async def test_a_plan_says_whether_anybody_is_asked_before_a_members_data_goes(tenant, policy, gated, said):
    without_b = await leave(tenant, with_claims(), gated, **policy)
    plan = (await tenant.cli("plan", "-f", "-", stdin=as_file(without_b))).out
    assert f"! {said}: deleting PersistentVolumeClaim {tenant.namespace}/app-b-0 would destroy data" in plan
