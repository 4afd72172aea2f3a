"""Converts the addon stages of a Cluster Stack into deploy items."""

from collections.abc import Sequence
from typing import Any, Literal

from landscaper.api import names
from landscaper.api.meta.base import Json, Model

HELM = f"{names.GROUP}/helm"
_MANIFEST = f"{names.GROUP}/kubernetes-manifest"

# The items are stored as data, so that only the release's values files are read as templates.
_ITEMS = """\
deployItems:
{{- range $entries }}
{{- if .values }}
{{- $text := (include .values $objects | fromYaml).values | default "" }}
{{- $_ := set .item.config "values" ($text | fromYaml | default dict) }}
{{- end }}
- {{ toJson .item }}
{{- end }}
"""
_ADDONS = """\
{{- $stages := readFile "stages.yaml" | fromYaml }}
{{- $before := get .state "release" | default $stages.release }}
{{- $upgraded := or (eq (get .state "upgraded" | toString) "true") (ne $before $stages.release) }}
{{- $entries := ternary $stages.afterUpgrade $stages.afterInstall $upgraded }}
{{- $objects := .imports.objects }}
state: {release: {{ toJson $stages.release }}, upgraded: {{ $upgraded }}}
"""
_HOOKS = """\
{{- $objects := get .previous.exportState "objects" }}
{{- $entries := ternary (readFile "stages.yaml" | fromYaml).beforeUpgrade list (not (empty $objects)) }}
"""
ADDONS_TEMPLATE, HOOKS_TEMPLATE = _ADDONS + _ITEMS, _HOOKS + _ITEMS


class _Condition(Model):
    objects: tuple[Json, ...]
    conditions: str


class Step(Model):
    name: str
    action: Literal["apply", "delete"]
    wait_for_pre_condition: _Condition | None = None
    wait_for_post_condition: _Condition | None = None


class Stages(Model):
    addon_stages: dict[Literal["AfterControlPlaneInitialized", "BeforeClusterUpgrade"], tuple[Step, ...]]


def still_applied(steps: Sequence[Step]) -> list[Step]:
    """Returns the last step of each addon, if that step applies the addon and does not delete it."""
    last = {step.name: step for step in steps}
    return [step for step in last.values() if step.action == "apply"]


def entries_for(steps: Sequence[Step], values: dict[str, bytes], common: Json, after: str = "") -> list[Json]:
    """Returns the items for the steps, each of which depends on the one before.

    Charts are not checked for readiness, because the cluster may have no network yet.
    """
    entries: list[Json] = []

    def add(name: str, kind: str, config: Json, **more: Any) -> None:
        taken = {entry["item"]["name"] for entry in entries}
        previous = entries[-1]["item"]["name"] if entries else after
        item = {"name": f"{name}-{len(entries)}" if name in taken else name, "type": kind, "config": config}
        entries.append({"item": item | common | {"dependsOn": [previous] if previous else []} | more})

    def wait(name: str, condition: _Condition | None) -> None:
        if condition:
            check = {"objects": list(condition.objects), "ready": condition.conditions}
            add(name, _MANIFEST, {"manifests": [], "readinessChecks": {"cel": [check]}})

    for step in steps:
        wait(f"before-{step.name}", step.wait_for_pre_condition)
        if step.action == "apply":
            config = {
                "name": "cluster-addon",
                "namespace": "kube-system",
                "readinessChecks": {"disableDefault": True},
            }
            add(step.name, HELM, config, source={"path": f"charts/{step.name}"})
            entries[-1]["values"] = f"values/{step.name}.yaml" if step.name in values else ""
            wait(f"after-{step.name}", step.wait_for_post_condition)
    return entries
