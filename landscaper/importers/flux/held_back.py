"""Finds the Flux objects whose files Flux does not apply, so that the cluster may have others, or none."""

from landscaper.importers.flux.stack import FLUX, Found, Id, Stack, is_flux
from landscaper.importers.flux.variables import id_of

_NOT_APPLIED = {f"kustomize{FLUX}/reconcile": "disabled", f"kustomize{FLUX}/ssa": "ignore"}


def held_back(stack: Stack) -> dict[Id, str]:
    """Returns why each one is held back."""
    held: dict[Id, str] = {}

    def hold(own: Id, why: str) -> None:
        if own in stack.objects and own not in held:
            held[own] = why
            for nested in _applied_by(stack.objects[own]):
                hold(nested, why)

    for found in stack.objects.values():
        for nested in _applied_by(found) if found.spec.get("suspend") else ():
            hold(nested, f"it comes from the suspended {found.id}")
        for obj in filter(is_flux, found.objects or ()):
            marks = (obj["metadata"].get("labels") or {}) | (obj["metadata"].get("annotations") or {})
            for name, value in _NOT_APPLIED.items():
                if str(marks.get(name)).lower() == value and (own := id_of(obj, found)) != found.id:
                    hold(own, f"Flux does not apply the {own}, which has {name}")
    return held


def _applied_by(found: Found) -> list[Id]:
    """`children` lacks those that were found elsewhere first, and `objects` has names with variables."""
    listed = (id_of(obj, found) for obj in found.objects or () if is_flux(obj))
    return [own for own in (*found.children, *listed) if own != found.id]
