"""The labels and annotations with which other tools protect an object from deletion.

Every mark covers both pruning and uninstalling. Argo CD alone has one for each, but here the two overlap: an
item that a new version drops is uninstalled, and so is a root that is pruned from git.
"""

from typing import NamedTuple

from landscaper.api.meta.base import Json

_ARGO_CD = "argocd.argoproj.io/sync-options"


class _Mark(NamedTuple):
    key: str
    value: str
    sections: tuple[str, ...] = ("annotations",)


_KEEP = (
    _Mark("helm.sh/resource-policy", "keep"),
    _Mark("kustomize.toolkit.fluxcd.io/prune", "disabled", sections=("annotations", "labels")),
    _Mark("kustomize.toolkit.fluxcd.io/reconcile", "disabled", sections=("annotations", "labels")),
    _Mark(_ARGO_CD, "Prune=false"),
    _Mark(_ARGO_CD, "Delete=false"),
    _Mark("cli-utils.sigs.k8s.io/on-remove", "keep"),
    _Mark("client.lifecycle.config.k8s.io/deletion", "detach"),
    # Gardener's resource manager reads the value as a Go boolean.
    *(_Mark("resources.gardener.cloud/keep-object", value) for value in ("true", "t", "1")),
    _Mark("kapp.k14s.io/delete-strategy", "orphan"),
    _Mark("action.timoni.sh/prune", "disabled"),
)
_CONFIRM = (_Mark(_ARGO_CD, "Prune=confirm"), _Mark(_ARGO_CD, "Delete=confirm"))


def keep_mark(obj: Json) -> str:
    """Returns the mark that forbids deleting the object, as `key: value`, or an empty string."""
    return _first(_KEEP, obj)


def confirm_mark(obj: Json) -> str:
    """Returns the mark that asks for approval before the object is deleted, or an empty string."""
    return _first(_CONFIRM, obj)


def marked_fields(obj: Json) -> set[tuple[str, str]]:
    """Returns the section and key of each mark on the object."""
    return {(section, mark.key) for mark in (*_KEEP, *_CONFIRM) for section in _sections_with(mark, obj)}


def _first(marks: tuple[_Mark, ...], obj: Json) -> str:
    return next((f"{mark.key}: {mark.value}" for mark in marks if _sections_with(mark, obj)), "")


def _sections_with(mark: _Mark, obj: Json) -> list[str]:
    texts = {section: (obj["metadata"].get(section) or {}).get(mark.key) for section in mark.sections}
    return [
        section
        for section, text in texts.items()
        if text and mark.value.lower() in (word.strip() for word in text.lower().split(","))
    ]
