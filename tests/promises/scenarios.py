"""What `record_cluster` deploys. Each function leaves objects in a state that an upgrade may find them in."""

import asyncio
import json

from landscaper.api import names
from landscaper.api.meta.base import Key, utc_now
from landscaper.formats import yaml
from landscaper.sdk import StateFile, TerraformState
from landscaper.sources.oci.registry import IMAGE_MANIFEST, described
from tests.builders import (
    admin_account,
    as_file,
    blueprint,
    chart,
    child,
    claim,
    config_map,
    crd,
    data_object,
    from_source,
    gate,
    hook,
    installation,
    item,
    jinja,
    kube,
    ours,
    relay,
    secret,
    source,
    target,
    typed_item,
    unplaced,
    wiring,
)
from tests.chart_repositories import named_chart
from tests.compatibility import test_signatures as signing
from tests.git.test_sops import AGE_KEY, FOR_AGE
from tests.promises.record import shop
from tests.remotes import archive
from tests.sources.polling import poll
from tests.tenant import Tenant, phase, run

CENTURY = "876000h"
HERE = {"selfConfig": {"serviceAccount": {"name": "deployer"}}}
FOREIGN = "example.com/foreign"
PASSWORD = {"password": {"secretRef": {"name": "token", "key": "value"}}}
# YAML would read this import as a number, so its text is stored too.
PIN = {"pin": {"secretRef": {"name": "token", "key": "pin"}}}
_RESOURCE = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }\n'


def mock(name="main", **config):
    return typed_item("mock", name, **config)


def terraform(name="main", module=_RESOURCE, **config):
    return typed_item("terraform", name, files={"main.tf": module}, **config)


def helm(release, source=None, **config):
    placed = {"name": release, "namespace": "deployed"}
    return typed_item("helm", "chart", source) | {"config": placed | config}


def labelled(obj, **labels):
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}


def alone(name, files, **wired):
    """A root with a Target of its own, so that it waits for no other root."""
    return target(name, HERE), installation(name, files, target=name, **wired)


def undeletable(name):
    return config_map(name) | {
        "metadata": config_map(name)["metadata"] | {"finalizers": ["example.com/stuck"]}
    }


def has_reason(reason):
    return lambda obj: obj["status"].get("cause", {}).get("reason") == reason


async def waits_for_approval(tenant, name, kind="Installation", other_than=""):
    def waits(obj):
        return obj["status"].get("pendingApproval", {"id": other_than})["id"] != other_than

    return (await tenant.until(kind, name, waits))["status"]["pendingApproval"]["id"]


async def approve(tenant, name, kind="Installation"):
    approval = await waits_for_approval(tenant, name, kind)
    ran = await tenant.cli("approve", name)
    assert ran.status == 0, ran.err
    return approval


async def make_namespace(tenant):
    await tenant.put(
        kube("v1", "Namespace", tenant.namespace),
        *admin_account(tenant.namespace, "deployer"),
        target("cluster", HERE),
        secret("token", value="hush", pin="0071"),
    )


async def play(tenant, remotes):
    await make_namespace(tenant)
    await repository(tenant, remotes)
    together = (
        *(sensitive_values, flux_references, all_wiring, signed_component, renames, states, inventories),
        *(pin, rollback, approvals, stopped_runs, failed_upgrades, third_party, target_syncs, other_kinds),
        *(rolling_fleet, soaking_fleet, approved_fleet, rolled_back_fleet, pinned_fleet, modules),
        *(sealed_child, handover, previews, large_blueprint, degraded, details),
        *(short_form, rewritten, staged_fleet, generated_fleets, sync_waves, identities),
    )
    leaving = deletions(Tenant(tenant.plane, "leaving"), remotes)
    playing = leaving, *(scenario(tenant, remotes) for scenario in together)
    if failures := list(filter(None, await asyncio.gather(*playing, return_exceptions=True))):
        raise BaseExceptionGroup("some scenarios have failed", failures)
    await withdrawn_module(tenant, remotes)
    await notifications(tenant, remotes)


async def commit(remotes, tree):
    key = remotes.repository.folder.parent / "signer"
    await remotes.repository.commit(tree)
    settings = "-c", "gpg.format=ssh", "-c", f"user.signingkey={key}"
    await remotes.repository.git(*settings, "commit", "--amend", "--no-edit", "--gpg-sign")


def publish(remotes, name, tag, config, *layers):
    """Each of `config` and `layers` is a media type with its content."""
    blobs = [described(*blob) for blob in (config, *layers)]
    for blob, (_, content) in zip(blobs, (config, *layers), strict=True):
        remotes.files[f"/v2/{name}/blobs/{blob['digest']}"] = content
    manifest = {"schemaVersion": 2, "mediaType": IMAGE_MANIFEST, "config": blobs[0], "layers": blobs[1:]}
    content = json.dumps(manifest).encode()
    for reference in (tag, described("", content)["digest"]):
        remotes.files[f"/v2/{name}/manifests/{reference}"] = content
    remotes.files[f"/v2/{name}/tags/list"] = json.dumps({"tags": [tag]}).encode()


async def repository(tenant, remotes):
    scratch = remotes.repository.folder.parent
    await run("ssh-keygen", "-q", "-N", "", "-C", "", "-t", "ed25519", "-f", scratch / "signer")
    await remotes.repository.git("init", "--initial-branch=main")
    (scratch / "login.yaml").write_bytes(as_file(unplaced(secret("decrypted", password="from-sops"))))
    flags = FOR_AGE, "--encrypted-regex=^stringData$"
    encrypted = await run(tenant.plane.tools / "sops", "encrypt", *flags, scratch / "login.yaml")
    substituted = unplaced(config_map("substituted", region="${region}", key="${key}", size="x${size}"))
    binding = {"bindings": [{"name": "user", "path": "user"}], "files": {"user": blueprint(mock())}}
    ports = {
        "exportPorts": [{"name": "url"}, {"name": "inner", "targetType": "kubernetes-cluster"}],
        "exportExecutions": jinja({"exports": {"url": "x", "inner": {"type": "kubernetes-cluster"}}}),
    }
    needy = {"requires": [{"module": "lib", "version": "^1", "binding": "user"}], "imports": ["size"]}
    tree = {
        "app": {"login.yaml": encrypted.out, "it.yaml": as_file(substituted).decode()},
        "idle": blueprint(mock()),
        "failing": blueprint(mock(phase="Failed")),
        "old/1.0.0": blueprint(mock()),
        "stuck/1.0.0": blueprint(item("main", undeletable("{{ installation.name }}"), timeout="none")),
        "broken": {"blueprint.yaml": "imports: 7"},
        "teams/a": {"team.yaml": "ring: first"},
        "lib/1.0.0": blueprint(mock(), description="A library", upgradeFrom=">=0.9", **binding, **ports),
        "tool/1.0.0": blueprint(mock(), imports=needy.pop("imports"), **needy),
        "disk/1.0.0": blueprint(item("main", claim("{{ installation.name }}"))),
        "store/1.0.0": blueprint(mock(), requires=[{"module": "disk"}]),
        "store/2.0.0": blueprint(mock()),
        "store/3.0.0": {"blueprint.yaml": "imports: 7"},
    }
    await commit(remotes, tree)
    await remotes.repository.git("branch", "preview/one")
    git = {"url": f"http://{remotes.address}/repository", "ref": "main", "plainHttp": True}
    main = source("main", git=git | {"recurseSubmodules": True}, secret_name="git-login", ignore="*.md")
    chosen = {"verify": "signers", "decryption": "age", "webhook": "webhook"}
    main["spec"] |= {field: {"secretRef": {"name": name}} for field, name in chosen.items()}
    layer = "application/vnd.example.files.tar+gzip"
    publish(remotes, "files", "1.2.0", ("application/json", b"{}"), (layer, archive(blueprint(mock()))))
    oci = {"url": f"{remotes.address}/files", "semver": "^1", "layerSelector": {"mediaType": layer}}
    await tenant.put(
        secret("git-login", username="reader", password="for-git"),
        secret("signers", key=(scratch / "signer.pub").read_text()),
        secret("age", identity=AGE_KEY.read_text()),
        secret("webhook", token="for-the-git-host"),
        main,
        source("artifact", oci=oci),
    )
    await tenant.until("Source", "main", lambda obj: phase(obj) == "Succeeded")
    await commit(remotes, {"README": "A second commit."})
    await poll(tenant, "main")


async def sensitive_values(tenant, remotes):
    await tenant.deploy(data_object("size", 1), shop(), from_source("fetched", "artifact"))
    await tenant.put(data_object("size", 2))
    await tenant.succeeded("shop")


async def flux_references(tenant, remotes):
    hooked = as_file(hook(config_map("helm-hook"), "post-install")).decode()
    packed = archive({"web": named_chart("web") | {"templates/hook.yaml": hooked}})
    listed = {"apiVersion": "v2", "name": "web", "version": "1.0.0", "urls": ["web.tgz"]}
    remotes.files["/charts/web.tgz"] = packed
    remotes.files["/charts/index.yaml"] = yaml.dump({"entries": {"web": [listed]}}).encode()
    variables = [{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "keys"}]
    folder = typed_item(
        "kubernetes-manifest",
        source={"name": "main", "path": "app"},
        namespace="stored",
        fromSource={"substitute": {"size": 3}, "substituteFrom": variables},
        copies=[{"original": {"kind": "Secret", "name": "original"}, "name": "copied"}],
        takeOverFrom={"name": "app", "namespace": "stored"},
    )
    place = {"helmChartRepoUrl": f"http://{remotes.address}/charts", "helmChartName": "web"}
    release = helm(
        "web",
        createNamespace=True,
        chart={"helmChartRepo": place | {"helmChartVersion": "1.x"}, "interval": "1h"},
        valuesFrom=[{"kind": "Secret", "name": "values"}],
        takeOverFrom={"name": "web", "namespace": "stored"},
    )
    of_flux = crd("helm.toolkit.fluxcd.io", "HelmRelease", suspend={"type": "boolean"})
    of_flux["spec"]["versions"][0]["name"] = "v2"
    await tenant.put(of_flux)
    await tenant.until(
        "CustomResourceDefinition",
        of_flux["metadata"]["name"],
        lambda obj: obj["status"]["acceptedNames"]["kind"],
    )
    await tenant.put(
        config_map("settings", region="eu"),
        secret("keys", key="from-a-secret"),
        secret("original", it="to-be-copied"),
        secret("values", **{"values.yaml": "note: from-values"}),
    )
    await tenant.deploy(
        kube("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", spec={"suspend": True}),
        *alone("flux", blueprint(folder, release)),
    )


async def all_wiring(tenant, remotes):
    granting = Tenant(tenant.plane, "granting")
    anybody = {"matchExpressions": [{"key": "closed", "operator": "NotIn", "values": ["yes"]}]}
    await granting.put(
        kube("v1", "Namespace", "granting"),
        data_object("domain", {"name": "example.com"}),
        ours("ExportGrant", "domain", spec={"keys": ["domain"], "to": {"namespaceSelector": anybody}}),
    )
    typed = {"targetType": "kubernetes-cluster"}
    several = [{"name": "list", "type": "targetList"} | typed, {"name": "map", "type": "targetMap"} | typed]
    below = child("below", blueprint(mock(), imports=[*several, "url"], exports={"out": "x"}))
    below["imports"]["targets"] += [
        {"name": "list", "targetListRef": "list"},
        {"name": "map", "targetMapRef": "map"},
    ]
    below |= {"forward": {"imports": ["url"], "exports": ["out"]}, "values": {}}
    fetched = {"name": "fetched", "blueprint": {"source": {"name": "main", "path": "idle"}}} | wiring()
    inner = {"name": "inner", "blueprint": {"path": "inner"}} | wiring(dependsOn=["below"])
    options = {"labels": {"team": "a"}, "updateOnChangeOnly": True, "timeout": "5m", "dependsOn": ["first"]}
    made = {"type": "kubernetes-cluster", "config": {"token": "{{ imports.password }}"}}

    def wired(version):
        files = blueprint(
            mock("first", continuousReconcile={"every": CENTURY}),
            mock() | options | {"onDelete": {"skipUninstallIfClusterRemoved": True}},
            *(mock(when.lower()) | {"hook": {"when": when}} for when in ("postUpgrade", "preDelete")),
            version=version,
            imports=[*several, "url", "password", "pin", "colour", "size"],
            importExecutions=jinja({"bindings": {"colour": "{{ imports.colour | upper }}"}}),
            subinstallations=[below, fetched, inner],
            exportPorts=[{"name": "out"}, {"name": "made"} | typed],
            exportExecutions=jinja({"exports": {"made": made}}),
            files={"inner": blueprint(mock())},
        )
        imports = (
            PASSWORD
            | PIN
            | {
                "domain": {
                    "dataRef": "domain",
                    "namespace": "granting",
                    "jsonPath": ".name",
                    "version": "v1",
                },
                "colour": {"configMapRef": {"name": "colours", "key": "main"}},
            }
        )
        root = installation(
            "wired",
            files,
            imports=imports,
            exports={"mapped": "mapped"},
            values={"size": 3},
            importDataMappings={"url": '(( "https://" domain ))'},
            exportDataMappings={"mapped": {"inner": "(( exports.out ))"}},
            optimization={"hasNoSiblingImports": True, "hasNoSiblingExports": True},
            automaticReconcile={"succeededReconcile": {"interval": CENTURY}},
            revisionHistoryLimit=5,
            prune="always",
            deletionPolicy="orphan",
            target="wired",
        )
        root["spec"]["imports"]["targets"] += [
            {"name": "list", "targets": ["wired"]},
            {"name": "map", "targetMap": {"a": "wired"}},
        ]
        root["spec"]["exports"]["targets"] = [{"name": "made", "target": "made"}]
        return root

    await tenant.deploy(target("wired", HERE), config_map("colours", main="blue"), wired("1.0.0"))
    await tenant.annotate("wired", names.OPERATION, "reconcile")
    await tenant.until("Installation", "wired", lambda obj: "forced" in obj["status"])
    await tenant.succeeded("wired")
    await tenant.annotate("wired", names.OPERATION, "reconcile-only")
    await tenant.until("Installation", "wired", lambda obj: "own" in obj["status"]["forced"])
    await tenant.succeeded("wired")
    await tenant.deploy(wired("2.0.0"))


async def sealed_child(tenant, remotes):
    made = child("made", blueprint(mock(), imports=["given"]), values={"given": "{{ imports.password }}"})
    files = blueprint(imports=["password"], subinstallationExecutions=jinja({"subinstallations": [made]}))
    await tenant.deploy(*alone("sealing", files, imports=PASSWORD))


async def handover(tenant, remotes):
    def root(name, *objects, **config):
        return installation(name, blueprint(item("main", *objects, **config)), target="shared")

    await tenant.deploy(target("shared", HERE), root("giving", config_map("giving"), config_map("given")))
    unready = {"timeout": "none"} | gate("taken")
    await tenant.put(root("taking", config_map("taking"), **unready))
    await tenant.says("taking", "taken")
    await tenant.put(root("giving", config_map("giving")))
    await tenant.until("DeployItem", "giving/main", has_applied_again)
    await tenant.put(root("taking", config_map("taking"), config_map("given", by="taking"), **unready))
    await tenant.holds("given", by="taking")
    await tenant.says("taking", "taken")


def has_applied_again(item):
    status = item["status"]
    return status["observedGeneration"] > 1 and status["jobID"] == status["jobIDFinished"]


async def previews(tenant, remotes):
    await tenant.deploy(
        *alone("previewed", blueprint(item("main", config_map("before", a="1"), claim("kept"))))
    )
    live = await tenant.get("DeployItem", "previewed/main")
    manifests = [{"manifest": unplaced(config_map("before", a="2"))}]
    changed = live["spec"] | {"config": {"manifests": manifests, "namespace": "stored"}}
    same = {"itemName": live["metadata"]["name"], "ttl": CENTURY}
    for name, spec in (
        ("changing", {"item": changed, "reportsObjects": True}),
        ("deleting", {"item": live["spec"], "action": "Delete", "deletedRoots": ["previewed"]}),
    ):
        await tenant.put(ours("DeployItemPreview", name, spec=spec | same))
        await tenant.until("DeployItemPreview", name, lambda obj: phase(obj) == "Succeeded")


async def signed_component(tenant, remotes):
    schema = json.dumps({"type": "integer"}).encode()
    sized = {"name": "size", "schema": {"$ref": "cd://resources/schema"}}
    files = archive(blueprint(mock(), imports=[sized]))
    lib = signing.descriptor(signing.LIB)
    resources = signing.local("blueprint", files), signing.local("schema", schema)
    app = signing.signed(signing.descriptor(signing.APP, *resources, lib=lib))
    for raw, place, blobs in ((app, "components", [files, schema]), (lib, "mirror", [])):
        layer = "application/vnd.ocm.software.component-descriptor.v2+json", json.dumps(raw).encode()
        config = json.dumps({"componentDescriptorLayer": described(*layer)}).encode()
        publish(
            remotes,
            f"{place}/component-descriptors/{raw['component']['name']}",
            "1.0.0",
            ("application/vnd.ocm.software.component.config.v1+json", config),
            layer,
            *(("application/x-tar", blob) for blob in blobs),
        )
    own, mirror = (
        {"type": "OCIRegistry", "baseUrl": f"{remotes.address}/{name}"} for name in ("components", "mirror")
    )
    signatures = {
        "release": {"publicKeySecretReference": {"name": "release", "key": "public", "namespace": "stored"}},
        "other": {"caCertificateSecretReference": {"name": "release", "key": "ca"}},
    }
    context = ours(
        "Context",
        "signed",
        repositoryContext=own,
        registryPullSecrets=[{"name": "registry"}],
        ocmConfig={"name": "ocm"},
        configurations={"example.com/setting": {"a": 1}},
        componentVersionOverwrites="mirror",
        verificationSignatures=signatures,
    )
    overwrite = {
        "source": {"componentName": signing.LIB, "version": "1.0.0"},
        "substitution": {"repositoryContext": mirror},
    }
    reference = {"componentName": signing.APP, "version": "1.0.0", "repositoryContext": own}
    spec = {
        "componentDescriptor": {"ref": reference},
        "blueprint": {"ref": {"resourceName": "blueprint"}},
        "verification": {"signatureName": "release"},
    }
    inline = {"apiVersion": "ocm.software/v3alpha1", "metadata": {"name": "example.com/a", "version": "1"}}
    await tenant.deploy(
        secret("release", public=signing.public(signing.KEY)),
        secret("registry", **{".dockerconfigjson": '{"auths": {}}'}),
        config_map("ocm", **{".ocmconfig": "type: generic.config.ocm.software/v1"}),
        ours("ComponentVersionOverwrites", "mirror", overwrites=[overwrite]),
        context,
        ours("Installation", "signed", spec=spec | wiring(context="signed", values={"size": 1})),
        installation("described", blueprint(mock()), componentDescriptor={"inline": inline}),
    )


async def renames(tenant, remotes):
    def named(root, part, state, old):
        database = blueprint(terraform(state) | old[2], exports={"id": f"{{{{ deployitems.{state}.id }}}}"})
        parts = [child(part, database, exports={"id": "id"}) | old[1]]
        files = blueprint(subinstallations=parts, exports={"id": "{{ dataobjects.id }}"})
        return installation(root, files, exports={"id": "renamed-id"}, target="renamed", **old[0])

    former = "former", "db", "main"
    await tenant.deploy(target("renamed", HERE), named(*former, [{}] * 3))
    await tenant.deploy(named("renamed", "database", "state", [{"movedFrom": name} for name in former]))


async def states(tenant, remotes):
    token = {"name": "TOKEN", "secretRef": {"name": "token", "key": "value"}}
    address = {"address": f"http://{remotes.address}/state"}
    in_module = _RESOURCE + 'terraform {\n backend "http" {}\n}\n'
    files = blueprint(
        terraform(env=[token]),
        terraform("elsewhere", in_module, backend="module", backendConfig=address),
        exports={"ids": "{{ deployitems.main.id }}/{{ deployitems.elsewhere.id }}"},
    )
    await tenant.deploy(*alone("states", files, exports={"ids": "state-ids"}))
    state = TerraformState(tenant.client, Key("stored", names.part_name("states", "main")))
    await state.push(StateFile.parse((await state.read()).content + b"\n"))


async def inventories(tenant, remotes):
    before_deletion = {"annotateBeforeDelete": {"a": "b"}, "patchBeforeDelete": {"data": {"last": "yes"}}}
    admission = kube("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "stored")
    admission["webhooks"] = [
        {
            "name": "never.example.com",
            "clientConfig": {"url": f"https://{remotes.address}/"},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "objectSelector": {"matchExpressions": [{"key": "checked", "operator": "Exists"}]},
        }
    ]
    chosen = {"apiVersion": "v1", "kind": "ConfigMap", "names": ["none"], "namespaces": ["stored"]}
    custom = {"resources": [chosen], "forceDelete": True, "deleteAllResources": True, "targetName": "cluster"}
    groups = [{"customResourceGroup": custom}] + [
        {"predefinedResourceGroup": {"type": f"{scope}-resources", "forceDelete": True}}
        for scope in ("namespaced", "cluster-scoped")
    ]
    files = blueprint(
        item(
            "main",
            {"manifest": config_map("kept"), "policy": "keep"},
            {"manifest": config_map("patched")} | before_deletion,
            unplaced(admission),
            deletionGroups=groups,
            deletionGroupsDuringUpdate=groups,
            impersonate={"serviceAccount": "deployer", "namespace": "stored"},
        ),
        item("reported", config_map("drifted", it="wanted"), drift="report"),
    )
    files["blueprint.yaml"] += "remark: an unknown field, for a warning\n"
    await tenant.deploy(*alone("inventories", files))
    await tenant.patch("ConfigMap", "drifted", {"data": {"it": "edited"}})
    await tenant.until("Installation", "inventories", has_reason("Drifted"))


async def pin(tenant, remotes):
    def pinned(value, **spec):
        imports = {"password": {"secretRef": {"name": "rotating", "key": "value"}}}
        files = relay("pinned", "value", "password")
        return alone("pinned", files, imports=imports, values={"value": value}, **spec)

    await tenant.deploy(secret("rotating", value="first-password"), *pinned("one"))
    await tenant.deploy(*pinned("two"))
    await tenant.put(secret("rotating", value="second-password"))
    await tenant.holds("pinned", value="two", password="second-password")
    await tenant.succeeded("pinned")
    await tenant.deploy(*pinned("two", revision=1))


async def rollback(tenant, remotes):
    def ending(result, path):
        idle = {"name": "idle", "blueprint": {"source": {"name": "main", "path": "idle"}}} | wiring()
        files, settings = (
            blueprint(mock(phase=result), subinstallations=[idle]),
            {"rollback": {"onFailure": True}},
        )
        fetched = from_source("fetched-back", "main", path, target="fetched-back", **settings)
        return *alone("rolled-back", files, **settings), target("fetched-back", HERE), fetched

    await tenant.deploy(*ending("Succeeded", "idle"))
    await tenant.put(*ending("Failed", "failing"))
    for name in ("rolled-back", "fetched-back"):
        await tenant.until("Installation", name, has_reason("RolledBack"))


async def approvals(tenant, remotes):
    def claims(*kept):
        return alone("pruning", blueprint(item("main", config_map("pruning"), *map(claim, kept))))

    async def prune():
        await tenant.deploy(*claims("first", "second"))
        await tenant.put(*claims("second"))
        await approve(tenant, "pruning")
        await tenant.succeeded("pruning")
        await tenant.put(*claims())
        await waits_for_approval(tenant, "pruning")

    async def plans():
        second = terraform("second", approval="always", timeout="none") | {"dependsOn": ["first"]}
        await tenant.put(*alone("planning", blueprint(terraform("first", approval="always"), second)))
        await waits_for_approval(tenant, "planning", other_than=await approve(tenant, "planning"))

    async def rename():
        await tenant.deploy(*alone("dropping", blueprint(terraform("old"))))
        await tenant.put(*alone("dropping", blueprint(terraform("new"))))
        await waits_for_approval(tenant, "dropping")

    await asyncio.gather(prune(), plans(), rename())
    await tenant.put(*alone("waiting", blueprint(mock()), dependsOn=["planning"]))
    await tenant.says("waiting", "planning")


async def stopped_runs(tenant, remotes):
    retries = {"failedReconcile": {"interval": "1s", "numberOfReconciles": 1}}
    unready = item("main", config_map("unready"), timeout="none", **gate("opened"))
    await tenant.put(
        *alone("retried", blueprint(mock(phase="Failed")), automaticReconcile=retries),
        *alone("interrupted", blueprint(mock(phase="Progressing"))),
        *alone("unready", blueprint(unready)),
        *alone("undefined", blueprint(mock(export={"a": "{{ imports.nothing }}"}))),
        from_source("blocked", "main", "broken", target="retried"),
    )
    await tenant.until("DeployItem", "interrupted/main", lambda obj: phase(obj) == "Progressing")
    await tenant.cli("interrupt", "interrupted")
    await tenant.until("Installation", "retried", lambda obj: obj["status"].get("run", {}).get("number") == 2)
    for name in ("retried", "interrupted", "undefined", "blocked"):
        await tenant.fails(name, "")
    await tenant.says("unready", "opened")
    scheduled = {"automaticReconcile": {"succeededReconcile": {"cronSpec": "0 0 1 1 *"}}}
    copies = [{"original": {"kind": "ConfigMap", "name": "followed"}, "name": "following"}]
    files = relay("suspended", "value", copies=copies, namespace="stored")
    await tenant.deploy(config_map("followed", it="one"), *alone("suspended", files, values={"value": "one"}))
    await tenant.put(*alone("suspended", files, values={"value": "two"}, suspend=True, **scheduled))
    await tenant.until("Installation", "suspended", has_reason("Suspended"))
    await tenant.put(config_map("followed", it="two"))


async def failed_upgrades(tenant, remotes):
    async def fail(name, **config):
        def with_key(key):
            files = {"chart": chart(it=unplaced(config_map(name, **{key: "it"})))}
            return alone(
                name, blueprint(helm(name, {"path": "chart"}, createNamespace=True, **config), files=files)
            )

        await tenant.deploy(*with_key("valid"))
        await tenant.put(*with_key("not valid"))
        await tenant.fails(name, "not valid")

    await asyncio.gather(
        fail("upgrading"), fail("atomic", helmDeploymentConfig={"upgrade": {"atomic": True}})
    )


async def third_party(tenant, remotes):
    """It acts as a deployer for Gardener Landscaper would."""
    files = blueprint(
        {"name": "main", "type": FOREIGN, "config": {"size": 1}},
        exports={"out": "{{ deployitems.main.out }}"},
    )
    endless = blueprint({"name": "main", "type": FOREIGN, "config": {}, "timeout": "none"})
    await tenant.put(
        *alone("foreign", files, exports={"out": "foreign-out"}),
        *alone("running", endless),
        secret("foreign-exports", config='{"out": "from-elsewhere"}'),
    )
    now = utc_now().isoformat()
    times = {"lastTransitionTime": now, "lastUpdateTime": now}
    error = {
        "operation": "Reconcile",
        "reason": "Once",
        "message": "it failed once",
        "codes": ["ERR"],
    } | times
    condition = {"type": "Own", "status": "True", "reason": "Own", "message": "own", "codes": ["ERR"]} | times
    for name in ("foreign", "running"):
        job = await tenant.until(
            "DeployItem", f"{name}/main", lambda obj: obj and obj.get("status", {}).get("jobID")
        )
        status = {
            "phase": "Progressing",
            "observedGeneration": job["metadata"]["generation"],
            "lastReconcileTime": now,
            "transitionTimes": {"initTime": now, "waitTime": now},
            "deployer": {"name": "foreign", "identity": "foreign", "version": "1"},
            "providerStatus": {"remembered": ["a"]},
            "conditions": [condition],
            "firstError": error,
            "lastErrors": [error],
        }
        if name == "foreign":
            status |= {"phase": "Succeeded", "deployItemPhase": "Succeeded"}
            status |= {"jobIDFinished": job["status"]["jobID"], "exportRef": {"name": "foreign-exports"}}
        await tenant.patch("DeployItem", f"{name}/main", {"status": status}, subresource="status")
    await tenant.succeeded("foreign")


async def target_syncs(tenant, remotes):
    local = {
        "secretNameExpression": "-kubeconfig$",
        "secretSelector": {"matchLabels": {"sync": "on"}},
        "key": "value",
        "copyLabels": ["sync"],
    }
    # Its Secret is missing, as no other cluster would be there after a restore.
    remote = {
        "secretRef": {"name": "garden", "key": "kubeconfig"},
        "sourceNamespace": "garden",
        "shootNameExpression": "*",
        "createTargetToSource": True,
        "targetToSourceName": "garden",
        "tokenRotation": {"enabled": True},
    }
    await tenant.put(
        labelled(secret("synced-kubeconfig", value="{}"), sync="on"),
        ours("TargetSync", "local", spec=local),
        ours("TargetSync", "remote", spec=remote),
    )
    await tenant.until("TargetSync", "local", lambda obj: obj["status"].get("targets"))
    await tenant.fails("remote", "garden", "TargetSync")


async def other_kinds(tenant, remotes):
    now, schema = utc_now().isoformat(), {"type": FOREIGN, "schema": {"type": "object"}}
    lock = {"podName": "pod", "kind": "DeployItem", "name": "it", "prefix": "foreign", "lastUpdateTime": now}
    problem = {"podName": "pod", "creationTime": now, "description": "a crash"}
    previewed = {"type": f"{names.GROUP}/mock", "config": {"export": {"a": 1}}}
    for obj in (
        ours("DeployerSchema", "foreign", spec=schema),
        ours("ClusterDeployerSchema", "foreign", spec=schema),
        ours("SyncObject", "lock", spec=lock),
        ours("CriticalProblems", "problems", spec={"criticalProblem": [problem]}),
        ours("DeployItemPreview", "preview", spec={"item": previewed, "itemName": "it", "ttl": CENTURY}),
    ):
        await tenant.put(obj)
    await tenant.until("DeployItemPreview", "preview", lambda obj: phase(obj) == "Succeeded")


def fleet(name, value, *waves, members="abc", files=None, rollout=None, **spec):
    """Each member writes `value` and the password into the ConfigMap of its name."""
    shown = config_map(
        "{{ installation.name }}", value="{{ imports.value }}", password="{{ imports.password }}"
    )
    check = mock("check", phase='{{ "Failed" if imports.value == "bad" else "Succeeded" }}')
    idle = {"name": "idle", "blueprint": {"source": {"name": "main", "path": "idle"}}} | wiring()
    files = files or blueprint(
        item("main", shown),
        check,
        imports=["value", "password", "pin"],
        version="1.0.0",
        subinstallations=[idle],
    )
    template = installation(name, files, imports=PASSWORD | PIN, values={"value": value}, target=name)["spec"]
    spec |= {"members": [{"name": member, "labels": {"wave": member}} for member in members]}
    spec |= {"template": template, "rollout": {"waves": list(waves)} | (rollout or {})}
    return target(name, HERE), ours("Fleet", name, spec=spec)


def wave(name, **fields):
    return {"name": name, "matchLabels": {"wave": name}} | fields


async def large_blueprint(tenant, remotes):
    """Its files are packed, and stored apart from the snapshot. Its item reads only some of them."""
    files = {"chart": chart(it=unplaced(config_map("large"))) | {"README.md": "Lorem ipsum.\n" * 30_000}}
    await tenant.deploy(*alone("large", blueprint(helm("large", {"path": "chart"}), files=files)))


async def degraded(tenant, remotes):
    """Its second revision is Degraded, and its policy starts no rollback for that."""
    policy = {"rollback": {"onFailure": True, "window": "none"}}
    restarting = item("settings", config_map("degraded"), restartOnConfigChange=True)
    for problems in ([], ["its pods crash"]):
        await tenant.deploy(*alone("degraded", blueprint(mock(problems=problems), restarting), **policy))
    await tenant.until("Installation", "degraded", lambda obj: obj["status"]["health"]["state"] == "Degraded")


async def details(tenant, remotes):
    """Leaves what only people look at: pods, a missing object, a blocked import and who has pinned a root."""
    labels = {"app": "serving"}
    pods = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pods}
    workloads = [kube("apps/v1", "Deployment", name, spec=spec) for name in ("serving", "vanishing")]
    absent = {"password": {"secretRef": {"name": "absent", "key": "value"}}}
    await tenant.put(*alone("starving", relay("starving", "password"), imports=absent))
    for value in ("one", "two"):
        files = blueprint(item("main", config_map("vanishing", it=value), *workloads, drift="report"))
        await tenant.deploy(*alone("vanishing", files))
    assert (await tenant.cli("rollback", "vanishing", "--wait")).status == 0
    await tenant.delete("vanishing", "Deployment")
    await tenant.until(
        "Installation", "vanishing", lambda obj: obj["status"]["health"]["state"] == "Degraded"
    )


def mock_part(**export):
    return {"type": f"{names.GROUP}/mock", "config": {"export": export}}


async def short_form(tenant, remotes):
    """Its parts are of every kind, and refer to all that they can."""
    publish(remotes, "image", "1.0.0", ("application/json", b"{}"))
    shown = config_map(
        "short", id="${{ parts.db.id }}", tag="${{ sources.image.tag }}", size="${{ imports.size }}"
    )
    shown["metadata"] = {"name": "short"}
    inner = {"imports": [{"name": "it"}], "parts": {"a": mock_part(it="${{ imports.it }}")}}
    files = {
        "db": {"main.tf": _RESOURCE},
        "chart": chart(it=unplaced(config_map("short-chart"))),
        "inner": {"blueprint.yaml": yaml.dump(inner | {"publish": {"it": "${{ parts.a.it }}"}})},
    }
    parts = {
        "db": {"terraform": "../db", "target": ""},
        "web": {"chart": "../chart", "namespace": "deployed", "after": ["db"]},
        "page": {"manifests": [shown], "namespace": tenant.namespace},
        "inner": {"blueprint": "../inner", "values": {"it": "${{ secrets.token.value }}"}},
        "idle": {"blueprint": "idle", "source": "main"},
        "smoke": mock_part() | {"hook": {"when": "verify"}},
    }
    spec = {"target": "short", "values": {"size": "1"}, "files": {"filesystem": files, "path": "here"}}
    spec |= {
        "parts": parts,
        "publish": {"short-id": "${{ parts.db.id }}", "short-secret": "${{ parts.inner }}"},
    }
    await tenant.deploy(
        source("image", image={"repository": f"{remotes.address}/image", "semver": "^1"}),
        target("short", HERE),
        ours("Installation", "short", spec=spec),
    )


async def rewritten(tenant, remotes):
    """Its item has moved into a part, without a job."""
    await tenant.deploy(*alone("rewritten", blueprint(terraform("old"))))
    part = {"terraform": {"main.tf": _RESOURCE}, "movedFrom": "old"}
    spec = {"target": "rewritten", "parts": {"db": part}, "publish": {"rewritten-id": "${{ parts.db.id }}"}}
    await tenant.deploy(ours("Installation", "rewritten", spec=spec))


def staged(value):
    part = mock_part(it="${{ imports.value }} ${{ configMaps['staged-' ~ member.name].size }}")
    query = {"secretRef": {"name": "metrics"}, "query": "errors", "min": 0, "max": 1}
    gates = {
        "windows": [{"cron": "0 0 29 2 *", "duration": "1m", "timeZone": "Europe/Berlin"}],
        "approval": True,
    }
    checks = {"soak": CENTURY, "verify": [{"name": "errors", "prometheus": query}], "approval": True}
    spec = {
        "members": [{"name": member, "labels": {"wave": member}} for member in "abc"],
        "template": {"target": "", "values": {"value": value}, "parts": {"it": part}},
        "rollout": {"waves": [wave("a", soak="1s"), wave("b", **gates), wave("c", **checks)]},
    }
    spec["template"]["publish"] = {"shown": "${{ parts.it.it }}"}
    return ours("Fleet", "staged", spec=spec)


async def staged_fleet(tenant, remotes):
    """Its first wave has the third revision, and its second was sent the first, outside its window."""
    await tenant.put(*(config_map(f"staged-{member}", size=member) for member in "abc"))
    for number, value in enumerate(("one", "two", "three"), 1):
        await tenant.put(staged(value))
        await tenant.until(
            "Fleet",
            "staged",
            lambda obj, n=number: n in [wave.get("next") for wave in obj["status"].get("waves", ())],
        )
    await promote(tenant, 1)


async def promote(tenant, revision):
    flags = "--ignore-windows", "--yes", "--skip-plan", "--wait"
    ran = await tenant.cli("promote", "staged", "b", f"--revision={revision}", *flags)
    assert ran.status == 0, ran.err


async def generated_fleets(tenant, remotes):
    template = {"target": "generated", "parts": {"idle": {"blueprint": "idle", "source": "main"}}}
    generators = {
        "folders": {"folders": {"source": "main", "path": "teams/*", "exclude": ["teams/z"]}},
        "files": {"files": {"source": "main", "path": "teams/*/team.yaml", "labels": ["ring"]}},
        "branches": {"branches": {"source": "main", "pattern": "preview/*"}, "expireAfter": "9999d"},
    }
    await tenant.put(target("generated", HERE))
    for name, generate in generators.items():
        await tenant.put(ours("Fleet", name, spec={"generate": generate, "template": template}))
        await tenant.until("Fleet", name, lambda obj: obj["status"].get("progress") == "1/1")
        await tenant.succeeded(name, kind="Fleet")


async def sync_waves(tenant, remotes):
    def annotated(name, key, value):
        obj = config_map(name)
        obj["metadata"]["annotations"] = {f"argocd.argoproj.io/{key}": value}
        return obj

    objects = annotated("before-sync", "hook", "PreSync"), annotated("second-wave", "sync-wave", "2")
    await tenant.deploy(*alone("synced", blueprint(item("main", *objects, argoCd=True))))


async def identities(tenant, remotes):
    """Nothing deploys to these Targets, so no cloud is asked."""
    aws = {"roleArn": "arn:aws:iam::123456789012:role/deploy", "region": "eu-west-1", "cluster": "prod"}
    spec = {"type": names.KUBERNETES_CLUSTER, "identity": {"serviceAccount": "deployer", "aws": aws}}
    await tenant.put(ours("Target", "eks", spec=spec))


async def rolling_fleet(tenant, remotes):
    waves = wave("a", maxUnavailable=1), wave("b", approval=True), wave("c", approval=True)
    await tenant.put(*fleet("rolling", "one", *waves))
    first = await approve(tenant, "rolling", "Fleet")
    await waits_for_approval(tenant, "rolling", "Fleet", other_than=first)
    await approve(tenant, "rolling", "Fleet")
    await tenant.succeeded("rolling", kind="Fleet")
    await tenant.put(*fleet("rolling", "two", *waves))
    await waits_for_approval(tenant, "rolling", "Fleet", other_than=await approve(tenant, "rolling", "Fleet"))


async def soaking_fleet(tenant, remotes):
    await tenant.deploy(*fleet("soaking", "one", wave("a"), wave("b"), members="ab"))
    waves = wave("a", soak=CENTURY), wave("b", notBefore="2999-01-01T00:00:00Z")
    await tenant.put(*fleet("soaking", "two", *waves, members="ab"))
    await tenant.until("Fleet", "soaking", lambda obj: obj["status"]["waves"][0]["state"] == "Soaking")


async def approved_fleet(tenant, remotes):
    """Its first member never ends, so the approved wave has another left to change."""
    endless = blueprint(mock(phase="Progressing", timeout="none"))
    only = {"name": "all", "approval": True, "maxUnavailable": 1, "matchLabels": {}}
    await tenant.put(*fleet("approved", "one", only, members="ab", files=endless))
    await approve(tenant, "approved", "Fleet")
    await tenant.until("DeployItem", "approved-a/main", lambda obj: phase(obj) == "Progressing")


async def rolled_back_fleet(tenant, remotes):
    settings = {"members": "a", "rollout": {"onFailure": "rollback", "maxUnavailable": "50%"}}
    await tenant.deploy(*fleet("failing", "one", **settings))
    await tenant.put(*fleet("failing", "bad", **settings))
    await tenant.until("Fleet", "failing", has_reason("RolledBack"))


async def pinned_fleet(tenant, remotes):
    await tenant.deploy(*fleet("held", "one", members="ab"))
    await tenant.deploy(*fleet("held", "two", members="a", onLeave="retain"))
    await tenant.deploy(*fleet("held", "two", members="a", revision=1))
    chosen = {"matchLabels": {"chosen": "yes"}}
    spec = {
        "targets": chosen,
        "template": {"blueprint": {"source": {"name": "main", "path": "idle"}}},
        "overrides": [chosen | {"values": {"unused": 1}}],
        "onLeave": "delete",
    }
    await tenant.deploy(labelled(target("chosen", HERE), chosen="yes"), ours("Fleet", "selecting", spec=spec))
    broken = {"blueprint": {"source": {"name": "main", "path": "broken"}}}
    listed = {"members": [{"name": "a", "values": {"unused": 1}}], "template": broken}
    await tenant.put(
        ours("Fleet", "selecting", spec=spec | {"suspend": True}), ours("Fleet", "unreadable", spec=listed)
    )
    absent = {"blueprint": {"source": {"name": "main", "path": "absent"}}}
    await tenant.put(ours("Fleet", "absent", spec=listed | {"template": absent}))
    for name in ("unreadable", "absent"):
        await tenant.fails(name, "", "Fleet")


def module(name, **spec):
    return ours("Module", name, spec={"catalog": "main", "name": name, "target": "cluster"} | spec)


async def modules(tenant, remotes):
    settings = {"values": {"size": 1}, "upgradePolicy": "auto", "upgradeToken": "first", "target": "tools"}
    imports = {"data": [{"name": "password"} | PASSWORD["password"]]}
    await tenant.deploy(
        *(target(name, HERE) for name in ("tools", "stores")),
        module("tool", imports=imports, **settings),
        module("store", version="1.0.0", target="stores"),
    )
    await tenant.put(module("store", version="2.0.0", target="stores"), module("unknown", target="tools"))
    await tenant.until("Module", "store", has_reason("WaitingForApproval"))
    await tenant.fails("unknown", "", "Module")


async def withdrawn_module(tenant, remotes):
    await tenant.deploy(target("olds", HERE), module("old", target="olds"))
    await remotes.repository.git("rm", "-r", "old")
    await commit(remotes, {"README": "A third commit."})
    await poll(tenant, "main")
    await tenant.until("Module", "old", lambda obj: '"withdrawn"' in json.dumps(obj["status"]))
    await tenant.succeeded("flux", "wired", "old-olds")


async def notifications(tenant, remotes):
    to = {"type": "webhook", "secretRef": {"name": "receiver"}, "plainHttp": True}
    spec = {"to": to, "when": ["Failed", "RolledBack", "ApprovalNeeded"], "selector": {"matchLabels": {}}}
    await tenant.put(
        secret("receiver", url=f"http://{remotes.address}/receiver"), ours("Notification", "down", spec=spec)
    )
    await tenant.fails("down", "", "Notification")


async def deletions(tenant, remotes):
    await make_namespace(tenant)
    files, asks = blueprint(item("main", claim("{{ installation.name }}"))), {"deletionPolicy": "approve"}
    stuck, held = undeletable("stuck"), item("main", undeletable("member"), timeout="none")
    release = helm("stuck", {"path": "chart"}, namespace="leaving") | {"timeout": "none"}
    await tenant.deploy(
        source("main", git={"url": f"http://{remotes.address}/repository"}),
        *alone("root", files, **asks),
        *alone("stuck", blueprint(release, files={"chart": chart(it=unplaced(stuck))}), **asks),
        *fleet("fleet", "one", members="a", files=files, **asks),
        module("disk", **asks),
        *fleet("going", "one", members="a", files=blueprint(held), **asks),
        target("stuck-module", HERE),
        module("stuck", target="stuck-module", **asks),
    )
    for kind, name in (("Installation", "stuck"), ("Fleet", "going"), ("Module", "stuck")):
        await tenant.delete(name, kind)
    for kind, name in (("Installation", "root"), ("Fleet", "fleet"), ("Module", "disk")):
        await tenant.delete(name, kind)
        await waits_for_approval(tenant, name, kind)
    for name in ("stuck", "member", "stuck-stuck-module"):
        await tenant.until("ConfigMap", name, lambda obj: "deletionTimestamp" in obj["metadata"])
    await tenant.says("stuck", "example.com/stuck")
