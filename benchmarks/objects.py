"""The objects of the benchmark landscapes: each Installation has one item with one ConfigMap."""

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.formats import yaml

MANIFEST_TYPE = f"{names.GROUP}/kubernetes-manifest"

_DEPLOY = """\
deployItems:
- name: main
  type: landscaper.gardener.cloud/kubernetes-manifest
  target: {import: cluster}
  config:
    manifests:
    - manifest:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ installation.name }}, namespace: {{ installation.namespace }}}
        data: {value: {{ imports.value }}}
"""
_READ_BACK = """\
    exports:
      exports:
      - key: value
        jsonPath: .data.value
        fromResource:
          apiVersion: v1
          kind: ConfigMap
          name: {{ installation.name }}
          namespace: {{ installation.namespace }}
"""


def ours(kind: str, namespace: str, name: str, **fields: object) -> Json:
    return {
        "apiVersion": names.API_VERSION,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
    } | fields


def installation(namespace: str, number: int, chained: bool, value: str = "value") -> Json:
    blueprint: Json = {
        "imports": [
            {"name": "cluster", "targetType": "kubernetes-cluster"},
            {"name": "value", "schema": {"type": "string"}},
        ],
        "deployExecutions": [
            {"name": "default", "type": "Jinja", "template": _DEPLOY + _READ_BACK * chained}
        ],
    }
    spec: Json = {"imports": {"targets": [{"name": "cluster", "target": "cluster"}]}}
    if chained:
        exporting = {
            "name": "default",
            "type": "Jinja",
            "template": "exports: {value: {{ deployitems.main.value }}}",
        }
        blueprint |= {"exports": [{"name": "value"}], "exportExecutions": [exporting]}
        spec["exports"] = {"data": [{"name": "value", "dataRef": f"link-{number}"}]}
    if chained and number:
        spec["imports"]["data"] = [{"name": "value", "dataRef": f"link-{number - 1}"}]
    else:
        spec["values"] = {"value": f"{value}-{number}"}
    spec["blueprint"] = {"inline": {"filesystem": {"blueprint.yaml": yaml.dump(blueprint)}}}
    return ours("Installation", namespace, f"app-{number}", spec=spec)


def chart_files() -> Json:
    config_map = (
        "apiVersion: v1\nkind: ConfigMap\n"
        "metadata: {name: {{ .Release.Name }}}\ndata: {value: {{ .Values.value }}}\n"
    )
    return {"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n", "templates": {"it.yaml": config_map}}


def helm_installation(namespace: str, number: int) -> Json:
    config = {"name": f"app-{number}", "namespace": namespace, "values": {"value": f"value-{number}"}}
    item = {
        "name": "main",
        "type": f"{names.GROUP}/helm",
        "target": {"import": "cluster"},
        "source": {"path": "chart"},
    }
    blueprint = {
        "imports": [{"name": "cluster", "targetType": "kubernetes-cluster"}],
        "deployExecutions": [
            {"type": "Jinja", "template": yaml.dump({"deployItems": [item | {"config": config}]})}
        ],
    }
    spec = {
        "imports": {"targets": [{"name": "cluster", "target": "cluster"}]},
        "blueprint": {
            "inline": {"filesystem": {"blueprint.yaml": yaml.dump(blueprint), "chart": chart_files()}}
        },
    }
    return ours("Installation", namespace, f"app-{number}", spec=spec)
