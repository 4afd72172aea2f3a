"""Draws git repositories whose checkouts are hard to get right, and reads them as the real tools do."""

import os
import posixpath
import subprocess
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from landscaper.formats import yaml
from tests.builders import config_map, unplaced
from tests.pages import ROOT

AGE_KEY = ROOT / "examples/platform/example.agekey"
FOR_AGE = "--age=" + AGE_KEY.read_text().split("public key: ")[1].split()[0]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
NAMES = ("plain", "with space", "üñí", "-dash", 'quo"te', "back\\slash", "[x]", "#hash", "long" * 40, "a..b")
ATTRIBUTES = (
    *("* export-ignore", "*.txt export-subst", "*.txt text eol=crlf", "*.txt ident", "* text=auto"),
    *("templates export-ignore", "*.yaml eol=crlf", "*.txt -text", "*.txt filter=unknown"),
)
MODULE = b"""
locals {
  hashes = merge([
    for folder in [path.module, "${path.module}/../settings"] :
    { for name in fileset(folder, "**") : "${folder}/${name}" => filesha256("${folder}/${name}") }
  ]...)
}
"""
LOCAL = "-c", "protocol.file.allow=always"
SOUND = ("file", "file", "executable", "link", "chain", "through a folder", "submodule's file")
UNSOUND = ("dangling", "outside", "absolute", "circle", "through a file", "pointer", "git-crypt")


def git(folder, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, *LOCAL, *map(str, arguments)]
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.decode().strip()


def sops(tools, verb, content, *flags):
    """Returns None if sops fails."""
    command = [tools / "sops", "--config=/dev/null", verb, *flags, "/dev/stdin"]
    environment = {"SOPS_AGE_KEY_FILE": str(AGE_KEY)}
    ran = subprocess.run(command, input=content, env=environment, capture_output=True, check=False)
    return None if ran.returncode else ran.stdout


def encrypted(tools, content, kind, *flags):
    return sops(tools, "encrypt", content, FOR_AGE, f"--input-type={kind}", f"--output-type={kind}", *flags)


def manifest(name):
    return yaml.dump(unplaced(config_map(name, v=name))).encode()


@dataclass
class Tree:
    """The folders `chart`, `overlay`, `scanned`, `module` and `blueprint` have readers. `unused` has none."""

    root: Path
    rng: object
    tools: Path
    has_keys: bool
    has_submodules: bool
    unsound: set = field(default_factory=set)
    """The paths at which a reader may be refused."""
    plain: dict = field(default_factory=dict)
    """The format of each encrypted file."""
    count: int = 0

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(target)

    def link_to(self, path, other):
        self.link(path, posixpath.relpath(other, posixpath.dirname(path)))

    def add(self, folder, suffix, kinds=None):
        """Adds an entry that stands for a new manifest or text, and returns its path."""
        rng, self.count = self.rng, self.count + 1
        name, store = f"n{self.count}", f"store/{self.count}"
        path = f"{folder}/{rng.choice(NAMES)}{self.count}{suffix}"
        content = manifest(name) if suffix == ".yaml" else f"{name}\n$Id$ $Format:%H$\n".encode()
        kind = rng.choice(kinds or (UNSOUND if rng.random() < 0.06 else (*SOUND, "encrypted")))
        if kind in UNSOUND or not {"encrypted": self.has_keys, SOUND[-1]: self.has_submodules}.get(
            kind, True
        ):
            self.unsound.add(path)
        match kind:
            case "file" | "executable":
                self.write(path, content)
                (self.root / path).chmod(0o755 if kind == "executable" else 0o644)
            case "link" | "chain":
                hops = [path, *(f"{store}/{hop}" for hop in range(12 if kind == "chain" else 1))]
                for start, end in pairwise(hops):
                    self.link_to(start, end)
                self.write(hops[-1], content)
            case "through a folder":
                # Read as text, this path would end at the decoy.
                self.write(f"{store}/real/it", content)
                self.write(f"{store}/real/inner/keep", b"")
                self.write(f"{store}/it", manifest("decoy"))
                self.link(f"{store}/door", "real/inner")
                self.link(path, f"{posixpath.relpath(store, folder)}/door/../it")
            case "submodule's file":
                self.write(f"../library/{name}", content)
                self.link_to(path, f"library/{name}")
            case "encrypted":
                self.write(path, encrypted(self.tools, content, "yaml" if suffix == ".yaml" else "binary"))
                self.plain[path] = "yaml" if suffix == ".yaml" else "binary"
            case "dangling":
                self.link_to(path, f"{store}/moved")
            case "outside" | "absolute":
                self.write(f"../outside/{name}", content)
                outside = self.root.parent / "outside" / name
                self.link(
                    path, outside if kind == "absolute" else os.path.relpath(outside, self.root / folder)
                )
            case "circle":
                self.link(path, rng.choice([posixpath.basename(path), "."]))
            case "through a file":
                self.write(f"{store}/it", content)
                self.link(path, f"{posixpath.relpath(store, folder)}/it/../it")
            case "pointer" | "git-crypt":
                self.write(path, POINTER if kind == "pointer" else b"\0GITCRYPT\0" + bytes(range(128, 160)))
        return path

    def add_folder(self, path, files):
        """Adds a folder, or something in its place."""
        kind = self.rng.choice(["folder"] * 4 + ["link"] * 4 + ["dangling", "submodule"])
        self.count += 1
        real = {"link": f"store/{self.count}/linked", "submodule": f"../part{self.count}"}.get(kind, path)
        if kind == "dangling":
            self.link(path, "nowhere")
        else:
            for name, content in files.items():
                self.write(f"{real}/{name}", content)
        if kind == "link":
            self.link_to(path, real)
        if kind == "submodule":
            self.add_submodule(real, path)
        if kind == "dangling" or (kind == "submodule" and not self.has_submodules):
            self.unsound.add(path)
        return kind, real

    def add_submodule(self, place, path):
        for arguments in (["init"], ["add", "--all"], ["commit", "--message=all"]):
            git(self.root / place, *arguments)
        git(self.root, "submodule", "add", place, path)


def draw(root, rng, tools):
    tree = Tree(root, rng, tools, has_keys=rng.random() < 0.8, has_submodules=rng.random() < 0.8)
    root.mkdir(parents=True)
    git(root, "init")
    tree.write("../library/keep", b"")
    for draw_part in (_chart, _overlay, _scanned, _module, _blueprint):
        draw_part(tree)
    for kind in UNSOUND:
        tree.add("unused", ".yaml", [kind])
    tree.write(os.fsdecode(b"unused/caf\xe9"), b"")
    tree.add_submodule("../library", "library")
    # git's own ignore file does not apply to what was committed.
    tree.write(".gitignore", b"*.txt\n")
    git(root, "add", "--all", "--force")
    tree.write(".gitattributes", "\n".join(rng.sample(ATTRIBUTES, 3)).encode())
    git(root, "add", ".gitattributes")
    git(root, "commit", "--message=all")
    return tree


def _chart(tree):
    files = 'files: {{ (.Files.Glob "files/**").AsSecrets | fromYaml | toJson }}'
    tree.write("chart/Chart.yaml", b"apiVersion: v2\nname: app\nversion: 1.0.0\n")
    tree.write("chart/templates/files.yaml", manifest("files") + files.encode())
    tree.write("chart/.helmignore", b"drafts/\n")
    tree.add("chart/templates", ".yaml")
    tree.add("chart/files", ".txt")
    tree.add("chart/files", ".txt")
    tree.add_folder("chart/templates/more", {"it.yaml": manifest("more")})
    tree.unsound.discard(tree.add("chart/drafts", ".yaml", UNSOUND))


def _overlay(tree):
    resources = [
        f"./{posixpath.relpath(tree.add(place, '.yaml'), 'overlay')}" for place in ("overlay", "shared")
    ]
    text = posixpath.relpath(tree.add("overlay", ".txt"), "overlay")
    tree.unsound.discard(tree.add("overlay", ".yaml", UNSOUND))
    goes_up = tree.rng.random() < 0.4
    own = {"resources": ["it.yaml", *(["../sibling.yaml"] if goes_up else [])]}
    base = {"kustomization.yaml": yaml.dump(own).encode(), "it.yaml": manifest("base")}
    kind, real = tree.add_folder("bases/base", base)
    tree.write("bases/sibling.yaml", manifest("beside-the-link"))
    if kind == "link" and goes_up:
        tree.write(f"{posixpath.dirname(real)}/sibling.yaml", manifest("beside-the-folder"))
        tree.unsound.add("bases/base")
    generator = {"name": "made", "files": [f"text={text}"]}
    fields = {"resources": [*resources, "../bases/base"], "secretGenerator": [generator]}
    tree.write("overlay/kustomization.yaml", yaml.dump(fields).encode())


def _scanned(tree):
    tree.write("scanned/first.yaml", manifest("first"))
    tree.write("scanned/.sourceignore", b"drafts/\n")
    tree.add("scanned", ".yaml")
    tree.add("scanned/deep", ".yaml")
    tree.add_folder("scanned/example.com", {"it.yaml": manifest("site")})
    tree.unsound.discard(tree.add("scanned/drafts", ".yaml", UNSOUND))
    tree.unsound.discard(tree.add("scanned", ".png", ["pointer", "dangling"]))


def _module(tree):
    tree.write("module/main.tf", MODULE)
    tree.add("module", ".txt")
    tree.add("settings", ".txt")
    tree.add_folder("module/inner", {"main.tf": b"locals {}\n"})


def _blueprint(tree):
    tree.write("blueprint/blueprint.yaml", b"{}\n")
    tree.add("blueprint", ".txt")
    tree.add("blueprint/files", ".txt")
