"""The objects of the benchmark landscapes: each Installation has one item with one ConfigMap."""

from landscaper.api import names
from landscaper.api.base import Json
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


def installation(namespace: str, number: int, chained: bool) -> Json:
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
        spec["values"] = {"value": f"value-{number}"}
    spec["blueprint"] = {"inline": {"filesystem": {"blueprint.yaml": yaml.dump(blueprint)}}}
    return ours("Installation", namespace, f"app-{number}", spec=spec)
