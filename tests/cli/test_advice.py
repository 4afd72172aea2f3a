"""Every command that a status, an Event, `explain` or an error advises runs as it is shown."""

import ast
import json
import re
import shlex

import click

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.base.advice import command
from landscaper.cli.main import landscaper
from landscaper.describe.explain import explain
from landscaper.engine.core.landscape import View
from tests.builders import blueprint, child, claim, config_map, installation, item, relay
from tests.fleets.test_fleets import failing_on, fleet
from tests.pages import ROOT
from tests.tenant import advised

MEMBERS = {"a": "canary", "b": "main"}


def parsed(words):
    """Returns the parameters that the real command line makes of the words. It raises for a wrong use."""
    found = landscaper
    while isinstance(found, click.Group):
        name, *words = words
        found = found.get_command(click.Context(found), name)
    return found.make_context(name, words).params


def source_nodes():
    for file in (*(ROOT / "landscaper").rglob("*.py"), *(ROOT / "deployers").rglob("*.py")):
        if not re.search(r"landscaper [a-z-]+(?<!import)\b|kubectl |base\.advice", text := file.read_text()):
            continue
        nodes = list(ast.walk(ast.parse(text)))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        yield from (node for node in nodes if id(node) not in docstrings)


def test_all_advice_comes_from_the_builder_and_fits_the_command_line():
    about_objects = (
        "approve|delete|explain|health|history|logs|promote|reconcile|resume|rollback|upgrade|wait"
    )
    by_hand, calls = [], []
    for node in source_nodes():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            by_hand += re.findall(
                rf"(?:run|with|use|see|:) `?(?:landscaper (?:-n|{about_objects})|kubectl)\b.*", node.value
            )
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("command", "advised"):
            given = node.args[node.func.id == "command" :]
            if given and not any(isinstance(word, ast.Starred) for word in given):
                calls.append([word.value if isinstance(word, ast.Constant) else "1" for word in given])
    assert by_hand == []
    assert len(calls) > 30
    for words in calls:
        assert parsed(shlex.split(command("shop", *words).strip("`"))[1:])["namespace"] == "shop"


def test_a_page_names_the_namespace_in_its_own_commands():
    templates = (ROOT / "landscaper/web/templates").rglob("*.html")
    shown = [
        found for file in templates for found in re.findall(r"(.{6})landscaper ([^<\n]*)", file.read_text())
    ]
    assert {before for before, _ in shown} == {"<code>"}
    for words in (re.sub(r"\{\{.*?\}\}", "1", text).split() for _, text in shown if "{{" in text):
        assert parsed(words)["namespace"]


def advice_of(in_memory, model, name):
    view = View(in_memory.cluster.landscape, {})
    found = explain(view, view.get(model, (in_memory.namespace, name)))
    return advised("\n".join([found.cause, *found.next_steps]))


async def test_a_member_is_advised_to_go_on_by_its_fleet(in_memory):
    files = failing_on("app-b", 2)
    await in_memory.put(fleet(files, members=MEMBERS))
    await in_memory.put(fleet(files, 2, members=MEMBERS, on_failure="rollback"))
    await in_memory.says("app", "rolled back after", kind="Fleet")
    # The Fleet is not pinned, so there is nothing to unpin.
    assert advice_of(in_memory, Installation, "app-a")[-1] == "landscaper reconcile fleet/app -n tenant"


async def test_the_advice_to_override_a_window_names_the_wave(in_memory):
    waves = [{"name": "prod", "windows": [{"cron": "0 9 29 2 *", "duration": "1m"}]}]
    await in_memory.put(fleet(members=MEMBERS, waves=waves))
    assert advice_of(in_memory, Fleet, "app") == ["landscaper promote app prod --ignore-windows -n tenant"]


async def all_advice(tenant, path):
    found = json.loads((await tenant.cli("explain", path, "-o", "json")).out)
    return advised("\n".join([found["cause"], *found["nextSteps"]]))


async def test_the_advice_for_a_pinned_member_unpins_its_fleet(tenant):
    await tenant.deploy(fleet(members={"a": "canary"}))
    await tenant.deploy(fleet(version=2, members={"a": "canary"}))
    (roll_back,) = advised((await tenant.cli("rollback", "app-a")).err)
    (unpin,) = advised((await tenant.follow(roll_back)).out)
    await tenant.says("app", "it stays on revision 1", kind="Fleet")
    why, way_out = await all_advice(tenant, "app-a")
    assert way_out == unpin
    assert unpin in (await tenant.follow(why)).out
    await tenant.follow(way_out)
    await tenant.holds("app-a", version="2")


async def test_no_command_guesses_between_objects_that_share_a_name(tenant):
    async def suspended():
        found = [*await tenant.all("Installation"), *await tenant.all("Fleet")]
        return [(obj["kind"], obj["metadata"]["name"]) for obj in found if obj["spec"].get("suspend")]

    await tenant.deploy(installation("app", blueprint()), fleet(members={"a": "canary"}))
    await tenant.deploy(fleet(version=2, members={"a": "canary"}))
    for verb in ("rollback", "suspend", "resume", "reconcile", "approve", "delete"):
        ran = await tenant.cli(verb, "app")
        assert (ran.status, "installation/app or fleet/app" in ran.err) == (1, True), ran
    (roll_back,) = advised((await tenant.cli("rollback", "app-a")).err)
    await tenant.follow(roll_back)
    assert (await tenant.get("Fleet", "app"))["spec"]["revision"] == 1
    # Now fleet/app is also a path.
    await tenant.deploy(installation("fleet", blueprint(subinstallations=[child("app", blueprint())])))
    assert "Fleet/app or Installation/fleet/app" in (await tenant.cli("suspend", "fleet/app")).err
    assert await suspended() == []
    assert (await tenant.cli("reconcile", "Installation/fleet/app")).status == 0
    await tenant.cli("suspend", "Fleet/app")
    assert await suspended() == [("Fleet", "app")]


async def test_each_part_that_waits_advises_an_approval_that_is_taken(tenant):
    def shop(*claims):
        parts = [
            child(name, blueprint(item("main", config_map(name), *([claim(name)] if name in claims else []))))
            for name in ("one", "two")
        ]
        return installation("shop", blueprint(subinstallations=parts))

    await tenant.deploy(shop("one", "two"))
    await tenant.put(shop())
    commands = [advised(await tenant.says(f"shop/{part}", "To go on"))[-1] for part in ("one", "two")]
    shown = advised(await tenant.says("shop", "To go on"))[-1]
    # The root shows only one of the requests, and the other one goes first.
    for advice in sorted(commands, key=lambda advice: advice == shown):
        await tenant.follow(advice)
    await tenant.succeeded("shop")
    in_events = {advice for event in await tenant.all("Event") for advice in advised(event["message"])}
    assert shown in in_events <= set(commands)


async def test_the_name_of_an_item_will_do_where_a_deployer_advises_it(tenant):
    await tenant.deploy(installation("app", relay("app")))
    name, job = (
        (await tenant.get("DeployItem", "app/main"))["metadata"]["name"],
        await tenant.job_id("app/main"),
    )
    await tenant.follow(command(tenant.namespace, "reconcile", name, "--wait").strip("`"))
    assert await tenant.job_id("app/main") != job
