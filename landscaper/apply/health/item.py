"""Judges an item's objects in their cluster, with the item's checks, the operator's rules and the CRDs."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from landscaper.api.builtin import CRD
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.health import builtin
from landscaper.apply.health.checks import by_expressions, rule_for, selects, unmet_requirement
from landscaper.apply.health.judge import has_health, judge
from landscaper.apply.health.verdict import HEALTHY, Verdict, maps_in, progressing
from landscaper.apply.model.options import CelCheck, CheckedObject, CustomCheck, ReadinessChecks
from landscaper.base.errors import BadInput, OverLimit, located
from landscaper.base.values import map_at
from landscaper.formats import jsonpath
from landscaper.kube.client import Client
from landscaper.kube.errors import Forbidden
from landscaper.runtime.watch import Located
from landscaper.runtime.workers import Workers

_CRD_KEPT_SECONDS = 60


@dataclass
class _KnownCrd:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    expires: float = 0
    outline: Json | None = None


# A client has one Target's credentials, so nobody is served a CRD that they may not read.
_CRDS: WeakKeyDictionary[Client, dict[Kind, _KnownCrd]] = WeakKeyDictionary()


@dataclass(frozen=True)
class ItemJudge:
    client: Client
    checks: ReadinessChecks = field(default_factory=ReadinessChecks)
    namespace: str = ""
    rules: Sequence[CelCheck] = ()
    """The operator's rules."""
    workers: Workers | None = None
    """Evaluate expressions. They are needed if there are checks or rules in CEL."""

    def has_health(self, kind: Kind) -> bool:
        """Returns False if every object of the kind is healthy as long as it exists."""
        named = [wanted.kind for check in self.checks.cel for wanted in check.objects]
        for check in self._custom_checks():
            named += [wanted.kind for wanted in (*check.resource_selector, check.label_selector) if wanted]
        ruled = (wanted.kind for rule in self.rules for wanted in rule.objects)
        return kind.name in named or (
            not self.checks.disable_default and (has_health(kind) or kind.name in ruled)
        )

    async def judge(self, kind: Kind, obj: Json, seen: Mapping[Located, Json] = {}) -> Verdict:
        """Returns the health of an object that the item has applied. What is excused is Healthy here.

        A check that joins several objects takes them from `seen`, or else reads them. Raises BadInput for an
        invalid expression, and ApiError if the cluster is out of reach.
        """
        own = [
            check
            for check in self.checks.cel
            if any(selects(one, obj, self.namespace) for one in check.objects)
        ]
        verdicts = [await self._by_own_check(check, kind, obj, seen) for check in own]
        if not own and not self.checks.disable_default:
            verdicts.append(await self.by_default(kind, obj))
        for check in self._custom_checks():
            if self._is_selected(check, obj) and (
                cause := unmet_requirement(check, obj, jsonpath.new_budget())
            ):
                verdicts.append(progressing(f'readiness check "{check.name}": {cause}'))
        return next((one for one in verdicts if not (one.is_healthy or one.is_excused)), HEALTHY)

    async def by_default(self, kind: Kind, obj: Json) -> Verdict:
        """Judges without the item's own checks."""
        if rule := rule_for(obj, self.rules):
            verdict = await self.by_check(rule, obj, {}, "the chart's healthRules")
            if verdict:
                return verdict
        return judge(obj, None if kind.group in builtin.GROUPS else await self._crd_of(kind))

    async def by_check(
        self, check: CelCheck, obj: Json | None, named: dict[str, Json], source: str = "readinessChecks.cel"
    ) -> Verdict | None:
        if not (check.ready or check.failed):
            return None
        assert self.workers
        answer: Verdict | BadInput | None = await self.workers.call(by_expressions, (check, obj, named))
        if isinstance(answer, OverLimit):
            raise BadInput(answer.about("the expressions of a readiness check"))
        if isinstance(answer, BadInput):
            with located(source):
                raise answer
        return answer

    async def _by_own_check(
        self, check: CelCheck, kind: Kind, obj: Json, seen: Mapping[Located, Json]
    ) -> Verdict:
        named = {}
        for wanted in (one for one in check.objects if one.key):
            found = obj if selects(wanted, obj, self.namespace) else await self._find(wanted, seen)
            if not found:
                return progressing(f"{wanted.kind} {wanted.name} does not exist")
            named[wanted.key] = found
        unkeyed = [wanted for wanted in check.objects if not wanted.key]
        is_self = any(selects(wanted, obj, self.namespace) for wanted in unkeyed)
        if unkeyed and not is_self:
            return HEALTHY  # The verdict goes to the objects that are `self`.
        return await self.by_check(check, obj if is_self else None, named) or await self.by_default(kind, obj)

    async def _find(self, wanted: CheckedObject, seen: Mapping[Located, Json]) -> Json | None:
        kind = await self.client.kind(wanted.api_version, wanted.kind)
        key = Key((wanted.namespace or self.namespace) if kind.namespaced else "", wanted.name)
        return seen.get((kind, key)) or await self.client.get(kind, key)

    def _custom_checks(self) -> list[CustomCheck]:
        return [check for check in self.checks.custom if not (check.disabled or check.target_name)]

    def _is_selected(self, check: CustomCheck, obj: Json) -> bool:
        names = (CheckedObject(**dict(name)) for name in check.resource_selector)
        if any(selects(name, obj, self.namespace) for name in names):
            return True
        selector = check.label_selector
        if not selector or not selects(
            CheckedObject(api_version=selector.api_version, kind=selector.kind), obj
        ):
            return False
        return selector.match_labels.items() <= map_at(obj, "metadata", "labels").items()

    async def _crd_of(self, kind: Kind) -> Json | None:
        """Returns None for an aggregated API, and if the Target may not read CRDs."""
        known = _CRDS.setdefault(self.client, {}).setdefault(kind, _KnownCrd())
        async with known.lock:
            if known.expires <= time.monotonic():
                try:
                    crd = await self.client.get(CRD, Key("", f"{kind.plural}.{kind.group}"))
                except Forbidden:
                    crd = None
                known.outline, known.expires = crd and _outline(crd), time.monotonic() + _CRD_KEPT_SECONDS
        return known.outline


def _outline(crd: Json) -> Json:
    """Drops the schemas, which can take a megabyte."""
    versions = maps_in(map_at(crd, "spec").get("versions"))
    return {"spec": {"versions": [{**version, "schema": None} for version in versions]}}
