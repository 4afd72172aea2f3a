"""Our rules for the custom kinds that conventions get wrong. They are data, which `rules.yaml` explains."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from landscaper.api.meta.base import Json, Model
from landscaper.api.meta.health import HealthState
from landscaper.apply.health.verdict import Verdict
from landscaper.formats import jsonpath, yaml

Wanted = Literal["present", "absent"] | list[Any] | dict[Literal["only"], list[Any]]


class Case(Model):
    when: dict[str, Wanted]
    health: HealthState
    message: str = ""
    awaited: bool = True
    excused: bool = False


class Rule(Model):
    kinds: tuple[str, ...]
    silent: bool = False
    optional: bool = False
    needs: str = ""
    cases: tuple[Case, ...] = ()

    def verdict(self, obj: Json, is_stale: bool) -> Verdict | None:
        """A status that is about an earlier version decides no case."""
        for case in self.cases:
            if is_stale and any(path.startswith(".status") for path in case.when):
                continue
            if all(_matches(obj, path, wanted) for path, wanted in case.when.items()):
                return Verdict(case.health, case.message, is_awaited=case.awaited, is_excused=case.excused)
        return None


def rule_of(group: str, kind: str) -> Rule | None:
    labels, rules = group.split("."), all_rules()
    groups = [group, *(".".join(["*", *labels[start:]]) for start in range(1, len(labels)))]
    return next((rules[one, name] for one in groups for name in (kind, "*") if (one, name) in rules), None)


@cache
def all_rules() -> dict[tuple[str, str], Rule]:
    groups = yaml.load(Path(__file__).with_name("rules.yaml").read_text())
    rules = [(group, Rule.model_validate(rule)) for group, listed in groups.items() for rule in listed]
    return {(group, kind): rule for group, rule in rules for kind in rule.kinds}


def _matches(obj: Json, path: str, wanted: Wanted) -> bool:
    found = [
        value for value in jsonpath.find_all(path, obj, jsonpath.new_budget()) if value not in (None, "")
    ]
    if isinstance(wanted, str):
        return bool(found) == (wanted == "present")
    if isinstance(wanted, dict):
        return bool(found) and all(value in wanted["only"] for value in found)
    return any(value in wanted for value in found)
