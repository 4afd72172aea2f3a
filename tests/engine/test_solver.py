"""Compares the version solver with brute force, and tests which Module wins a conflict."""

import itertools
import random

import pytest

from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion
from landscaper.engine.module.catalog import Catalog, index_of
from landscaper.engine.module.conflicts import Unresolvable
from landscaper.engine.module.resolver import ModuleRequest, ResolverInput, resolve
from landscaper.engine.module.solver import solve
from landscaper.formats import yaml
from landscaper.formats.folders import Folder


def catalog_of(modules):
    """`modules` maps "name version" to the ranges that it needs, or to its whole blueprint."""
    files = {}
    for release, needs in modules.items():
        is_whole = isinstance(needs, str)
        requires = [] if is_whole else [{"module": name, "version": wanted} for name, wanted in needs.items()]
        text = needs if is_whole else yaml.dump({"requires": requires})
        files[f"{release.replace(' ', '/')}/blueprint.yaml"] = text.encode()
    return Folder(files)


def random_range(rng):
    low = rng.randint(1, 5)
    return low, rng.randint(low, 7)


def written(bounds):
    return f">={bounds[0]} <={bounds[1]}"


def holds(modules, asked, chosen):
    needs = [asked, *(modules[name, version] for name, version in chosen.items())]
    return all(low <= chosen.get(name, 0) <= high for each in needs for name, (low, high) in each.items())


@pytest.mark.parametrize("batch", range(5))
def test_the_solver_finds_a_solution_exactly_when_brute_force_does(batch):
    outcomes = set()
    for seed in range(200 * batch, 200 * (batch + 1)):
        rng, names = random.Random(seed), "abcde"
        versions = {name: rng.sample(range(1, 7), rng.randint(2, 6 if name == "a" else 4)) for name in names}
        modules = {
            (name, version): {
                other: random_range(rng) for other in rng.sample(names.replace(name, ""), rng.randint(0, 2))
            }
            for name in names
            for version in versions[name]
        }
        asked = {name: random_range(rng) for name in rng.sample(names, rng.randint(1, 3))}
        installed = {name: rng.choice(versions[name]) for name in rng.sample(names, rng.randint(0, 3))}
        may_move = rng.random() < 0.7
        allowed = [
            [0, *([installed[name]] if name in installed and not may_move else versions[name])]
            for name in names
        ]
        tried = (
            {name: version for name, version in zip(names, each, strict=True) if version}
            for each in itertools.product(*allowed)
        )
        solutions = [each for each in tried if holds(modules, asked, each)]
        solvable = bool(solutions)
        files = {
            f"{name} {version}.0.0": {other: written(bounds) for other, bounds in needs.items()}
            for (name, version), needs in modules.items()
        }
        offer = Candidates(
            {"main": Catalog("main", catalog_of(files))},
            {name: ModuleVersion(name, f"{version}.0.0", "main") for name, version in installed.items()},
            may_move=may_move,
        )
        demands = [
            Constraint(name, written(bounds), "main", description="asked") for name, bounds in asked.items()
        ]
        outcomes.add(solvable)
        if not solvable:
            with pytest.raises(Unresolvable):
                solve(offer, demands)
            continue
        chosen = {name: int(each.version[0]) for name, each in solve(offer, demands).items()}
        assert holds(modules, asked, chosen), seed
        assert chosen.keys() == {*asked, *(need for each in chosen.items() for need in modules[each])}, seed
        first = next(iter(asked))
        possible = {each[first] for each in solutions}
        assert chosen[first] == (installed[first] if installed.get(first) in possible else max(possible)), (
            seed
        )
    assert outcomes == {True, False}


STORY = {
    **{f"istio {version}": {} for version in ("1.7", "1.8", "1.9")},
    "cf 2.0": {"istio": "<1.8"},
    "kyma 2.4": {"istio": ">=1.7 <1.9"},
    "kyma 3.1": {"istio": ">=1.9"},
}


def request_for(name, version="*", after=None, **fields):
    recorded = after.needed_for(name) if after else ()
    return ModuleRequest(name, name, "main", version, recorded=recorded, **fields)


def resolved(modules, *requests, **fields):
    return resolve(ResolverInput(requests, {"main": catalog_of(modules)}, **fields))


def chosen(resolution):
    return sorted(map(str, resolution.releases.values()))


def refused(resolution):
    return {name: each.message for name, each in resolution.refusals.items()}


def test_a_conflict_says_who_wants_what_and_the_earlier_module_wins():
    result = resolved(STORY, request_for("cf"), request_for("kyma", "^3"))
    assert refused(result) == {"kyma": "cf 2.0 needs istio <1.8; kyma 3.1 needs istio >=1.9"}
    assert chosen(result) == ["cf 2.0", "istio 1.7"]


def test_a_new_entry_moves_nothing_until_an_upgrade_or_an_opt_in():
    first = resolved(STORY, request_for("kyma", "^2"))
    grown = STORY | {"kyma 2.5": {"istio": "^1.7"}, "istio 1.8.1": {}}
    assert chosen(resolved(grown, request_for("kyma", "^2", first))) == ["istio 1.8", "kyma 2.4"]
    for reason in ("upgrades", "follows_catalog"):
        assert chosen(resolved(grown, request_for("kyma", "^2", first, **{reason: True}))) == [
            "istio 1.9",
            "kyma 2.5",
        ]


def test_a_dependency_moves_only_when_it_no_longer_fits():
    first = resolved(STORY, request_for("kyma", "^2"))
    assert chosen(resolved(STORY, request_for("kyma", "^2", first), request_for("cf"))) == [
        "cf 2.0",
        "istio 1.7",
        "kyma 2.4",
    ]
    first = resolved(STORY | {"app 1": {"istio": "1.8"}}, request_for("app"))
    assert "kyma 2.4" in chosen(
        resolved(STORY | {"app 1": {"istio": "^1"}}, request_for("app", "*", first), request_for("kyma"))
    )


def test_installing_one_product_never_upgrades_another():
    first = resolved(STORY, request_for("cf"))
    grown = STORY | {"cf 2.1": {"istio": "^1"}}
    assert list(refused(resolved(grown, request_for("cf", "*", first), request_for("kyma", "^3")))) == [
        "kyma"
    ]
    assert not refused(
        resolved(grown, request_for("cf", "*", first, upgrades=True), request_for("kyma", "^3"))
    )


def test_changes_that_work_only_together_are_granted_beside_a_bad_module():
    grown = STORY | {"cf 3.0": {"istio": ">=1.9"}, "old 1": {"istio": "1.7"}}
    first = resolved(grown, request_for("cf", "^2"), request_for("kyma", "^2"))
    result = resolved(
        grown,
        request_for("cf", "^3", first),
        request_for("kyma", "^3", first),
        request_for("old"),
        request_for("typo"),
    )
    assert chosen(result) == ["cf 3.0", "istio 1.9", "kyma 3.1"]
    assert refused(result).keys() == {"old", "typo"}


@pytest.mark.parametrize(
    ("more", "version", "reason", "description"),
    [
        (
            {"app 1": {"istoi": "^1"}},
            "*",
            "UnknownModule",
            'the catalog has no module "istoi" (did you mean "istio"?)',
        ),
        ({"app 1": {"lib": "*"}, "lib 1": {"app": "*"}}, "*", "Cycle", "lib -> app -> lib"),
        ({"app 1": {"app": "*"}}, "*", "Cycle", "app -> app"),
        (
            {"app 1": {"lib": "*"}, "lib 1": "imports: [{name: size}]"},
            "*",
            "MissingValue",
            'lib 1 needs the value "size"',
        ),
        ({"app 1": {}}, "^2", "Conflict", "the Module app asks for app ^2; the catalog has app 1"),
        ({"app 1": "requires: {"}, "*", "Conflict", "app/1/blueprint.yaml"),
        ({"app 1": "require: []"}, "*", "Conflict", 'did you mean "requires"'),
        (
            {"app 1": "requires: [{module: istio, binding: x}]"},
            "*",
            "Conflict",
            'needs istio with the binding "x"',
        ),
    ],
)
def test_a_bad_module_is_reported_and_blocks_no_other(more, version, reason, description):
    result = resolved(STORY | more, request_for("app", version), request_for("cf"))
    assert result.refusals["app"].reason == reason
    assert description in refused(result)["app"]
    assert chosen(result) == ["cf 2.0", "istio 1.7"]


def test_an_upgrade_follows_the_path_that_upgrade_from_allows():
    steps = {"db 1": {}, "db 2": {}, "db 3": "upgradeFrom: ^2"}
    first = resolved(steps, request_for("db", "1"))
    assert chosen(resolved(steps, request_for("db", "*", first, upgrades=True), succeeded={"db": "1"})) == [
        "db 2"
    ]
    description = refused(resolved(steps, request_for("db", "3", first), succeeded={"db": "1"}))["db"]
    assert 'db 3 upgrades only from "^2", not 1' in description


def test_a_dependency_does_not_come_from_a_catalog_that_none_of_its_users_is_from():
    catalogs = {"main": catalog_of(STORY), "other": catalog_of({"tool 1": {}, "istio 1.7.9": {}})}
    assert "istio 1.7" in chosen(
        resolve(ResolverInput([request_for("cf"), ModuleRequest("tool", "tool", "other")], catalogs))
    )


def test_the_index_lists_versions_highest_first_and_skips_other_folders():
    folder = catalog_of({"a 1.9.0": {}, "a v1.10.0": "description: the one", "a docs": {}, "B 1": {}})
    assert [each.to_json() for each in index_of(folder)] == [
        {"name": "a", "versions": ["v1.10.0", "1.9.0"], "description": "the one"}
    ]
