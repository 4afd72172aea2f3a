"""Builders for the landscapes that the tests of the web view look at."""

from tests.builders import blueprint, child, config_map, installation, item, ours, relay, typed_item


def mock(*imports, phase="Succeeded", **fields):
    return blueprint(typed_item("mock", phase=phase), imports=imports, exports={"out": "ok"}, **fields)


def chain(phase="Failed"):
    """network feeds shop, which feeds dns. In shop, database ends in `phase` and feeds web. mail is alone."""
    parts = [
        child("database", mock("net", phase=phase), imports={"net": "net"}, exports={"out": "endpoint"}),
        child("web", mock("db"), imports={"db": "endpoint"}),
    ]
    shop = blueprint(imports=["net"], exports={"out": "url"}, subinstallations=parts)
    return [
        installation("network", relay("network"), exports={"out": "subnet"}),
        installation("shop", shop, imports={"net": "subnet"}, exports={"out": "url"}),
        installation("dns", mock("url"), imports={"url": "url"}),
        installation("mail", mock()),
    ]


def versioned(version, *extra, **config):
    shown = config_map("settings", version="{{ imports.version | string }}")
    files = blueprint(item("main", shown, *extra, **config), imports=["version"])
    return installation("app", files, values={"version": version})


def terraform(module, name="app", wired=None, **config):
    made = typed_item("terraform", source={"path": "module"}, **config)
    wired = wired or {}
    files = blueprint(
        made,
        imports=wired.get("imports", ()),
        exports={"out": "{{ deployitems.main }}"},
        files={"module": {"main.tf": module}},
    )
    return installation(name, files, exports={"out": name}, **wired)


def resources(*names):
    return "".join(f'resource "terraform_data" "{name}" {{ input = "the {name}" }}\n' for name in names)


def fleet(version, fails="", **main_wave):
    """The member a is the canary, and b and c are the main wave. `fails` names a member."""
    shown = config_map("{{ installation.name }}", version="{{ imports.version | string }}")
    phase = f'{{{{ "Failed" if installation.name == "edge-{fails}" else "Succeeded" }}}}'
    items = item("main", shown), typed_item("mock", "check", phase=phase)
    template = {
        "blueprint": {
            "inline": {"filesystem": blueprint(*items, imports=["version"], version=f"{version}.0.0")}
        },
        "values": {"version": version},
        "imports": {"targets": [{"name": "cluster", "target": "cluster"}]},
    }
    members = [{"name": name, "labels": {"ring": "canary" if name == "a" else "main"}} for name in "abc"]
    canary = {"name": "canary", "matchLabels": {"ring": "canary"}, "soak": main_wave.pop("after", "0s")}
    waves = [canary, {"name": "main", "maxUnavailable": 2} | main_wave]
    return ours("Fleet", "edge", spec={"members": members, "template": template, "rollout": {"waves": waves}})
