"""Builders for the Kubernetes objects and blueprints that tests need."""

import re

from landscaper.api import names
from landscaper.formats import yaml

MANIFEST = f"{names.GROUP}/kubernetes-manifest"


def template(value):
    """YAML in which a string that is one `{{ expression }}` stands unquoted, and so keeps its type."""
    return re.sub(r"'(\{\{ [^'{}]* \}\})'", r"\1", yaml.dump(value))


def jinja(value):
    return [
        {"name": "default", "type": "Jinja", "template": value if isinstance(value, str) else template(value)}
    ]


def blueprint(*items, imports=(), exports=None, cluster="cluster", files=None, **fields):
    """`imports` are names or definitions. `exports` maps names to what the template gives for them."""
    ports = [{"name": each} if isinstance(each, str) else each for each in imports]
    content = {"imports": [{"name": cluster, "targetType": "kubernetes-cluster"}, *ports]}
    if items:
        content["deployExecutions"] = jinja(
            {"deployItems": [{"target": {"import": cluster}} | each for each in items]}
        )
    if exports:
        content["exports"] = [{"name": name} for name in exports]
        content["exportExecutions"] = jinja({"exports": exports})
    content |= {"exports": fields.pop("exportPorts")} if "exportPorts" in fields else {}
    return {"blueprint.yaml": yaml.dump(content | fields)} | (files or {})


def item(name, *objects, depends_on=(), timeout=None, **config):
    manifests = [obj if "manifest" in obj else {"manifest": obj} for obj in objects]
    given = {"dependsOn": list(depends_on), "timeout": timeout}
    return {"name": name, "type": MANIFEST, "config": {"manifests": manifests} | config} | given


def wiring(imports=None, exports=None, cluster="cluster", target="cluster", **fields):
    """`imports` and `exports` map the blueprint's names to keys; an import may also be given in full."""
    data = [
        {"name": name} | (key if isinstance(key, dict) else {"dataRef": key})
        for name, key in (imports or {}).items()
    ]
    published = [{"name": name, "dataRef": key} for name, key in (exports or {}).items()]
    targets = [{"name": cluster, "target": target}]
    return {"imports": {"data": data, "targets": targets}, "exports": {"data": published}} | fields


def child(name, files, **wired):
    return {"name": name, "blueprint": {"filesystem": files}} | wiring(**wired)


def ours(kind, name, **fields):
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}} | fields


def installation(name, files, **wired):
    return ours("Installation", name, spec={"blueprint": {"inline": {"filesystem": files}}} | wiring(**wired))


def data_object(name, data):
    return ours("DataObject", name, data=data)


def target(name, config=None, **spec):
    return ours(
        "Target", name, spec={"type": names.KUBERNETES_CLUSTER} | ({"config": config} if config else spec)
    )


def kube(api_version, kind, name, **fields):
    metadata = {"name": name, "namespace": "{{ installation.namespace }}"} | fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields


def config_map(name, **data):
    return kube("v1", "ConfigMap", name, data=data)


def secret(name, **data):
    return kube("v1", "Secret", name, stringData=data)


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return kube("v1", "PersistentVolumeClaim", name, spec=spec)


def pod_template(app, simulate=None, image="example", **spec):
    annotations = {f"{names.GROUP}/simulate": simulate} if simulate else {}
    containers = [{"name": "main", "image": image}]
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations},
        "spec": {"containers": containers} | spec,
    }


def workload(name, kind="Deployment", app=None, simulate=None, **spec):
    spec |= {
        "selector": {"matchLabels": {"app": app or name}},
        "template": pod_template(app or name, simulate),
    }
    return kube("apps/v1", kind, name, spec=spec)


def job(name, simulate=None, image="example"):
    spec = {"backoffLimit": 0, "template": pod_template(name, simulate, image, restartPolicy="Never")}
    return kube("batch/v1", "Job", name, spec=spec)


def crd(group, kind="Widget", **properties):
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    plural = f"{kind.lower()}s"
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [version],
    }
    return kube("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def gate(name):
    """Configuration that keeps an item unready until the ConfigMap `name` exists."""
    selector = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": name,
        "namespace": "{{ installation.namespace }}",
    }
    return {"readinessChecks": {"custom": [{"name": "gate", "resourceSelector": [selector]}]}}


def relay(name, *imports, **config):
    """A blueprint that writes its imports into the ConfigMap `name`, and exports them joined as `out`."""
    data = {each: f"{{{{ imports.{each} | string }}}}" for each in imports}
    joined = "".join(f"{{{{ imports.{each} }}}}" for each in imports)
    return blueprint(
        item("main", config_map(name, **data), **config),
        imports=imports,
        exports={"out": f"{name}({joined})"},
    )


def source(name, interval="1h", secret_name=None, **remote):
    credentials = {"secretRef": {"name": secret_name}} if secret_name else {}
    return ours("Source", name, spec={"interval": interval} | remote | credentials)


def from_source(name, source_name, path="", **wired):
    return ours(
        "Installation",
        name,
        spec={"blueprint": {"source": {"name": source_name, "path": path}}} | wiring(**wired),
    )


def typed_item(kind, name="main", source=None, timeout=None, **config):
    return {
        "name": name,
        "type": f"{names.GROUP}/{kind}",
        "source": source,
        "timeout": timeout,
        "config": config,
    }


def chart(version="1.0.0", files=None, **templates):
    """Each template is text, or an object whose strings may hold Go template actions."""
    texts = {
        f"{name}.yaml": each if isinstance(each, str) else yaml.dump(each) for name, each in templates.items()
    }
    return {"Chart.yaml": f"apiVersion: v2\nname: app\nversion: {version}\n", "templates": texts} | (
        files or {}
    )


def hook(obj, phases, weight=0, policy=None):
    """The object as a Helm hook."""
    annotations = {"helm.sh/hook": phases, "helm.sh/hook-weight": str(weight)}
    annotations |= {"helm.sh/hook-delete-policy": policy} if policy else {}
    given = obj["metadata"].get("annotations", {})
    return obj | {"metadata": {"name": obj["metadata"]["name"], "annotations": given | annotations}}


def pod(name, simulate=None):
    """A Pod that runs to its end. As a hook it is quicker than a Job."""
    template = pod_template(name, simulate, restartPolicy="Never")
    return kube("v1", "Pod", name, **template)


def unplaced(obj):
    """Without a namespace, for files that are no Jinja templates."""
    return obj | {"metadata": {key: value for key, value in obj["metadata"].items() if key != "namespace"}}


def as_file(*objects):
    return "---\n".join(map(yaml.dump, objects)).encode()


def admin_account(namespace, name):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]
    binding = kube(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        f"{namespace}-{name}",
        roleRef=role,
        subjects=subjects,
    )
    return kube("v1", "ServiceAccount", name), binding
