"""Makes an Installation of each Kustomization and HelmRelease, in Flux's order.

Flux applies nested Flux objects before it waits for anything. So a Kustomization that waits and has nested
objects becomes two Installations. NAME-objects applies its manifests and runs before the nested objects, and
NAME checks readiness and runs after them.
"""

from collections.abc import Iterable

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.engine.core.graph import topological_order
from landscaper.formats.errors import BadInput, located
from landscaper.importers.flux.items import Translator, free_name, is_flux_check
from landscaper.importers.flux.reader import Found, Id, Stack

_DEPLOYING_KINDS = ("Kustomization", "HelmRelease")


def converted(stack: Stack, repository: str, target: str) -> list[Json]:
    """Returns the Sources, and then the Installations, each after those that it depends on."""
    deploying = [each for each in stack.objects.values() if each.id.kind in _DEPLOYING_KINDS]
    if not deploying:
        raise BadInput("these files have no Kustomization and no HelmRelease of Flux")
    for other in (
        each
        for each in stack.objects
        if each.kind not in _DEPLOYING_KINDS and not each.kind.endswith("Repository")
    ):
        stack.notes.append(f"{other} is not carried over")
    converter = _Converter(stack, Translator(stack, repository), target)
    for found in deploying:
        converter.names[found.id] = free_name(found.id, set(converter.names.values()))
    for found in deploying:
        with located(str(found.id)):
            try:
                converter.add(found)
            except (AttributeError, TypeError):
                raise BadInput("a field has the wrong shape, such as a list where a map belongs") from None
    specs = converter.specs
    order = topological_order(
        {name: spec.get("dependsOn", ()) for name, spec in specs.items()}, "Flux objects"
    )
    head = {"apiVersion": names.API_VERSION, "kind": "Installation"}
    return [
        *converter.translator.sources.values(),
        *(head | {"metadata": {"name": name}, "spec": specs[name]} for name in order),
    ]


class _Converter:
    def __init__(self, stack: Stack, translator: Translator, target: str) -> None:
        self.translator = translator
        self.names: dict[Id, str] = {}
        self.specs: dict[str, Json] = {}
        self._stack = stack
        self._target = target
        self._children_depend_on: dict[Id, list[str]] = {}

    def add(self, found: Found) -> None:
        """Converts one Kustomization or HelmRelease. A parent must be added before its children."""
        spec, name = found.spec, self.names[found.id]
        after = [*(self._children_depend_on[found.parent] if found.parent else ())]
        after += self._installation_names(found, spec.get("dependsOn") or (), found.id.kind)
        if found.id.kind == "HelmRelease":
            self._put(name, found, self.translator.helm_release(found), after)
            return
        item = self.translator.kustomization(found)
        checks = item["config"].get("readinessChecks", {})
        awaited = self._installation_names(found, filter(is_flux_check, spec.get("healthChecks") or ()), "")
        awaited += [self.names[child] for child in found.children if spec.get("wait")]
        if not found.has_objects and not checks.get("cel"):
            self._children_depend_on[found.id] = after
            self._put(name, found, None, [*after, *awaited])
        elif not awaited and not (found.children and checks.get("cel")):
            self._children_depend_on[found.id] = [name]
            self._put(name, found, item, after)
        else:
            first = free_name(found.id, {*self.names.values(), *self.specs}, "-objects")
            self._children_depend_on[found.id] = [first]
            self._put(
                first,
                found,
                item | {"config": item["config"] | {"readinessChecks": {"disableDefault": True}}},
                after,
            )
            observing = item["config"] | {"fromSource": item["config"]["fromSource"] | {"policy": "observe"}}
            checking = {key: value for key, value in item.items() if key != "source"} | {
                "config": {"manifests": [], "readinessChecks": checks}
            }
            self._put(
                name, found, item | {"config": observing} if spec.get("wait") else checking, [first, *awaited]
            )

    def _installation_names(self, found: Found, references: Iterable[Json], kind: str) -> list[str]:
        known = []
        for given in references:
            if given.get("readyExpr"):
                self._stack.notes.append(f"{found.id}: readyExpr is not carried over")
            if (other := found.reference(given, kind)) in self.names:
                known.append(self.names[other])
            else:
                self._stack.notes.append(
                    f"{found.id}: it waits for the {other}, which is not in these files, and no longer does"
                )
        return known

    def _put(self, name: str, found: Found, item: Json | None, after: list[str]) -> None:
        theirs, lineage = found.spec, [found]
        while parent := lineage[-1].parent:
            lineage.append(self._stack.objects[parent])
        spec: Json = {
            "blueprint": {"path": "builtin:item"},
            "imports": {"targets": [{"name": "cluster", "target": self._target}]},
        }
        if after:
            spec["dependsOn"] = list(dict.fromkeys(after))
        if theirs.get("prune", found.id.kind == "HelmRelease"):
            spec["prune"] = "always"
        if item and (interval := theirs.get("retryInterval") or theirs.get("interval")):
            spec["automaticReconcile"] = {"failedReconcile": {"interval": interval}}
        if any(each.id in self.translator.unsafe for each in lineage):
            self._stack.notes.append(f"{name} is suspended, because it would not deploy what Flux does")
            spec["suspend"] = True
        spec |= {"suspend": True} if theirs.get("suspend") else {}
        self.specs[name] = spec | ({"values": {"item": item}} if item else {})
