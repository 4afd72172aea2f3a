"""Follows the guide's handover. Flux's controllers do not run: the test leaves behind what they would."""

from landscaper.formats.folders import Folder
from landscaper.sources.build.checkouts import write_folder
from tests.builders import chart, config_map, kube, unplaced
from tests.differential.releases import helm
from tests.flux.files import flux, flux_components, imported, objects_in, text
from tests.tenant import Tenant


async def test_what_flux_deployed_is_adopted_and_later_pruned(tenant, remote, repository, tmp_path):
    await remote.kubectl("apply", "--server-side", "-f", "-", stdin=await definitions())
    await remote.kubectl("wait", "--for=condition=Established", "crd", "--all")
    home, storage = remote.namespace, Tenant(remote.plane, f"{remote.namespace}-storage")
    await remote.put(kube("v1", "Namespace", storage.namespace))
    own = {"kind": "GitRepository", "name": "flux-system"}
    apps = flux(
        "Kustomization",
        f"{home}/apps",
        sourceRef=own,
        path="apps",
        prune=True,
        interval="1h",
        targetNamespace=home,
    )
    web = flux(
        "HelmRelease",
        f"{home}/web",
        chart={"spec": {"chart": "./chart", "sourceRef": own}},
        interval="1h",
        storageNamespace=storage.namespace,
    )

    def files(*names):
        released = {name: config_map(f"web-{name}", revision="{{ .Release.Revision }}") for name in names}
        for obj in released.values():
            obj["metadata"]["namespace"] = home
        return {
            "cluster.yaml": text(apps, web),
            "apps/all.yaml": text(*(unplaced(config_map(name, by="git")) for name in names)),
            "chart": chart(all=text(*released.values())),
        }

    await remote.put(apps, web)
    marks = {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": home}
    listed = "stays", "goes-later", "gone-from-git", "moved"
    for name in listed:
        obj = config_map(name, by="git", dropped="field")
        labels = marks | ({"kustomize.toolkit.fluxcd.io/name": "other"} if name == "moved" else {})
        obj["metadata"] |= {"namespace": home, "labels": labels}
        await remote.client.apply((await remote.locate("ConfigMap"))[0], obj, "kustomize-controller")
    entries = [{"id": f"{home}_{name}__ConfigMap", "v": "v1"} for name in listed]
    status = {"status": {"inventory": {"entries": entries}}}
    await remote.patch(f"{apps['apiVersion']}:Kustomization", "apps", status, subresource="status")
    write_folder(Folder.from_inline(files(*listed[:3])), tmp_path)
    installed = await helm(remote.plane, tmp_path, "install", "web", "chart", "-n", storage.namespace)
    assert installed.status == 0, installed.err
    before = await uids(remote)

    await repository.commit(files("stays", "goes-later"))
    ran, _ = await imported(repository.folder / "cluster.yaml", "--target=remote")
    assert (await tenant.cli("apply", "-f", "-", stdin=ran.out.encode())).status == 0
    for name in ("apps", "web"):
        await tenant.says(name, "Flux still reconciles")
    assert await uids(remote) == before
    for obj in (apps, web):
        await remote.put(obj | {"spec": obj["spec"] | {"suspend": True}})
    await tenant.succeeded("apps", "web")
    assert await uids(remote) == {name: uid for name, uid in before.items() if "gone-from-git" not in name}
    assert await remote.data("stays") == {"by": "git"}
    assert await remote.data("web-stays") == {"revision": "2"}

    for obj in (apps, web):
        await remote.delete(obj["metadata"]["name"], f"{obj['apiVersion']}:{obj['kind']}")
    await repository.commit(files("stays"))
    await tenant.cli("reconcile", "source/repository")
    for name in ("goes-later", "web-goes-later"):
        await remote.gone(name, "ConfigMap")
    assert await uids(remote) == {name: before[name] for name in ("stays", "web-stays", "moved")}
    await tenant.uninstall("web")
    assert not await storage.all("Secret")


async def definitions():
    wanted = "kustomizations.kustomize.toolkit.fluxcd.io", "helmreleases.helm.toolkit.fluxcd.io"
    objects = objects_in(await flux_components())
    return text(*(obj for obj in objects if obj["metadata"]["name"] in wanted)).encode()


async def uids(place):
    found = (each["metadata"] for each in await place.all("ConfigMap"))
    return {each["name"]: each["uid"] for each in found if each["name"] != "kube-root-ca.crt"}
