"""Turns a Cluster Stack release into a blueprint for its class and one for its clusters."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from landscaper.api import names
from landscaper.api.meta.base import Json, Model
from landscaper.api.meta.parsing import M, parse
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.formats import yaml
from landscaper.formats.archives import unpack
from landscaper.formats.folders import SIZE_LIMIT, Folder, decoded
from landscaper.operations.importers.addon_stages import (
    ADDONS_TEMPLATE,
    HELM,
    HOOKS_TEMPLATE,
    Stages,
    Step,
    entries_for,
    still_applied,
)

_INSTALL, _UPGRADE = "AfterControlPlaneInitialized", "BeforeClusterUpgrade"
_CLASS_CHART = re.compile(r"(.+-\d+-\d+)-cluster-class-(v.+)\.tgz")
_REFERENCES = {
    "ControlPlane": ("controlplane", ".spec.controlPlaneRef"),
    "InfraCluster": ("infrastructure", ".spec.infrastructureRef"),
}
_VALUES = "overwrite.yaml"
_HEAD = {"apiVersion": names.API_VERSION, "kind": "Blueprint"}


class _Versions(Model):
    cluster_stack: str
    kubernetes: str


class _Metadata(Model):
    versions: _Versions


@dataclass
class ImportedStack:
    name: str
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def import_stack(release: Path, base: Folder, target: str) -> ImportedStack:
    """Converts the release in a folder. `base` is the built-in blueprint of a cluster."""
    return _Release(release, base, target).imported()


class _Release:
    def __init__(self, folder: Path, base: Folder, target: str) -> None:
        if not (folder / "metadata.yaml").is_file():
            raise BadInput(f"{folder} is no Cluster Stack release: it has no metadata.yaml")
        self._folder, self._base, self._target = folder, base, target
        self._versions = self._parsed(_Metadata, "metadata.yaml").versions
        found = [match for file in folder.iterdir() if (match := _CLASS_CHART.fullmatch(file.name))]
        if len(found) != 1:
            raise BadInput(f"{folder} must have one <name>-cluster-class-<version>.tgz, and has {len(found)}")
        self._prefix = found[0][1]
        self._class_chart = _chart_in(self._archive("cluster-class"), found[0][0])
        self._result = ImportedStack(
            f"{self._prefix}-{self._versions.cluster_stack}".replace(".", "-").lower()
        )
        if not names.is_short_name(self._result.name):
            raise BadInput(
                f'"{self._result.name}" cannot name an Installation: use up to 63 of a-z, 0-9 and "-"'
            )

    def imported(self) -> ImportedStack:
        self._add_class()
        self._add_cluster()
        return self._result

    def _add_class(self) -> None:
        name, chart = self._result.name, self._class_chart
        self._copy("class/chart", chart)
        imports: list[Json] = [{"name": "management", "targetType": "kubernetes-cluster"}]
        wiring: Json = {"targets": [{"name": "management", "target": self._target}]}
        items = [self._management_chart("class", "chart", self._prefix)]
        images = self._archive("node-image")
        loose = {file.name: _read(file) for file in self._folder.glob("node-images.y*ml")}
        if any(path.endswith("Chart.yaml") for path in images.files):
            self._copy("class/node-images", _chart_in(images, "the node image archive"))
            items = [
                self._management_chart("node-images", "node-images", f"{self._prefix}-images"),
                items[0] | {"dependsOn": ["node-images"]},
            ]
        elif images.files or loose:
            self._copy("node-images", Folder({**images.files, **loose}))
            imports.append({"name": "nodeImages"})
            wiring["data"] = [{"name": "nodeImages", "dataRef": f"{name}-node-images"}]
            self._result.notes.append(
                f"the class waits for its node images: build them from {name}/node-images, "
                f'then create or export the DataObject "{name}-node-images"'
            )
        with located("Chart.yaml of the class"):
            class_name = f"{self._prefix}-{yaml.load(chart.text('Chart.yaml')).get('version')}"
        self._put("class/items.yaml", items)
        deploy = (
            "deployItems:\n{% for item in read_file('items.yaml') | from_yaml %}\n"
            "- {{ dict(item, config=dict(item.config, namespace=installation.namespace)) }}\n{% endfor %}\n"
        )
        self._put(
            "class/blueprint.yaml",
            _HEAD
            | {
                "imports": imports,
                "exports": [{"name": "class", "schema": {"type": "string"}, "sensitive": False}],
                "deployExecutions": [{"type": "Jinja", "template": deploy}],
                "exportExecutions": [{"type": "Spiff", "template": {"exports": {"class": class_name}}}],
            },
        )
        exports = {"data": [{"name": "class", "dataRef": name}]}
        self._put(
            "class.yaml", _installation(name, blueprint={"path": "class"}, imports=wiring, exports=exports)
        )

    def _management_chart(self, name: str, path: str, release: str) -> Json:
        return {
            "name": name,
            "type": HELM,
            "target": {"import": "management"},
            "source": {"path": path},
            "config": {"name": release},
        }

    def _add_cluster(self) -> None:
        self._copy("cluster", self._base)
        charts, values, stages = self._addons()
        install, upgrade = stages.get(_INSTALL, ()), stages.get(_UPGRADE, ())
        for step in (each for each in (*install, *upgrade) if each.action == "delete"):
            self._result.notes.append(
                f'"{step.name}" is deleted once the other addons have succeeded, not in its stage'
            )
        hook = {"hook": {"when": "preUpgrade", "onChange": ["class"]}, "target": {"export": "workload"}}
        addon = {
            "target": {"import": "workload"},
            "labels": {f"{names.GROUP}/cluster-stack": self._result.name},
        }
        kept = [
            step.replace(wait_for_pre_condition=None, wait_for_post_condition=None)
            for step in still_applied([*install, *upgrade])
        ]
        remaining = still_applied(install)
        self._put(
            "cluster/addons/stages.yaml",
            {
                "release": self._result.name,
                "afterInstall": entries_for(
                    [each if each in remaining else each.replace(action="delete") for each in install],
                    values,
                    addon,
                ),
                "afterUpgrade": entries_for(kept, values, addon),
            },
        )
        self._put(
            "cluster/cluster/stages.yaml",
            {"beforeUpgrade": entries_for(upgrade, values, hook, "version-check")},
        )
        for part, steps in (("addons", [*remaining, *kept]), ("cluster", upgrade)):
            for name in {step.name for step in steps if step.action == "apply"}:
                self._copy(f"cluster/{part}/charts/{name}", charts[name])
                if name in values:
                    self._result.files[f"cluster/{part}/values/{name}.yaml"] = values[name]
        self._wire(b"".join(values.values()))

    def _addons(self) -> tuple[dict[str, Folder], dict[str, bytes], dict[Any, tuple[Step, ...]]]:
        """Returns the addons' charts, the templates of their values, and their stages."""
        archive, single = self._archive("cluster-addon"), self._folder / "cluster-addon-values.yaml"
        if not archive.files:
            raise BadInput(f"{self._folder} has no {self._prefix}-cluster-addon-<version>.tgz")
        if not (self._folder / "clusteraddon.yaml").is_file():
            name = "cluster-addon"
            values = {name: _read(single)} if single.is_file() else {}
            charts = {name: _chart_in(archive, "the addon archive")}
            return charts, values, {_INSTALL: (Step(name=name, action="apply"),)}
        stages = self._parsed(Stages, "clusteraddon.yaml").addon_stages
        known = {path.partition("/")[0] for path in archive.files}
        applied = {step.name for steps in stages.values() for step in steps if step.action == "apply"}
        for name in applied - known:
            raise BadInput(
                f'clusteraddon.yaml applies "{name}", which is not in the addon archive'
                f"{suggestion(name, known)}"
            )
        charts = {name: archive.subfolder(name) for name in applied}
        values = {name: chart.read(_VALUES) for name, chart in charts.items() if _VALUES in chart.files}
        return charts, values, dict(stages)

    def _wire(self, values: bytes) -> None:
        parent, cluster, addons = (
            yaml.load(self._base.text(f"{part}blueprint.yaml")) for part in ("", "cluster/", "addons/")
        )
        class_text = "\n".join(text.decode(errors="replace") for text in self._class_chart.files.values())
        api_version = "v1beta2" if "cluster.x-k8s.io/v1beta2\nkind: ClusterClass" in class_text else "v1beta1"
        minor = re.escape(".".join(self._versions.kubernetes.split(".")[:2]))
        ports = {port["name"]: port for port in parent["imports"]}
        ports["apiVersion"]["default"] = {"value": api_version}
        ports["version"].update(
            required=False,
            default={"value": self._versions.kubernetes},
            schema={"type": "string", "pattern": rf"^{minor}\.\d+"},
        )
        exports = [{"key": "Cluster", "jsonPath": "."}]
        exports += [self._referenced(key, class_text) for key in _REFERENCES if f".{key}".encode() in values]
        children = {child["name"]: child for child in parent["subinstallations"]}
        children["cluster"]["values"] = {"moreExports": exports}
        children["cluster"]["exports"]["data"].append({"name": "objects", "dataRef": "objects"})
        children["addons"]["imports"]["data"].append({"name": "objects", "dataRef": "objects"})
        cluster["exports"].append({"name": "objects"})
        cluster["deployExecutions"].append({"name": "stages", "type": "GoTemplate", "file": "stages.tpl"})
        remembering = "exports: {objects: {{ deployitems.cluster }}}\nstate: {{ deployitems.cluster }}\n"
        cluster["exportExecutions"].append({"name": "objects", "type": "Jinja", "template": remembering})
        addons["imports"].append({"name": "objects"})
        addons["deployExecutions"].append({"name": "stages", "type": "GoTemplate", "file": "stages.tpl"})
        parent["description"] = f"A cluster of {self._result.name}"
        for part, definition in (("", parent), ("cluster/", cluster), ("addons/", addons)):
            self._put(f"cluster/{part}blueprint.yaml", definition)
        self._result.files["cluster/cluster/stages.tpl"] = HOOKS_TEMPLATE.encode()
        self._result.files["cluster/addons/stages.tpl"] = ADDONS_TEMPLATE.encode()
        pool = re.search(r"^\s*- class: ([-\w]+)$", class_text, re.MULTILINE)
        self._put(
            "example/cluster.yaml",
            _installation(
                "my-cluster",
                blueprint={"path": "../cluster"},
                values={"workers": {"general": {"class": pool[1], "replicas": 1}} if pool else {}},
                imports={
                    "targets": [{"name": "management", "target": self._target}],
                    "data": [{"name": "class", "dataRef": self._result.name}],
                },
                exports={"targets": [{"name": "cluster", "target": "my-cluster"}]},
            ),
        )

    def _referenced(self, key: str, class_text: str) -> Json:
        group, path = _REFERENCES[key]
        pattern = rf"^apiVersion: ({group}\.\S+)\nkind: (\w+(?:ControlPlane|Cluster))Template$"
        if not (found := re.search(pattern, class_text, re.MULTILINE)):
            raise BadInput(f"the addon values read .{key}, but the class chart shows no template for it")
        return {
            "key": key,
            "jsonPath": path,
            "fromObjectRef": {"apiVersion": found[1], "kind": found[2], "jsonPath": "."},
        }

    def _archive(self, part: str) -> Folder:
        """Returns the unpacked archive of one part of the release, or an empty folder if there is none."""
        found = sorted(
            file for file in self._folder.glob("*.tgz") if file.name.startswith(f"{self._prefix}-{part}-")
        )
        if len(found) > 1:
            raise BadInput(f"{self._folder} has several {part} archives; a folder holds one release")
        with located(found[0].name if found else ""):
            return unpack(_read(found[0])) if found else Folder({})

    def _parsed(self, model: type[M], name: str) -> M:
        text = decoded(_read(self._folder / name), name)
        with located(str(self._folder / name)):
            return parse(model, yaml.load(text), [])

    def _copy(self, below: str, folder: Folder) -> None:
        self._result.files |= {f"{below}/{path}": content for path, content in folder.files.items()}

    def _put(self, path: str, value: Any) -> None:
        self._result.files[path] = yaml.dump(value).encode()


def _read(file: Path) -> bytes:
    if file.stat().st_size > SIZE_LIMIT:
        raise BadInput(f"{file} is larger than {SIZE_LIMIT // 2**20} MiB")
    return file.read_bytes()


def _chart_in(archive: Folder, name: str) -> Folder:
    tops = sorted((path for path in archive.files if path.split("/")[-1] == "Chart.yaml"), key=len)
    if not tops:
        raise BadInput(f"{name} holds no chart")
    return archive.subfolder(tops[0].removesuffix("Chart.yaml"))


def _installation(name: str, **spec: Any) -> Json:
    return {"apiVersion": names.API_VERSION, "kind": "Installation", "metadata": {"name": name}, "spec": spec}
