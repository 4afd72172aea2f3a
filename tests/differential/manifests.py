"""A seeded generator of successive versions of objects of the common built-in kinds."""

import base64
import random

ABSENT = object()


class Choices:
    """The choices that make one version of an object. The next version makes about a third of them anew."""

    def __init__(self, seed, made=None, number=0):
        self._seed, self._made, self._number = seed, dict(made or {}), number
        self._random = random.Random(f"{seed}/{number}")

    def next_version(self):
        kept = {label: index for label, index in self._made.items() if self._random.random() > 0.35}
        return Choices(self._seed, kept, self._number + 1)

    def one(self, label, *options):
        return options[self._made.setdefault(label, self._random.randrange(720)) % len(options)]

    def maybe(self, label, *options):
        return self.one(label, ABSENT, *options)

    def some(self, label, *members):
        """Returns some of the members, in either order."""
        chosen = [each for index, each in enumerate(members) if self.one(f"{label}/{index}", True, False)]
        return chosen[:: self.one(f"{label}/order", 1, 1, -1)]

    def immutable(self, label, *options):
        return random.Random(f"{self._seed}/{label}").choice(options)


def _present(value):
    if isinstance(value, dict):
        return {name: _present(inner) for name, inner in value.items() if inner is not ABSENT}
    return [_present(each) for each in value] if isinstance(value, list) else value


def _texts(pick, label):
    texts = {key: pick.one(f"{label}/{key}", "1", "two", "") for key in pick.some(label, "a", "b.c", "d")}
    return texts or pick.maybe(f"{label}/empty", {})


def _variable(pick, label, name):
    source = pick.one(
        f"{label}/env/{name}",
        {"value": "x"},
        {"value": ""},
        {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"valueFrom": {"secretKeyRef": {"name": "other", "key": "key"}}},
        {"valueFrom": {"configMapKeyRef": {"name": "other", "key": "key", "optional": True}}},
    )
    return {"name": name} | source


def _probe(pick, label):
    handlers = {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}, {"exec": {"command": ["true"]}}
    probe = pick.one(f"{label}/handler", *handlers, {"grpc": {"port": 81}})
    return pick.maybe(label, probe | {"periodSeconds": pick.maybe(f"{label}/period", 5)})


def _container(pick, name, volumes):
    ports = [
        {"containerPort": pick.one(f"{name}/http", 80, 8080), "name": "http"},
        {"containerPort": 53, "protocol": pick.maybe(f"{name}/tcp", "TCP")},
        {"containerPort": 53, "protocol": "UDP"},
        {"containerPort": 9090, "name": "metrics"},
    ]
    again = {"containerPort": 9090, "name": "health"}
    variables = [_variable(pick, name, each) for each in pick.some(f"{name}/env", "A", "B", "C")]
    # Listing a key twice is a mistake, but kubectl and Helm 3 accept it.
    twice = pick.one(f"{name}/twice", *[""] * 10, "env", "ports")
    return {
        "name": name,
        "image": pick.one(f"{name}/image", "app", "app:latest", "app:1", "host:5000/app", "app:2"),
        "imagePullPolicy": pick.maybe(f"{name}/pull", ABSENT, "Never", "Always"),
        "args": pick.some(f"{name}/args", "-v", "-q") or ABSENT,
        "env": variables + [{"name": "A", "value": "last"}] * (twice == "env") or ABSENT,
        "ports": pick.some(f"{name}/ports", *ports) + [again] * (twice == "ports"),
        "livenessProbe": _probe(pick, f"{name}/liveness"),
        "readinessProbe": _probe(pick, f"{name}/readiness"),
        "resources": pick.maybe(
            f"{name}/resources",
            {},
            {"limits": {"cpu": "1000m"}},
            {"requests": {"memory": "1024Mi", "cpu": 1}},
        ),
        "securityContext": pick.maybe(
            f"{name}/security",
            {"seccompProfile": {"type": "RuntimeDefault"}},
            {"seccompProfile": {"type": "Localhost", "localhostProfile": "own"}, "runAsUser": 0},
        ),
        "volumeMounts": [
            {"name": each, "mountPath": pick.one(f"{name}/mount/{each}", f"/{each}", f"/var/{each}")}
            for each in volumes
        ],
    }


def _volume(pick, name):
    source = pick.one(
        f"volume/{name}",
        {"emptyDir": {}},
        {"emptyDir": {"medium": "Memory"}},
        {"configMap": {"name": "other"}},
        {"secret": {"secretName": "other", "defaultMode": 256}},
        {"hostPath": {"path": "/tmp"}},
        {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
        {},
    )
    return {"name": name} | source


def _pod(pick, name, **spec):
    volumes = pick.some("volumes", "cache", "config")
    account = pick.one(
        "account", {}, {"serviceAccountName": "a"}, {"serviceAccountName": "b"}, {"serviceAccount": "c"}
    )
    spec |= account | {
        "containers": [_container(pick, each, volumes) for each in pick.some("main", "a", "b") or ["a"]],
        "initContainers": [{"name": each, "image": "init:1"} for each in pick.some("init", "x", "y")],
        "volumes": [_volume(pick, each) for each in volumes] or ABSENT,
        "nodeSelector": pick.maybe("node", {"disk": "ssd"}, {"zone": "a", "disk": "ssd"}),
        "tolerations": pick.some("tolerations", {"operator": "Exists"}, {"key": "k", "value": "v"}),
        "imagePullSecrets": pick.some("pull secrets", {"name": "a"}, {"name": "b"}),
        "terminationGracePeriodSeconds": pick.maybe("grace", 0, 5),
        "topologySpreadConstraints": pick.some(
            "spread",
            {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"},
            {"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"},
        ),
        **pick.one("dns", {}, {}, {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.53"]}}),
    }
    return {"metadata": {"labels": {"app": name}, "annotations": _texts(pick, "pod")}, "spec": spec}


def _workload(pick, name):
    return {"selector": {"matchLabels": {"app": name}}, "template": _pod(pick, name)}


def _strategy(pick, other_type, settings):
    rolling = {"type": "RollingUpdate"}
    return pick.maybe("strategy", {"type": other_type}, rolling, rolling | {"rollingUpdate": settings})


def deployment(pick, name):
    strategy = _strategy(pick, "Recreate", {"maxSurge": 2})
    spec = {"replicas": pick.maybe("replicas", 0, 0, 2), "strategy": strategy}
    return "apps/v1", "Deployment", {"spec": _workload(pick, name) | spec}


def stateful_set(pick, name):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {
        "replicas": pick.maybe("replicas", 0, 0),
        "updateStrategy": _strategy(pick, "OnDelete", {"partition": 1}),
        "podManagementPolicy": pick.immutable("pods", ABSENT, "Parallel"),
        "volumeClaimTemplates": pick.immutable(
            "claims", ABSENT, [{"metadata": {"name": "d"}, "spec": storage}]
        ),
    }
    return "apps/v1", "StatefulSet", {"spec": _workload(pick, name) | spec}


def daemon_set(pick, name):
    strategy = _strategy(pick, "OnDelete", {"maxUnavailable": "50%"})
    return "apps/v1", "DaemonSet", {"spec": _workload(pick, name) | {"updateStrategy": strategy}}


def cron_job(pick, name):
    job = {
        "template": _pod(pick, name, restartPolicy=pick.one("restart", "Never", "OnFailure")),
        "backoffLimit": pick.maybe("backoff", 0, 3),
    }
    spec = {
        "schedule": pick.one("schedule", "0 0 30 2 *", "0 0 31 2 *"),
        "suspend": pick.maybe("suspend", True, False),
        "concurrencyPolicy": pick.maybe("concurrency", "Forbid"),
        "jobTemplate": {"spec": job},
    }
    return "batch/v1", "CronJob", {"spec": spec}


def service(pick, name):
    headless = pick.immutable("headless", False, False, False, True)
    kind = ABSENT if headless else pick.maybe("type", "ClusterIP", "NodePort", "LoadBalancer", "ExternalName")
    ports = [
        {"name": "http", "port": pick.one("http", 80, 8080), "targetPort": pick.maybe("target", "http", 81)},
        {"name": pick.one("name", "dns", "dns-tcp"), "port": 53, "protocol": pick.maybe("tcp", "TCP")},
        {"name": "dns-udp", "port": 53, "protocol": "UDP"},
    ]
    sticky = {"sessionAffinity": "ClientIP"}
    timeout = {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 5}}}
    spec = {"type": kind, "ports": pick.some("ports", *ports) or ports[:1]}
    if kind == "ExternalName":
        return "v1", "Service", {"spec": spec | {"externalName": "elsewhere.invalid"}}
    spec |= pick.one("affinity", {}, sticky, sticky | timeout) | {
        "clusterIP": "None" if headless else pick.maybe("address", ""),
        "selector": pick.maybe("selector", {"app": name}, {"app": name, "tier": "web"}),
        "internalTrafficPolicy": pick.maybe("internal", "Local"),
        "ipFamilyPolicy": pick.maybe("families", "PreferDualStack", "SingleStack"),
    }
    if kind in ("NodePort", "LoadBalancer"):
        spec["externalTrafficPolicy"] = pick.maybe("external", "Local")
    return "v1", "Service", {"spec": spec}


def config_map(pick, name):
    binary = pick.maybe("binary", {"e": "AAE="})
    return "v1", "ConfigMap", {"data": _texts(pick, "data"), "binaryData": binary}


def secret(pick, name):
    texts = _texts(pick, "data")
    if texts is ABSENT or pick.one("plain", True, False):
        return "v1", "Secret", {"stringData": texts}
    return (
        "v1",
        "Secret",
        {"data": {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}},
    )


def service_account(pick, name):
    fields = {
        "automountServiceAccountToken": pick.maybe("mount", True, False),
        "imagePullSecrets": pick.some("pull", {"name": "a"}, {"name": "b"}),
        "secrets": pick.some("secrets", {"name": "a"}, {"name": "b"}),
    }
    return "v1", "ServiceAccount", fields


def volume_claim(pick, name):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": pick.one("size", "1Gi", "1024Mi")}},
        "storageClassName": pick.immutable("class", ABSENT, None, "", "fast"),
        "volumeMode": pick.maybe("mode", "Filesystem"),
    }
    return "v1", "PersistentVolumeClaim", {"spec": spec}


def ingress(pick, name):
    port = pick.one("port", {"number": 80}, {"name": "http"})
    backend = pick.one(
        "backend", {"service": {"name": "web", "port": port}}, {"resource": {"kind": "Bucket", "name": "b"}}
    )
    rule = {"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    routes = pick.one("routes", {"defaultBackend": backend}, {"rules": [rule]})
    tls = pick.maybe("tls", [{"secretName": "tls"}])
    return "networking.k8s.io/v1", "Ingress", {"spec": routes | {"tls": tls}}


def network_policy(pick, name):
    rules = [{}], [{"ports": [{"port": 53}]}], []
    spec = {
        "podSelector": pick.one("pods", {}, {"matchLabels": {"app": name}}),
        "ingress": pick.maybe("ingress", *rules),
        "egress": pick.maybe("egress", *rules),
        "policyTypes": pick.maybe("types", ABSENT, ["Egress"], ["Ingress", "Egress"]),
    }
    return "networking.k8s.io/v1", "NetworkPolicy", {"spec": spec}


def autoscaler(pick, name):
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"},
        "minReplicas": pick.maybe("least", 2),
        "maxReplicas": pick.one("most", 3, 5),
    }
    if pick.one("version", "v1", "v2", "v2") == "v1":
        spec["targetCPUUtilizationPercentage"] = pick.maybe("cpu", 50)
        return "autoscaling/v1", "HorizontalPodAutoscaler", {"spec": spec}
    memory = {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 70}}
    spec["metrics"] = pick.maybe("metrics", [{"type": "Resource", "resource": memory}])
    spec["behavior"] = pick.maybe(
        "behavior", {"scaleDown": {"stabilizationWindowSeconds": 60}}, {"scaleUp": {"selectPolicy": "Min"}}
    )
    return "autoscaling/v2", "HorizontalPodAutoscaler", {"spec": spec}


def disruption_budget(pick, name):
    spec = pick.one("budget", {"minAvailable": 1}, {"maxUnavailable": "50%"}, {"maxUnavailable": 0})
    selector = pick.maybe("selector", {}, {"matchLabels": {"app": name}})
    return "policy/v1", "PodDisruptionBudget", {"spec": spec | {"selector": selector}}


def _rules(pick):
    rules = ({"apiGroups": [""], "resources": [each], "verbs": ["get"]} for each in ("pods", "services"))
    return pick.some("rules", *rules)


def role(pick, name):
    return "rbac.authorization.k8s.io/v1", "Role", {"rules": _rules(pick)}


def cluster_role(pick, name):
    selectors = [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]
    aggregated = {"aggregationRule": {"clusterRoleSelectors": selectors}, "rules": pick.maybe("empty", [])}
    fields = pick.one("aggregated", aggregated, {"rules": _rules(pick)})
    return "rbac.authorization.k8s.io/v1", "ClusterRole", fields


def role_binding(pick, name):
    fields = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "none"},
        "subjects": pick.some("subjects", {"kind": "User", "name": "a"}, {"kind": "Group", "name": "b"}),
    }
    return "rbac.authorization.k8s.io/v1", "RoleBinding", fields


def webhooks(pick, name):
    def webhook(label):
        service = {"namespace": "default", "name": "none", "port": pick.maybe(f"{label}/port", 8443)}
        client = pick.one(f"{label}/client", {"service": service}, {"url": "https://127.0.0.1:1/"})
        terms = ({"key": key, "operator": "Exists"} for key in "ab")
        rule = {"apiGroups": ["unused.example.com"], "apiVersions": ["*"], "resources": ["*"]}
        return {
            "name": f"{label}.example.com",
            "clientConfig": client | {"caBundle": pick.maybe(f"{label}/ca", "", "YQ==")},
            "rules": [rule | {"operations": [pick.one(f"{label}/on", "CREATE", "UPDATE")]}],
            "namespaceSelector": pick.maybe(
                f"{label}/selector", {}, {"matchExpressions": pick.some(f"{label}/terms", *terms)}
            ),
            "failurePolicy": pick.maybe(f"{label}/failure", "Ignore"),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }

    listed = list(map(webhook, pick.some("webhooks", "a", "b")))
    return "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", {"webhooks": listed}


KINDS = (
    *(deployment, deployment, deployment, stateful_set, daemon_set, cron_job, service, service, service),
    *(config_map, secret, service_account, volume_claim, ingress, network_policy, autoscaler),
    *(disruption_budget, role, cluster_role, role_binding, webhooks),
)


def versions(seed, number, name, count):
    """Returns successive versions of one object. Consecutive numbers go through all the kinds."""
    pick, found = Choices(f"{seed}/{number}"), []
    for version in range(count):
        api_version, kind, fields = KINDS[number % len(KINDS)](pick, name)
        metadata = {
            "name": name,
            "labels": {"version": str(version), "tier": pick.maybe("tier", "web", "")},
            "annotations": _texts(pick, "annotations"),
        }
        found.append(_present({"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields))
        pick = pick.next_version()
    return found
