"""Charts are installed, upgraded and uninstalled with `helm` and with Landscaper, and must end up alike."""

import asyncio
import shutil
from pathlib import Path

import pytest

from landscaper.formats import yaml
from tests.builders import chart, config_map, crd, hook, job, kube, pod, target, unplaced, workload
from tests.differential.releases import HOOK, INTENDED, KINDS, WithHelm, WithLandscaper, helm
from tests.tenant import Tenant

RELEASE = "{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}"
IT = unplaced(config_map("it", v=RELEASE))
FILES = "{{ range $name, $content := .Files }}{{ $name }}={{ len $content }} {{ end }}"
MARKS = (
    '{{ index .labels "app.kubernetes.io/managed-by" }} {{ index .annotations "meta.helm.sh/release-name" }}'
)
SLOPPY = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: sloppy
  namespace:
  labels: {twice: a, twice: b, empty: null, app.kubernetes.io/managed-by: somebody}
  annotations:
data: {empty: null}
"""


def settings(name, **data):
    return unplaced(config_map(name, **data))


def account(name):
    return kube("v1", "ServiceAccount", name)


def when(condition, obj):
    return f"{{{{ if {condition} }}}}\n{yaml.dump(obj)}{{{{ end }}}}"


def named(name, files, **fields):
    return files | {"Chart.yaml": yaml.dump({"apiVersion": "v2", "name": name, "version": "1.0.0"} | fields)}


async def namespace_on(plane, name):
    place = Tenant(plane, name)
    await place.put(kube("v1", "Namespace", name))
    await place.until("ServiceAccount", "default")
    return place


def assert_alike(ours, helms):
    assert ours.keys() == helms.keys()
    assert ours["order"] == helms["order"]
    for step in ours.keys() - {"order"}:
        assert sorted(ours[step]) == sorted(helms[step]), step
        for name, obj in ours[step].items():
            assert obj == helms[step][name], f"{step}: {name}"


@pytest.fixture
def compare(tenant, tmp_path):
    """Plays a scenario on both sides at once, and returns the record that they agree on."""

    async def play(scenario):
        ours, helms = [await namespace_on(tenant.plane, f"{tenant.namespace}-{side}") for side in "ab"]
        sides = WithLandscaper(tenant, ours, tmp_path), WithHelm(helms, tmp_path)
        records = await asyncio.gather(*(side.play(scenario) for side in sides))
        assert_alike(*records)
        return records[0]

    return play


def test_the_guide_lists_each_difference_that_is_left_out():
    guide = (Path(__file__).parents[2] / "docs/guides/helm-deployer.md").read_text()
    table = guide.partition("## Differences from Helm")[2]
    assert [name for name in INTENDED if f"\n| {name} |" not in table] == []


async def test_hooks_and_revisions(compare):
    def files(namespace):
        group = f"{namespace}.example.com"
        kept = {"name": "kept", "annotations": {"helm.sh/resource-policy": "keep"}}
        return chart(
            it=IT,
            numbered=settings("numbered-{{ .Release.Revision }}"),
            kept=when(".Release.IsInstall", settings("kept") | {"metadata": kept}),
            # At one weight the name decides, and at one name the kind.
            a=hook(pod("a"), "pre-install"),
            b=hook(settings("b"), "pre-install, Pre-Upgrade"),
            same_1=hook(pod("same"), "pre-install", policy="hook-succeeded"),
            same_2=hook(settings("same"), "pre-install", policy="hook-failed"),
            same_3=hook(account("same"), "pre-install", policy="before-hook-creation, hook-succeeded"),
            first=hook(settings("z-first"), "pre-install", -10),
            ten=hook(settings("a-ten"), "pre-install", "+10"),
            nine=hook(settings("b-nine"), "pre-install", 9),
            no_number=hook(settings("c-no-number"), "pre-install", " 20"),
            also_test=hook(settings("also-test"), "pre-install,test"),
            test=hook(pod("test"), "test"),
            nameless_test={"kind": "Pod", "apiVersion": "v1", "metadata": {"annotations": {HOOK: "test"}}},
            unknown=hook(settings("unknown"), "pre-install,crd-install"),
            rollback=hook(settings("rollback"), "pre-rollback,post-rollback"),
            definition=hook(crd(group), "pre-install", policy="hook-succeeded"),
            widget=hook(kube(f"{group}/v1", "Widget", "widget"), "post-install"),
            migrate=hook(job("migrate-{{ .Release.Revision }}"), "post-upgrade"),
            after=hook(settings("after", v=RELEASE), "post-install,post-upgrade,pre-delete", 1),
            bye=hook(pod("bye"), "post-delete", policy="hook-succeeded"),
        )

    async def scenario(side):
        folder = side.folder(files(side.namespace))
        await side.deploy(folder, {"n": 1})
        await side.observe("install")
        await side.deploy(folder, {"n": 2})
        await side.observe("upgrade")
        await side.uninstall()
        await side.observe("uninstall")

    record = await compare(scenario)
    assert {"ConfigMap NAMESPACE/also-test", "ConfigMap NAMESPACE/numbered-1"} <= record["install"].keys()
    assert {"Job NAMESPACE/migrate-2", "ConfigMap NAMESPACE/numbered-2"} <= record["upgrade"].keys()
    assert record["order"][-2:] == ["Pod bye created", "Pod bye ended"]


async def test_failed_hooks_and_atomic(compare):
    def failing(name, phases, policy):
        simulate = f'{{{{ if eq .Values.fail "{name}" }}}}fail{{{{ end }}}}'
        return hook(pod(name, simulate), phases, 1, policy)

    files = chart(
        it=IT,
        numbered=settings("numbered-{{ .Release.Revision }}"),
        account=hook(account("needed"), "pre-upgrade", policy="hook-succeeded"),
        before=failing("before", "pre-upgrade", "hook-failed,hook-succeeded"),
        never=hook(settings("later"), "pre-upgrade", 2),
        after=failing("after", "post-install,post-upgrade", "before-hook-creation"),
        back=hook(settings("back", v=RELEASE), "pre-rollback,post-rollback"),
    )

    async def scenario(side):
        folder = side.folder(files)
        for step, fail, options in (
            ("failed atomic install", "after", {"atomic": True}),
            ("install", "", {}),
            ("failed upgrade", "before", {}),
            ("upgrade", "", {"atomic": True}),
            ("failed atomic upgrade", "after", {"atomic": True}),
            ("last upgrade", "", {}),
        ):
            await side.deploy(folder, {"fail": fail, "step": step}, fails=bool(fail), **options)
            await side.observe(step)

    record = await compare(scenario)
    revisions = [event.split()[2] for event in record["order"] if event.startswith("it is")]
    assert revisions == ["1", "1", "3", "4", "3", "6"]
    assert list(record["failed atomic install"]) == ["Pod NAMESPACE/after"]


async def test_the_first_upgrade_of_a_release_that_helm_has_installed(compare):
    kept = settings("kept")
    kept["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    hooks = {phase: hook(settings(phase), phase) for phase in ("pre-install", "post-upgrade")}

    async def scenario(side):
        installed = side.folder(chart(it=IT, dropped=settings("dropped"), kept=kept, **hooks))
        await WithHelm(side.place, side.home).deploy(installed)
        await side.deploy(side.folder(chart("2.0.0", it=IT, **hooks)))
        await side.observe("upgraded")
        await side.uninstall()
        await side.observe("uninstalled")

    record = await compare(scenario)
    left = {name.rpartition("/")[2] for name in record["upgraded"]}
    assert left == {"it", "kept", "pre-install", "post-upgrade"}


async def test_files_subcharts_values_and_crds(compare):
    def subchart(name, namespace):
        definition = yaml.dump(unplaced(crd(f"{name}.{namespace}.example.com")))
        shown = settings("{{ .Chart.Name }}", files=FILES, release=RELEASE, values="{{ toJson .Values }}")
        files = {
            ".helmignore": "*.txt\n",
            "values.yaml": "own: 1\ngone: 1\nglobal: {shared: default}\nexported: {port: 80}",
            "notes.txt": "only the outermost .helmignore counts",
            "README.md": "which does not reach into an archive",
            "crds": {"crd.yaml": f"---\n# Source: {name}/templates/crd.yaml\n{definition}"},
        }
        return named(name, chart(shown=shown, files=files))

    def parent(namespace):
        group = f"plain.{namespace}.example.com"
        dependencies = [
            {"name": "plain", "version": "1.0.0", "import-values": [{"child": "exported", "parent": "got"}]},
            {"name": "plain", "version": "1.0.0", "alias": "again", "tags": ["extra"]},
            {"name": "packed", "version": "1.0.0"},
            {"name": "off", "version": "1.0.0", "condition": "enableOff"},
        ]
        served = f'.Capabilities.APIVersions.Has "{group}/v1"'
        guard = f'{{{{ if not ({served}) }}}}{{{{ fail "no CRD" }}}}{{{{ end }}}}'
        owner = '(lookup "v1" "ConfigMap" .Release.Namespace "it").metadata'
        templates = chart(
            it=IT,
            guard=guard,
            shown=settings("shown", files=FILES, values="{{ toJson .Values }}", big="{{ .Values.big }}"),
            looked_up=settings("looked-up", marks=f"{{{{ with {owner} }}}}{MARKS}{{{{ end }}}}"),
            widget=unplaced(kube(f"{group}/v1", "Widget", "widget")),
            listed={"apiVersion": "v1", "kind": "List", "items": [settings("one"), settings("two")]},
            twice="\n---\n".join([yaml.dump(settings("twice", a="b"))] * 2),
            sloppy=SLOPPY,
            secret=unplaced(kube("v1", "Secret", "secret", stringData={"a": "b", "empty": None})),
            web=unplaced(workload("web", replicas=0)),
        )
        templates["templates"] |= {"NOTES.txt": "Welcome: {{ .Release.Name }}: [", ".swap.yaml": "{{ broken"}
        files = {
            ".helmignore": "*.md\n/top-only\nfiles/*.bak\nfolder/\n.ignored\n",
            "values.yaml": "enableOff: false\ngone: {a: 1}\nnested: {gone: 1, stays: 1}\nlist: [1, 2]",
            "README.md": "ignored",
            "top-only": "ignored",
            "files": {
                "top-only": "a",
                "a.bak": "ignored",
                "deep": {"b.bak": "b"},
                "folder": "a file",
                ".htaccess": "hidden",
                ".ignored": "ignored",
            },
            "folder": {"a": "ignored"},
            "charts": {name: subchart(name, namespace) for name in ("plain", "off")},
        }
        templates["templates"]["read.yaml"] = yaml.dump(
            settings("read", a='{{ .Files.Get "files/.htaccess" }}')
        )
        return named("app", templates | files, dependencies=dependencies)

    values = {
        "gone": None,
        "nested": {"gone": None, "new": None},
        "list": [3],
        "big": 1234567890123456789,
        "million": 10_000_000,
        "texts": ["1e3", "no", "0123", "ü\u2028"],
        "global": {"shared": "given"},
        "plain": {"gone": None},
    }

    async def scenario(side):
        folder = side.folder(parent(side.namespace))
        packed = side.folder(subchart("packed", side.namespace))
        await side.package(packed, into=folder / "charts")
        (folder.parent / "beside").mkdir()
        (folder.parent / "beside/file").write_text("linked")
        (folder / "linked").symlink_to("../beside")
        (folder / "elsewhere.md").symlink_to(packed / "Chart.yaml")
        await side.deploy(folder, values)
        await side.observe("install from a folder")
        await side.deploy(await side.package(folder), values | {"tags": {"extra": False}})
        await side.observe("upgrade from an archive")
        await side.uninstall()
        await side.observe("uninstall")

    record = await compare(scenario)
    for step in ("install from a folder", "upgrade from an archive"):
        assert "README.md" in record[step]["ConfigMap NAMESPACE/packed"]["data"]["files"]
        assert "linked/file" in record[step]["ConfigMap NAMESPACE/shown"]["data"]["files"]
    assert (
        record["upgrade from an archive"]["ConfigMap NAMESPACE/looked-up"]["data"]["marks"] == "Helm release"
    )
    assert sorted(record["uninstall"]) == [
        f"CustomResourceDefinition /widgets.{name}.NAMESPACE.example.com" for name in ("packed", "plain")
    ]


async def test_the_charts_of_the_corpus(tenant, corpus, new_plane, tmp_path):
    """These charts have fixed names outside their namespace, so the two sides take turns on a cluster."""

    def stack(version, part):
        (packed,) = (corpus / "cluster-stacks" / f"docker-ferrol-1-27-{version}").glob(f"*-{part}-*.tgz")
        return packed

    def copied(path):
        return Path(shutil.copytree(corpus / "guided-tour" / path, tmp_path / path / "chart"))

    echo = copied("components/helm-chart/chart/echo-server")
    network = {"metrics-server": {"commonLabels": {"a": "b"}}, "pods": {"cidrBlocks": ["127.64.0.0/16"]}}
    releases = {
        "hello": [
            (copied(f"{example}/chart/hello-world"), {"testData": "hello"})
            for example in ("hello-world", "basics/upgrade")
        ],
        "echo": [(echo, {"image": "example", "text": text}) for text in ("one", "two")],
        "addon": [(stack(version, "cluster-addon"), network) for version in ("v1", "v2")],
        "class": [(stack(version, "cluster-class"), {}) for version in ("v1", "v3")],
    }

    async def scenario(side):
        for index, step in enumerate(("install", "upgrade")):
            await asyncio.gather(*(side.deploy(*both[index], name) for name, both in releases.items()))
            await side.observe(step)
        await asyncio.gather(*map(side.uninstall, releases))
        await side.observe("uninstall")

    async with new_plane(with_crds=False) as plane:
        place = await namespace_on(plane, "example")
        await tenant.put(target("corpus", {"kubeconfig": plane.kubeconfig.read_text()}))
        custom = await serve_kinds_of(place, tmp_path, stack("v1", "cluster-class"))
        where = {"kinds": (*KINDS, *custom), "whole_cluster": True}
        helms = await WithHelm(place, tmp_path, **where).play(scenario)
        ours = await WithLandscaper(tenant, place, tmp_path, target="corpus", **where).play(scenario)
    assert_alike(ours, helms)
    assert {"APIService", "ClusterClass", "DaemonSet"} <= {obj["kind"] for obj in ours["upgrade"].values()}
    assert ours["uninstall"] == {}


async def serve_kinds_of(place, home, packed):
    """Creates a CRD that accepts any content for each kind in the chart, and returns those kinds."""
    rendered = await helm(place.plane, home, "template", packed)
    kinds = {(each.value["apiVersion"], each.value["kind"]) for each in yaml.documents(rendered.out)}
    # A ClusterClass is deleted only once no Cluster uses it.
    for api_version, kind in (*kinds, ("cluster.x-k8s.io/v1beta1", "Cluster")):
        group, version = api_version.split("/")
        definition = crd(group, kind)
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        definition["spec"]["versions"][0] |= {"name": version, "schema": schema}
        await place.put(definition)
        name = definition["metadata"]["name"]
        await place.until("CustomResourceDefinition", name, lambda obj: "Established" in str(obj["status"]))
    return [f"{api_version}:{kind}" for api_version, kind in kinds]
