"""Draws repositories in which items reach files in every way that their tools know, and changes to them."""

import json
import posixpath
import shutil
from dataclasses import dataclass, field
from typing import NamedTuple

from landscaper.formats import yaml
from landscaper.formats.trees import Entry, blob_id

# Each write of a file puts a new word in the place of this one.
FRESH = "FRESH"
NAMES = ("plain", "plain", "plain", "with space", "üñí", "[x]", "a*b", "a..b")
API_VERSION = "landscaper.gardener.cloud/v1alpha1"


class Link(NamedTuple):
    target: str


class Item(NamedTuple):
    type: str
    path: str
    config: dict
    unrelated: list
    """Files whose changes must leave the item alone, unless its reads cannot be known."""
    needs: list | None = None
    """If its reads cannot be known, an `include` with which it works."""


def text_of(value):
    return value if isinstance(value, str) else yaml.dump(value)


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"v": FRESH}}


def relative(path, folder):
    return posixpath.relpath(path or ".", folder or ".")


@dataclass
class Repository:
    """Is also the Storage of a Tree, so that the effect of a change is known without a commit."""

    rng: object
    entries: dict = field(default_factory=dict)
    forms: dict = field(default_factory=dict)
    """The text for each path at which a file is, was or may appear."""
    count: int = 0

    def listing(self, folder):
        prefix = f"{folder}/" if folder else ""
        below = {
            path[len(prefix) :]: content for path, content in self.entries.items() if path.startswith(prefix)
        }
        kinds = {
            name: "link" if type(content) is Link else "file"
            for name, content in below.items()
            if "/" not in name
        }
        kinds |= {name.partition("/")[0]: "folder" for name in below if "/" in name}
        return {name: Entry(kind) for name, kind in kinds.items()}

    def contents(self, paths):
        found = map(self.entries.get, paths)
        return [(content.target if isinstance(content, Link) else content).encode() for content in found]

    def content_ids(self, paths):
        return map(blob_id, self.contents(paths))

    def version(self, folder):
        return None

    def write_to(self, root):
        shutil.rmtree(root, ignore_errors=True)
        for path, content in self.entries.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Link):
                (root / path).symlink_to(content.target)
            else:
                (root / path).write_text(content)

    def word(self):
        self.count += 1
        return f"w{self.count}"

    def name(self, folder, suffix="", odd=True):
        return posixpath.join(folder, (self.rng.choice(NAMES) if odd else "plain") + self.word() + suffix)

    def chance(self, share):
        return self.rng.random() < share

    def some(self, functions, share=0.7):
        return [function for function in functions if self.chance(share)]

    def fresh(self, path):
        return self.forms[path].replace(FRESH, self.word())

    def as_link(self, path):
        original = f".store/{self.word()}"
        self.forms[original] = self.forms[path]
        return {original: self.fresh(path), path: Link(relative(original, posixpath.dirname(path)))}

    def add(self, path, value, is_there=True):
        self.forms[path] = text_of(value)
        if is_there:
            self.entries |= self.as_link(path) if self.chance(0.1) else {path: self.fresh(path)}
        return path

    def changes(self):
        """Returns a change for each file, and some new files for each folder. None stands for a deletion."""
        rng = self.rng
        for folder in sorted({posixpath.dirname(path) for path in self.entries} - {".store"}):
            for name, value in rng.sample(sorted(_newcomers(self.word()).items()), 4):
                self.forms.setdefault(posixpath.join(folder, name), text_of(value))
        changes = []
        for path in list(self.forms):
            ways = [{path: self.fresh(path)}] * 6 + [{path: Link("nowhere")}, None]
            changes.append(
                rng.choice(ways + [{path: None}] * 2 * (path in self.entries)) or self.as_link(path)
            )
        rng.shuffle(changes)
        return changes

    def changed(self, change):
        entries = {path: content for path, content in (self.entries | change).items() if content is not None}
        return Repository(self.rng, entries, self.forms, self.count)


def _newcomers(word):
    """Files that a tool picks up by their names alone."""
    kustomization = {"configMapGenerator": [{"name": word, "literals": [f"v={FRESH}"]}]}
    return {
        **dict.fromkeys(("kustomization.yaml", "kustomization.yml", "Kustomization"), kustomization),
        **dict.fromkeys((f"{word}.yaml", f"{word}.YML", f"{word}/deep/it.yaml"), config_map(word)),
        **dict.fromkeys((f"crds/{word}.yaml", f"templates/{word}.txt"), config_map(word)),
        **dict.fromkeys((".sourceignore", ".helmignore"), "plain*\n"),
        **dict.fromkeys((f"{word}.tf", f"{word}.tofu"), f'output "{word}" {{ value = "{FRESH}" }}'),
        **dict.fromkeys(("terraform.tfvars", f"{word}.auto.tfvars"), f'preset = "{FRESH}"'),
        f"{word}.json": json.dumps(config_map(word)),
        f"{word}.tf.json": json.dumps({"output": {word: {"value": FRESH}}}),
        f"{word}.txt": FRESH,
        f"charts/{word}/Chart.yaml": f"name: {word}\n",
        "values.schema.json": '{"required": ["missing"]}',
        "values.yaml": {"v": FRESH},
        "blueprint.yaml": {"jsonSchemaVersion": FRESH},
    }


def _bystanders(repository, *folders):
    names = ("README.md", "src/main.go")
    return [repository.add(posixpath.join(folder, name), FRESH) for folder in folders for name in names]


# Kustomize


class _Kustomization:
    def __init__(self, repository, folder, depth=0, kind="Kustomization"):
        self.repository, self.folder, self.depth = repository, folder, depth
        version = "v1alpha1" if kind == "Component" else "v1beta1"
        self.fields = {"apiVersion": f"kustomize.config.k8s.io/{version}", "kind": kind}
        self.own = repository.word()
        self.list("resources", self.file(config_map(self.own)))
        self.list("labels", {"pairs": {self.own: FRESH}})

    def drawn(self):
        ways = [
            self.patches,
            self.generators,
            self.replacements,
            self.schemas,
            self.plugins,
            self.installation,
        ]
        nested = [self.base, self.component] if self.depth < 2 else []
        for draw in self.repository.some([*ways, *nested], 0.2 if self.depth else 0.7):
            draw()
        return self.written()

    def written(self):
        name = self.repository.rng.choice(["kustomization.yaml"] * 3 + ["kustomization.yml", "Kustomization"])
        self.repository.add(posixpath.join(self.folder, name), self.fields)
        return self.folder

    def list(self, name, *entries):
        self.fields.setdefault(name, []).extend(entries)

    def file(self, value, suffix=".yaml", may_leave=True):
        places = [self.folder, posixpath.join(self.folder, "parts"), *(["shared"] if may_leave else [])]
        path = self.repository.add(self.repository.name(self.repository.rng.choice(places), suffix), value)
        return relative(path, self.folder)

    def patch(self):
        return config_map(self.own) | {"data": {self.repository.word(): FRESH}}

    def operations(self):
        return [{"op": "add", "path": f"/data/{self.repository.word()}", "value": FRESH}]

    def replacement(self):
        target = {"select": {"name": self.own}, "fieldPaths": [f"data.{FRESH}"], "options": {"create": True}}
        return [{"source": {"kind": "ConfigMap", "name": self.own}, "targets": [target]}]

    def base(self):
        base = _Kustomization(self.repository, self.repository.name("bases"), self.depth + 1).drawn()
        self.list(
            self.repository.rng.choice(["resources", "resources", "bases"]), relative(base, self.folder)
        )

    def component(self):
        folder = self.repository.name("components")
        _Kustomization(self.repository, folder, self.depth + 1, "Component").drawn()
        self.list("components", relative(folder, self.folder))

    def patches(self):
        target = {"version": "v1", "kind": "ConfigMap", "name": self.own}
        self.list("patches", {"path": self.file(self.patch())}, {"patch": text_of(self.patch())})
        self.list("patchesStrategicMerge", self.file(self.patch()), text_of(self.patch()))
        self.list("patchesJson6902", {"Path": self.file(self.operations()), "target": target})

    def generators(self):
        word, env = (
            self.repository.word,
            self.repository.add(posixpath.join(self.folder, ".env"), f"a={FRESH}"),
        )
        plain = self.repository.add(self.repository.name(self.folder, ".conf", odd=False), FRESH)
        files = [f"key={self.file(FRESH, '.txt')}", relative(plain, self.folder)]
        self.list("configMapGenerator", {"name": word(), "files": files, "env": relative(env, self.folder)})
        self.list("secretGenerator", {"name": word(), "envs": [self.file(f"b={FRESH}", ".env")]})

    def replacements(self):
        self.list("replacements", {"path": self.file(self.replacement())})

    def schemas(self):
        labels = [{"path": f"metadata/annotations/{FRESH}", "kind": "Unheard", "create": True}]
        self.list("configurations", self.file({"commonLabels": labels}))
        self.list("crds", self.file("{}", ".json"))

    def plugins(self):
        def config(kind, **fields):
            return {
                "apiVersion": "builtin",
                "kind": kind,
                "metadata": {"name": self.repository.word()},
            } | fields

        def near(value, suffix=".yaml"):
            return self.file(value, suffix, may_leave=False)

        transformers = [
            config("PatchTransformer", path=near(self.patch())),
            config("PatchStrategicMergeTransformer", paths=[near(self.patch())]),
            config("ReplacementTransformer", replacements=[{"path": near(self.replacement())}]),
        ]
        made = config(
            "ConfigMapGenerator", files=[f"k={near(FRESH, '.txt')}"], envs=[near(f"c={FRESH}", ".env")]
        )
        for name, plugin in [*(("transformers", one) for one in transformers), ("generators", made)]:
            way = self.repository.rng.choice(["inline", "file", "file"])
            self.list(name, text_of(plugin) if way == "inline" else self.file(plugin))
        self.plugin_in_folder = config("PatchTransformer", path=near(self.patch()))

    def plugin_folder(self):
        self.plugins()
        folder = self.repository.name("plugins")
        self.repository.add(f"{folder}/it.yaml", self.plugin_in_folder)
        self.repository.add(f"{folder}/kustomization.yaml", {"resources": ["it.yaml"]})
        self.list("transformers", relative(folder, self.folder))

    def installation(self):
        path = self.repository.name(self.repository.rng.choice([self.folder, "shared"]), ".yaml")
        self.list("resources", relative(path, self.folder))
        return _installation(self.repository, path)

    def moved_blueprint(self):
        """Returns the folder that a patch makes an Installation name."""
        path, folder = self.repository.name("shared", ".yaml"), _blueprint(self.repository)
        obj, new = _installation(self.repository, path, ["Installation"]), relative(folder, "shared")
        merged = obj | {"spec": {"blueprint": {"path": new}}}
        operations = [{"op": "replace", "path": "/spec/blueprint/path", "value": new}]
        patch = self.repository.rng.choice([merged, operations])
        given = {"path": self.file(patch)} if self.repository.chance(0.5) else {"patch": text_of(patch)}
        self.list("resources", relative(path, self.folder))
        self.list("patches", given | {"target": obj["metadata"]})
        return folder


def _blueprint(repository):
    folder = repository.name("blueprints", odd=False)
    repository.add(f"{folder}/blueprint.yaml", {"jsonSchemaVersion": FRESH})
    repository.add(f"{folder}/files/notes.md", FRESH)
    return folder


def _installation(repository, path, kinds=("Installation", "Fleet", "List")):
    kind, folder = repository.rng.choice(kinds), _blueprint(repository)
    spec = {"blueprint": {"path": relative(folder, posixpath.dirname(path))}}
    obj = {"apiVersion": API_VERSION, "kind": "Installation", "metadata": {"name": repository.word()}}
    obj |= {"kind": kind, "spec": {"template": spec}} if kind == "Fleet" else {"spec": spec}
    repository.add(path, {"apiVersion": "v1", "kind": "List", "items": [obj]} if kind == "List" else obj)
    return obj


def _options(repository, folder):
    """Draws `fromSource`. The fields of one more kustomization serve as its `edit`."""
    options, extra = {}, _Kustomization(repository, folder)
    if repository.chance(0.5):
        extra.component()
        absent = f"components/{repository.word()}"
        fields = {"kind": "Component", "namePrefix": FRESH}
        repository.add(f"{absent}/kustomization.yaml", fields, is_there=False)
        components = [*extra.fields["components"], relative(absent, folder)]
        options |= {"components": components, "ignoreMissingComponents": True}
    if repository.chance(0.4):
        generator = {"name": repository.word(), "files": [f"key={extra.file(FRESH, '.txt')}"]}
        options |= {"edit": {"configMapGenerator": [generator]}, "dropFields": ["replacements"]}
    return {"fromSource": options} if options else {}


def overlay(repository):
    folder = "" if repository.chance(0.25) else "apps/web"
    own, needs = _Kustomization(repository, folder), None
    other = _Kustomization(repository, "apps/other", depth=2).written()
    unrelated = [path for path in repository.forms if path.startswith(other)]
    unrelated += _bystanders(repository, "", "shared", "bases")
    if folder and repository.chance(0.2):
        own.plugin_folder()
        needs = []
    else:
        unrelated += _bystanders(repository, folder)
    if repository.chance(0.25):
        needs = [own.moved_blueprint()]
    for _ in range(110 if repository.chance(0.1) else 0):
        own.list("resources", own.file(config_map(repository.word())))
        # So many files are taken as all YAML files of their folders.
        unrelated = [path for path in unrelated if not path.startswith(other)]
    return Item("kubernetes-manifest", own.drawn(), _options(repository, folder), unrelated, needs)


def scanned(repository):
    folder = "" if repository.chance(0.4) else "clusters/one"
    for place in (folder, posixpath.join(folder, "deep/er")):
        for suffix in (".yaml", ".yml", ".YAML"):
            repository.add(repository.name(place, suffix), config_map(repository.word()))
        repository.add(repository.name(place, ".json"), json.dumps(config_map(repository.word())))
        _installation(repository, repository.name(place, ".yaml"))
    repository.add(".sourceignore", "/shared\n/bases\n/components\n", is_there=not folder)
    repository.add("clusters/.sourceignore", "*.yml\n", is_there=False)
    repository.add("elsewhere/it.yaml", config_map("linked"))
    if folder:
        repository.entries[f"{folder}/linked"] = Link("../../elsewhere")
    if repository.chance(0.7):
        _Kustomization(repository, posixpath.join(folder, "nested"), depth=1).drawn()
    unrelated = _bystanders(repository, "", folder)
    unrelated.append(repository.add(".github/workflows/ci.yaml", {"name": FRESH}))
    return Item("kubernetes-manifest", folder, _options(repository, folder) if folder else {}, unrelated)


# Helm


def _chart(repository, folder, depth=0):
    name, dependencies = repository.word(), []
    for _ in range(repository.rng.choice([0, 1, 2]) if depth < 2 and "/charts/" not in f"/{folder}" else 0):
        # Helm builds no dependencies of a dependency, so only the deployer follows the second level.
        place = repository.name(
            posixpath.join(folder, "charts") if repository.chance(0.3) else "libs", odd=False
        )
        local = "" if "charts/" in place else f"file://{relative(place, folder)}"
        dependencies.append(
            {"name": _chart(repository, place, depth + 1), "version": "1.0.0", "repository": local}
        )
    metadata = {"apiVersion": "v2", "name": name, "version": "1.0.0", "appVersion": FRESH}
    if dependencies and repository.chance(0.2):
        repository.add(posixpath.join(folder, "requirements.yaml"), {"dependencies": dependencies})
        metadata["apiVersion"] = "v1"
    else:
        metadata["dependencies"] = dependencies
    shown = "  values: {{ toJson .Values | quote }}\n  app: {{ .Chart.AppVersion }}\n"
    files = {
        "Chart.yaml": metadata,
        "values.yaml": {"v": FRESH},
        repository.name("templates", ".yaml"): text_of(config_map(name)) + shown,
        repository.name("crds", ".yaml"): config_map(repository.word()),
    }
    for path, value in files.items():
        repository.add(posixpath.join(folder, path), value)
    return name


def chart(repository):
    folder = "" if repository.chance(0.25) else "apps/web"
    _chart(repository, folder)
    _chart(repository, "apps/other", depth=2)
    unrelated = [path for path in repository.forms if path.startswith("apps/other")]
    unrelated += _bystanders(repository, "")
    listed = [repository.add(repository.name(place, ".yaml"), {place: FRESH}) for place in ("envs", "apps")]
    listed.append(repository.add(posixpath.join(folder, "values-prod.yaml"), {"prod": FRESH}, is_there=False))
    config = {"valuesFiles": [relative(path, folder) for path in listed], "ignoreMissingValuesFiles": True}
    data = posixpath.join(folder, "files")
    repository.add(f"{data}/a.txt", FRESH)
    reading = '{{ (.Files.Glob "files/**").AsConfig | b64enc }}'
    way = repository.rng.choice(["none", "none", "template", "values", "values file", "config", "library"])
    shown = {"template": reading, "library": '{{ include "files" . }}'}.get(
        way, '{{ tpl (.Values.text | default "") . }}'
    )
    repository.add(
        posixpath.join(folder, "templates/files.yaml"), f"{text_of(config_map('files'))}  files: x{shown}\n"
    )
    if way in ("values", "values file"):
        repository.add(
            posixpath.join(folder, "values.yaml") if way == "values" else listed[0], {"text": reading}
        )
    elif way == "config":
        config["values"] = {"text": reading}
    elif way == "library":
        library = posixpath.join(folder, "charts/library")
        repository.add(f"{library}/Chart.yaml", {"apiVersion": "v2", "name": "library", "version": "1.0.0"})
        repository.add(f"{library}/templates/_it.tpl", '{{ define "files" }}' + reading + "{{ end }}")
    elif way == "none":
        unrelated += [*_bystanders(repository, folder), f"{data}/a.txt"]
    return Item("helm", folder, config, unrelated, None if folder or way == "none" else [data])


# Terraform


class _Module:
    """Each way to read a file ends in an output. A script appends to the file that `OUT` names."""

    def __init__(self, repository, root, folder, depth=0):
        self.repository, self.root, self.folder, self.depth = repository, root, folder, depth
        self.blocks, self.values, self.config = [], [f'"{FRESH}"'], {}

    def data(self, text=FRESH, is_there=True, may_stay=True):
        """Returns the path of a new file as an HCL string would hold it."""
        repository = self.repository
        places = ["settings", "settings/deep", *([self.folder] if may_stay else [])]
        return self.spelt(
            repository.add(repository.name(repository.rng.choice(places), odd=False), text, is_there)
        )

    def spelt(self, path):
        from_root, from_module = relative(path, self.root), relative(path, self.folder)
        starts = ["", "${path.root}/", "${path.cwd}/"]
        ways = [start + from_root for start in starts] + ["${path.module}/" + from_module] * 2
        return self.repository.rng.choice([*ways, "${abspath(path.module)}/" + from_module])

    def state(self, folder="states"):
        """Writes a file for `terraform_remote_state`, the one data source that needs no download."""
        outputs = {"v": {"value": FRESH, "type": "string"}}
        state = {"version": 4, "terraform_version": "1.6.0", "serial": 1, "lineage": "it", "outputs": outputs}
        return self.repository.add(self.repository.name(folder, ".tfstate", odd=False), json.dumps(state))

    def by_provider(self, expression):
        name = self.repository.word()
        settings = f'backend = "local"\n  config = {{ path = {expression} }}'
        self.blocks.append(f'data "terraform_remote_state" "{name}" {{\n  {settings}\n}}')
        self.values.append(f"data.terraform_remote_state.{name}.outputs")

    def drawn(self):
        ways = [self.functions, self.template, self.provider, self.listing, self.in_json]
        for draw in self.repository.some([*ways, *([self.child] * 2 if self.depth < 2 else [])], 0.6):
            draw()
        self.blocks.append(
            f'# See ../../README.md, or file(var.x).\noutput "all" {{\n  value = {self.all()}\n}}'
        )
        self.repository.add(posixpath.join(self.folder, "main.tf"), "\n".join(self.blocks) + "\n")

    def all(self):
        return "[\n" + "".join(f"    {value},\n" for value in self.values) + "  ]"

    def child(self):
        folder, name = self.repository.name("modules", odd=False), self.repository.word()
        _Module(self.repository, self.root, folder, self.depth + 1).drawn()
        self.blocks.append(f'module "{name}" {{\n  source = "./{relative(folder, self.folder)}"\n}}')
        self.values.append(f"module.{name}")

    def functions(self):
        for name in self.repository.rng.sample(
            ["file", "filebase64", "filemd5", "filesha256", "core::file"], 2
        ):
            self.values.append(f'{name}("{self.data()}")')
        self.values.append(f'fileexists("{self.data(is_there=False)}")')
        self.values.append(f'<<-EOT\n      "# ${{upper(file("{self.data()}"))}}\n    EOT\n')

    def template(self):
        inner = self.repository.add(self.repository.name("settings", odd=False), FRESH)
        text = f'${{v}} {FRESH} ${{file("{relative(inner, self.root)}")}}'
        self.values.append(f'templatefile("{self.data(text)}", {{ v = 1 }})')

    def provider(self):
        self.by_provider(f'"{self.spelt(self.state())}"')
        name, state = self.repository.word(), relative(self.state(), self.folder).removesuffix(".tfstate")
        self.blocks.append(f'locals {{ {name} = "${{path.module}}/{state}" }}')
        self.by_provider(f'"${{local.{name}}}.tfstate"')

    def listing(self):
        folder = self.repository.name("lists", odd=False)
        self.repository.add(f"{folder}/a.txt", FRESH)
        self.repository.add(f"{folder}/b.txt", FRESH, is_there=False)
        self.values.append(f'fileset("{self.spelt(folder)}", "*.txt")')

    def in_json(self):
        name = self.repository.word()
        code = {"locals": {name: f'${{file("{self.data()}")}}'}}
        self.repository.add(posixpath.join(self.folder, f"{name}.tf.json"), json.dumps(code))
        self.values.append(f"local.{name}")

    def unknowable(self):
        """Reads a file in a way that only a run can follow. Returns the folder with that file."""
        state = self.state("hidden")
        up, name = relative(state, self.folder), posixpath.basename(state)
        top = "local.here"
        for _ in self.folder.split("/"):
            top = f"dirname({top})"
        self.blocks.append(
            f'locals {{\n  name = "{name}"\n  here = path.cwd\n}}\nvariable "given" {{ default = "" }}'
        )
        computed = f'"{up.removesuffix(name)}${{local.name}}"'
        match self.repository.rng.randrange(10):
            case 0:
                self.values.append(f"file({computed})")
            case 1:
                self.by_provider(computed)
            case 2:
                self.by_provider(f'"${{{top}}}/{state}"')
            case 3:
                self.by_provider(f'join("/", {json.dumps(up.split("/"))})')
            case 4:
                here = self.repository.rng.choice(["path.cwd", 'abspath(".")'])
                self.by_provider(f'replace({here}, "{self.folder}", "{state}")')
            case 5:
                self.by_provider("var.given")
                self.config["variables"] = {"given": up}
            case 6:
                self.by_provider("var.given")
                self.repository.add(f"{self.folder}/given.auto.tfvars", f'given = "{up}"')
            case 7:
                self.by_provider(f'file("{self.data(up)}")')
            case 8:
                self.values.append(f'fileset(path.module, "{up.removesuffix(name)}*")')
            case 9:
                command = f"cat $(pwd | sed s:/{self.folder}::)/{state} >> $OUT"
                run = f'provisioner "local-exec" {{ command = "{command}" }}'
                self.blocks.append(f'resource "terraform_data" "script" {{\n  {run}\n}}')
        return "hidden"


def module(repository):
    folder = "" if repository.chance(0.15) else "stacks/net"
    own = _Module(repository, folder, folder)
    own.blocks.append('variable "preset" { default = "" }\nresource "terraform_data" "external" {}')
    own.values.append("var.preset")
    unrelated = _bystanders(repository, "", "settings", "modules", "stacks/other")
    needs = [own.unknowable()] if folder and repository.chance(0.6) else None if folder else ["states"]
    if repository.chance(0.5):
        own.config["files"] = {"given.tf": f'output "given" {{ value = file("{own.data(may_stay=False)}") }}'}
    own.drawn()
    return Item("terraform", folder, own.config, unrelated, needs)
