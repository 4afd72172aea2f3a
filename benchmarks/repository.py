"""Generates the files of a company's repository: its source code, its apps, and the roots that deploy them.

Each overlay adds to one of a few shared bases, and each chart depends on one shared library chart. Importer N
imports the addresses of overlay N and chart N. The same arguments always give the same files.
"""

import random
import string
from collections.abc import Iterator
from itertools import accumulate

from benchmarks.objects import MANIFEST_TYPE, ours
from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.formats import yaml

NAMESPACE = "monorepo"
SOURCE = "bootstrap"
KINDS = ("overlay", "chart", "importer")

Files = dict[str, str]

_BASES = 5
_WORKERS = ("api", "billing", "mail", "reports", "search")

_ITEM = """\
deployItems:
- name: main
  type: %s
  target: {import: cluster}
  source: {name: bootstrap, path: apps/{{ installation.name }}}
  config:
    namespace: {{ installation.namespace }}
"""
_RELEASE = "    name: {{ installation.name }}\n"
_EXPORT = """\
    exports:
      exports:
      - key: address
        jsonPath: .data.address
        fromResource:
          {apiVersion: v1, kind: ConfigMap, name: {{ installation.name }}, namespace: monorepo}
"""
_VARIABLES = """\
    fromSource:
      substitute: {FRONTEND: {{ imports.overlay }}, BACKEND: {{ imports.chart }}}
"""
_DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      serviceAccountName: NAME
      containers:
      - name: server
        image: registry.example.com/server:1.0.0
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {httpGet: {path: /ready, port: http}}
        resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 64Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: NAME}
spec: {selector: {app: NAME}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME}
"""
_LIBRARY = """\
{{- define "common.metadata" -}}
name: {{ .root.Release.Name }}-{{ .name }}
labels:
  app.kubernetes.io/instance: {{ .root.Release.Name }}
  app.kubernetes.io/component: {{ .name }}
  helm.sh/chart: {{ .root.Chart.Name }}-{{ .root.Chart.Version }}
{{- end }}
"""
# A chart has each of these objects once for each worker.
_OF_A_WORKER = {
    ("v1", "ConfigMap"): "data: {{ toYaml $settings | nindent 2 }}",
    ("v1", "ServiceAccount"): "automountServiceAccountToken: false",
    ("rbac.authorization.k8s.io/v1", "Role"): 'rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]',
    ("rbac.authorization.k8s.io/v1", "RoleBinding"): (
        "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-{{ $name }}}\n"
        "subjects: [{kind: ServiceAccount, name: {{ $.Release.Name }}-{{ $name }}}]"
    ),
    ("networking.k8s.io/v1", "NetworkPolicy"): (
        "spec: {podSelector: {matchLabels: {app: {{ $name }}}}, ingress: [{ports: [{port: 8080}]}]}"
    ),
}


def app_names(count: int) -> list[str]:
    return [f"{KINDS[number % 3]}-{number // 3}" for number in range(count)]


def generated(apps: list[str], files: int, size: int) -> Iterator[tuple[str, str]]:
    """Yields all files but the roots. Source code fills them up to that number and about that many bytes."""
    deployed = _shared_files()
    for app in apps:
        deployed |= _app_files(app) | version_file(app, "first")
    yield from deployed.items()
    yield from _source_code(files - len(deployed) - len(apps), size - sum(map(len, deployed.values())))


def root_file(app: str) -> Files:
    kind, _, number = app.partition("-")
    spec: Json = {
        "blueprint": {"source": {"name": SOURCE, "path": f"blueprints/{kind}"}},
        "imports": {"targets": [{"name": "cluster", "target": "cluster"}]},
    }
    if kind == "importer":
        spec["imports"]["data"] = [{"name": other, "dataRef": f"{other}-{number}"} for other in KINDS[:2]]
    else:
        spec["exports"] = {"data": [{"name": "address", "dataRef": app}]}
    return {f"cluster/{app}.yaml": yaml.dump(ours("Installation", NAMESPACE, app, spec=spec))}


def version_file(app: str, version: str) -> Files:
    """Returns the file that sets `version` in the ConfigMap with the app's name. No export changes."""
    data = {"address": f"{app}.{NAMESPACE}.svc", "version": version}
    if app.startswith("chart"):
        workers = {name: {"queue": name, "threads": "4"} for name in _WORKERS}
        return {f"apps/{app}/values.yaml": yaml.dump({"settings": data, "workers": workers})}
    if app.startswith("importer"):
        data |= {"frontend": "${FRONTEND}", "backend": "${BACKEND}"}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": app}, "data": data}
    return {f"apps/{app}/settings.yaml": yaml.dump(config_map)}


def _shared_files() -> Files:
    files = {
        "README.md": "# All our code\n",
        "blueprints/overlay/blueprint.yaml": _blueprint(_ITEM % MANIFEST_TYPE + _EXPORT),
        "blueprints/chart/blueprint.yaml": _blueprint(_ITEM % f"{names.GROUP}/helm" + _RELEASE + _EXPORT),
        "blueprints/importer/blueprint.yaml": _blueprint(_ITEM % MANIFEST_TYPE + _VARIABLES, KINDS[:2]),
        "charts/common/Chart.yaml": "{apiVersion: v2, name: common, type: library, version: 1.0.0}\n",
        "charts/common/templates/_metadata.tpl": _LIBRARY,
    }
    for number in range(_BASES):
        files[f"bases/base-{number}/kustomization.yaml"] = "resources: [server.yaml]\n"
        files[f"bases/base-{number}/server.yaml"] = _DEPLOYMENT.replace("NAME", "server")
    return files


def _blueprint(template: str, imports: tuple[str, ...] = ()) -> str:
    text = {"type": "string"}
    fields: Json = {
        "imports": [
            {"name": "cluster", "targetType": "kubernetes-cluster"},
            *({"name": name, "schema": text} for name in imports),
        ],
        "deployExecutions": [{"type": "Jinja", "template": template}],
    }
    if not imports:
        exporting = {"type": "Jinja", "template": "exports: {address: {{ deployitems.main.address }}}"}
        fields |= {"exports": [{"name": "address", "schema": text}], "exportExecutions": [exporting]}
    return yaml.dump(fields)


def _app_files(app: str) -> Files:
    kind, _, number = app.partition("-")
    files = {"overlay": _overlay, "chart": _chart}[kind](app, int(number)) if kind != "importer" else {}
    return {f"apps/{app}/{name}": text for name, text in files.items()}


def _overlay(app: str, number: int) -> Files:
    server = {
        "resources": [f"../../../bases/base-{number % _BASES}"],
        "namePrefix": f"{app}-",
        "labels": [{"pairs": {"team": app}, "includeSelectors": True}],
        "images": [{"name": "registry.example.com/server", "newTag": f"1.{number}.0"}],
    }
    return {
        "kustomization.yaml": "resources: [server, settings.yaml]\n",
        "server/kustomization.yaml": yaml.dump(server),
    }


def _chart(app: str, number: int) -> Files:
    library = {"name": "common", "version": "1.0.0", "repository": "file://../../charts/common"}
    chart = {"apiVersion": "v2", "name": app, "version": f"1.{number}.0", "dependencies": [library]}
    files = {
        "Chart.yaml": yaml.dump(chart),
        "templates/server.yaml": _DEPLOYMENT.replace("NAME", "{{ .Release.Name }}"),
        "templates/settings.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n"
        "data: {{ toYaml .Values.settings | nindent 2 }}\n",
    }
    for (version, kind), body in _OF_A_WORKER.items():
        files[f"templates/{kind.lower()}.yaml"] = (
            "{{- range $name, $settings := .Values.workers }}\n---\n"
            f"apiVersion: {version}\nkind: {kind}\n"
            'metadata: {{ include "common.metadata" (dict "root" $ "name" $name) | nindent 2 }}\n'
            f"{body}\n{{{{- end }}}}\n"
        )
    return files


def _source_code(count: int, size: int) -> Iterator[tuple[str, str]]:
    """Yields many small and a few large files, which compress to about a quarter, as source code does."""
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(5000)]
    frequencies = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [
        "    " * draw.randint(0, 3) + " ".join(draw.choices(words, cum_weights=frequencies, k=6)) + "\n"
        for _ in range(20_000)
    ]
    shares = [draw.lognormvariate(0, 1) for _ in range(count)]
    lines_per_share = size / (sum(map(len, lines)) / len(lines)) / (sum(shares) or 1)
    for number, share in enumerate(shares):
        length = max(1, round(share * lines_per_share))
        own = draw.choices(lines, k=1 + length // 2)
        path = f"services/service-{number // 200}/package-{number // 10 % 20}/file-{number}.go"
        yield path, "".join(draw.choices(own, k=length))
