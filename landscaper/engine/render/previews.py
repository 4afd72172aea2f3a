"""Keeps a blueprint from a preview's branch to what the Fleet's template has given it.

Whoever can push the branch writes that blueprint, and need not have any right in the Fleet's namespace. So
neither it nor a blueprint below it may reach an object by naming it. It has the Targets that it imports, its
own Source, and the Secrets and ConfigMaps in `PreviewGrant`. Imports need no check here, because no
sub-Installation can import more than its parent has.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from landscaper.api import names
from landscaper.api.files.blueprint import ItemTemplate, TargetTemplate
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.engine.inputs.snapshots import PreviewGrant
from landscaper.engine.inputs.stored_values import targets_in
from landscaper.engine.parts.references import name_of

# Only of these deployers is it known which fields name objects.
_KNOWN_TYPES = (*names.BUILT_IN_TYPES, names.qualified_type("container"))
# These fields hold the user's own data, in which a key such as `secretRef` means nothing to a deployer.
_USER_DATA = {
    *("manifests", "kustomize", "edit", "substitute", "matchLabels", "values", "postRender"),
    *("files", "variables", "backendConfig", "importValues", "blueprint", "export", "providerStatus"),
}
_WRITE_IT = "write that into the template as a part of its own, or take the blueprint from another Source"


@dataclass(frozen=True)
class Access:
    """What one Installation's blueprint may use. Unless it is from a preview's branch, no check fails."""

    grant: PreviewGrant | None
    imported: list[Any]
    """The values of the Installation's target imports."""

    @property
    def is_limited(self) -> bool:
        return bool(self.grant and self.grant.from_branch)

    @cached_property
    def _targets(self) -> dict[str, Json]:
        found = (target for given in self.imported for target in targets_in(given))
        return {target["metadata"]["name"]: target["spec"] for target in found}

    def check_target(self, name: str) -> None:
        if self.is_limited and name not in self._targets:
            way = "give it in template.imports.targets, or in the `targets` of the part, and import it here"
            raise _refusal(f'the Target "{name}"', way)

    def check_source(self, name: str) -> None:
        if self.grant and self.is_limited and name not in ("", self.grant.source):
            raise _refusal(f'the Source "{name}"', _WRITE_IT)

    def check_item(self, item: ItemTemplate) -> None:
        if not self.is_limited:
            return
        if item.type not in _KNOWN_TYPES:
            raise _refusal(f"the deployer {item.type}, whose options may name any Secret", _WRITE_IT)
        for label in (label for label in item.labels if names.GROUP in label):
            raise _refusal(f"Landscaper's own label {label}", _WRITE_IT)
        self.check_source(item.source.name if item.source else "")
        if item.target and item.target.name and not (item.target.import_name or item.target.export):
            self.check_target(item.target.name)
        for field, value in _fields_in(item.config):
            self._check_field(field, value)

    def check_export(self, target: TargetTemplate) -> None:
        if not self.is_limited:
            return
        if target.labels or target.annotations:
            raise _refusal("labels or annotations on a Target, by which others select it", _WRITE_IT)
        config = target.configuration if target.config is None else target.config
        login = config, target.to_json().get("secretRef"), target.to_json().get("identity")
        given = self._targets.values()
        if login in [(spec.get("config"), spec.get("secretRef"), spec.get("identity")) for spec in given]:
            return
        if target.identity or (isinstance(config, dict) and config.keys() & {"selfConfig", "oidcConfig"}):
            way = "create that Target, and give it in template.imports.targets or the `targets` of the part"
            raise _refusal("a Target that logs in as a ServiceAccount", way)
        if target.secret_ref:
            self._check_read("Secret", target.secret_ref.name, target.secret_ref.key)

    def _check_field(self, field: str, value: Any) -> None:
        match field, value:
            case "targetName", str(name) if name:
                self.check_target(name)
            case "serviceAccountName", str(name) if name:
                raise _refusal(f'the ServiceAccount "{name}"', _WRITE_IT)
            case "secretRef", {"name": str(name)}:
                self._check_read("Secret", name, value.get("key"))
            case "valuesFrom" | "substituteFrom" | "original", {"kind": str(kind), "name": str(name)}:
                key = (value.get("valuesKey") or "values.yaml") if field == "valuesFrom" else ""
                # With a namespace, the object is read with a Target's credentials.
                if not value.get("namespace"):
                    self._check_read(kind, name, key)

    def _check_read(self, kind: str, name: str, key: object) -> None:
        """Without a key, all keys are read."""
        assert self.grant
        if (kind, name, "") in self.grant.objects or (kind, name, key) in self.grant.objects:
            return
        path = ("secrets" if kind == "Secret" else "configMaps", name, *([str(key)] if key else []))
        what = f'the key "{key}" of the {kind} "{name}"' if key else f'the {kind} "{name}"'
        expression = f"${{{{ {name_of(path)} }}}}"
        raise _refusal(what, f"import it in template.imports.data, or give the part {expression} in `values`")


def _fields_in(config: Json | None) -> Iterator[tuple[str, Any]]:
    """Yields each field at any depth. A list is yielded as its members, each under the list's name."""
    pending: list[tuple[str, Any]] = [("", config)]
    for field, value in pending:
        if isinstance(value, list):
            pending += ((field, member) for member in value)
            continue
        yield field, value
        if isinstance(value, dict):
            pending += (entry for entry in value.items() if entry[0] not in _USER_DATA)


def _refusal(what: str, way: str) -> BadInput:
    return BadInput(
        f"it asks for {what}, but a blueprint from a preview's branch can use only what the Fleet's "
        f"template gives it. To allow this, the Fleet's author can {way}"
    )
