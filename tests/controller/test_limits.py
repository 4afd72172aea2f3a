"""Tests that input past a limit fails only what uses it, while other Installations go on."""

import json
from functools import reduce

from landscaper.api.meta.base import Key
from landscaper.kube.client import path_of
from tests.builders import (
    blueprint,
    config_map,
    data_object,
    installation,
    item,
    ours,
    relay,
    secret,
)

DESCENTS = "..a" * 8 + "..z"
NESTED = reduce(lambda value, _: {"a": value}, range(26), 1)


def importing(name, *sources):
    imports = {f"x{n}": each for n, each in enumerate(sources)}
    return installation(name, blueprint(imports=list(imports)), imports=imports)


async def create_deep(tenant, obj, levels):
    """Creates the object with nested lists in place of "DEEP". The client's own encoder refuses those."""
    kind, key = await tenant.locate(obj["kind"], obj["metadata"]["name"])
    body = json.dumps(obj).replace('"DEEP"', "[" * levels + "]" * levels).encode()
    await tenant.client.request("POST", path_of(kind, Key(key.namespace, "")), body)


async def test_input_past_a_limit_fails_only_what_uses_it(tenant):
    aliases = "\n".join(
        ["a0: &a0 " + "x" * 500, *(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]" for n in range(1, 5))]
    )
    await tenant.put(
        data_object("nested", NESTED),
        data_object("large", "x" * 500_000),
        config_map("aliases", **{f"k{n}": aliases for n in range(200)}),
        secret("table", rows=json.dumps([{"n": n} for n in range(5000)])),
    )
    await create_deep(tenant, data_object("deep", "DEEP"), 1500)
    await create_deep(tenant, installation("deep-spec", relay("deep-spec"), values={"x": "DEEP"}), 1500)
    members = [{"name": f"m{n}"} for n in range(1001)]
    template = {"blueprint": {"inline": {"filesystem": blueprint()}}}
    ignoring = item("main", config_map("it"), ignoreFields=[{"jsonPath": ".a" * 101}])
    refused = {
        "visit more than 200,000 values": importing("path", {"dataRef": "nested", "jsonPath": DESCENTS}),
        "the imports take more than 16 MiB": importing("repeats", *["large"] * 1000),
        "expands to more than 16 MiB": importing("yaml", {"configMapRef": {"name": "aliases"}}),
        'import "x0": the value is nested more than 100 levels': importing("nesting", "deep"),
        "a JSONPath may have at most 100 steps": installation("item", blueprint(ignoring)),
        "overrides times that of members": ours(
            "Fleet", "fleet", spec={"template": template, "members": members, "overrides": [{}] * 1000}
        ),
    }
    await tenant.put(*refused.values())

    last_row = {"secretRef": {"name": "table", "key": "rows"}, "jsonPath": "[-1].n"}
    await tenant.deploy(installation("good", relay("good", "n"), imports={"n": last_row}))
    assert await tenant.data("good") == {"n": "4999"}
    for cause, obj in refused.items():
        await tenant.fails(obj["metadata"]["name"], cause, obj["kind"])
    await tenant.fails("deep-spec", "its spec is nested more than 100 levels deep")

    for obj in refused.values():
        await tenant.delete(obj["metadata"]["name"], obj["kind"])
    await tenant.delete("deep-spec")
    await tenant.delete("deep", "DataObject")
    await tenant.gone("deep-spec")
