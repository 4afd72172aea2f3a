"""Selects the items that one instance of a deployer serves, when several instances share a type."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Self

from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Key, ObjectMeta
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.kube.client import Client
from landscaper.runtime.shards import Shard

_TERM = re.compile(
    r"(?P<absent>!)?(?P<key>[-./\w]+)|(?P<compared>[-./\w]+)\s*(?P<operator>==?|!=)\s*(?P<value>[^=\s]*)"
)


@dataclass(frozen=True)
class Selector:
    terms: tuple[tuple[str, str | None, bool], ...] = ()
    """Each term is a key, a value (None matches any), and whether the pair must be present or absent."""

    @classmethod
    def parse(cls, text: str) -> Self:
        terms = []
        for word in filter(None, map(str.strip, text.split(","))):
            if not (term := _TERM.fullmatch(word)):
                raise BadInput(f'cannot read the selector "{word}"; write key, !key, key=value or key!=value')
            terms.append(
                (
                    term["key"] or term["compared"],
                    term["value"],
                    not term["absent"] and term["operator"] != "!=",
                )
            )
        return cls(tuple(terms))

    def matches(self, given: Mapping[str, str]) -> bool:
        return all(
            (key in given and value in (None, given[key])) == wanted for key, value, wanted in self.terms
        )


@dataclass(frozen=True)
class Scope:
    namespaces: tuple[str, ...] = ()
    target_names: tuple[str, ...] = ()
    target_labels: Selector = Selector()
    target_annotations: Selector = Selector()
    shard: Shard = field(default_factory=Shard)

    @property
    def reads_targets(self) -> bool:
        return bool(self.target_labels.terms or self.target_annotations.terms)

    def identity(self, name: str) -> str:
        """Returns the name that this instance writes into the status of its items.

        It leaves out the shard, so that items keep their drift repair when the number of shards changes.
        """
        whole = replace(self, shard=Shard())
        return name if whole == Scope() else f"{name}-{digest(astuple(whole)[:-1], 8)}"

    async def covers(self, client: Client, item: DeployItem, identity: str) -> bool:
        name = item.spec.target.name if item.spec.target else ""
        if not self.shard.has(str(item.key)) or (self.target_names and name not in self.target_names):
            return False
        if not self.reads_targets:
            return True
        # The Target is read live. In a stale cache, one that is reserved for another instance could look like
        # no Target at all.
        target = await client.get(Target.kind, Key(item.key.namespace, name)) if name else None
        if name and not target and item.status.deployer:
            return item.status.deployer.identity == identity
        metadata = ObjectMeta.model_validate(target["metadata"]) if target else ObjectMeta(name=name)
        return self.target_labels.matches(metadata.labels) and self.target_annotations.matches(
            metadata.annotations
        )
