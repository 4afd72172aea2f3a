"""Finds what a Terraform item reads: its folder, local modules, and the paths that their code spells out.

A provider may take any string for a path, so a module's folder is read as a whole. The way out of a folder
is `..`. Each `..` must therefore be in a path that is known here, or else the reads are not known.
"""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from landscaper.base.errors import BadInput
from landscaper.engine.reads.hcl import Group, Node, Template, parse_code, parse_template
from landscaper.engine.reads.search import Search, cost_of_parsing, joined, within
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.encrypted import is_encrypted
from landscaper.formats.folders import decoded
from landscaper.formats.links import TERRAFORM_SUFFIXES, paths_above
from landscaper.formats.patterns import literal

_Use = Literal["module", "template", "text", "bytes", "provider", "prefix"]
"""What is done with a path. A provider may do anything, and to a prefix other code may add an end first."""

_USE_BY_FUNCTION: dict[str, _Use] = {
    "templatefile": "template",
    **dict.fromkeys(("file", "filebase64"), "text"),
    **dict.fromkeys(("fileset", "fileexists", "filemd5", "filesha1", "filesha256", "filesha512"), "bytes"),
    **dict.fromkeys(("filebase64sha256", "filebase64sha512"), "bytes"),
}
# The first leads upwards without `..`. The second runs a template that may come from anywhere.
_UNKNOWN_FUNCTIONS = ("dirname", "templatestring")
# These cannot turn a path into that of a folder above it.
_PATH_KEEPING = ("", "format", "join", "basename", "concat", "merge", "toset", "try", "coalesce", "in", "if")
_RUNS_CODE = ("local-exec", "external", "shell_script", "template_file", "template_dir")
_PROVIDER_BLOCKS = ("resource", "data", "ephemeral", "provider", "terraform")
_PROSE = ("description", "error_message")
_ANCHORS = {"path.module": "module", "path.root": "root", "path.cwd": "root"}
_TFVARS = ("*.tfvars", "*.tfvars.json")
_OWN_FILES = (".terraform.lock.hcl", "terraform.tfstate")
_NEVER_READ = (*TERRAFORM_SUFFIXES, ".md", ".tftest.hcl", ".tofutest.hcl")
_FILE_CALL = re.compile(rb"(file\w{0,20}|dirname|templatestring)\s*\(")
_UPWARD = re.compile(r"(?<![\w.)\]}])\.\.(?![\w.])|(?<=[)\]}])\.\.(?=[/\"']|$)")
_PLAIN_PATH = re.compile(
    r"(\./)?(\.\./)*(\.\.|[\w@+-][\w.@+-]*|\.[\w@+-][\w.@+-]*)?(/\.?[\w@+-][\w.@+-]*)*/?"
)


@dataclass(frozen=True)
class _Path:
    text: str
    start: str
    """Where the path starts: at the "module" that has the code, at the "root" module, or at "either"."""
    use: _Use


@dataclass(frozen=True)
class _Code:
    """What one file says about other files."""

    paths: tuple[_Path, ...] = ()
    is_known: bool = True


@dataclass(frozen=True)
class ModuleReads:
    files: tuple[tuple[str, _Code], ...]
    """The files of the item's config that lead to others, by name."""
    is_known: bool

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        given = config.get("files")
        texts = {name: str(text) for name, text in given.items()} if isinstance(given, dict) else {}
        files = ((name, _parser_for(name)(text.encode())) for name, text in sorted(texts.items()))
        # These values may be secret, so a path in them must not become a pattern.
        values = [config.get(name) for name in ("variables", "env", "backendConfig")]
        is_known = UNKNOWN not in (given, *texts.values()) and not _leads_up(values)
        return cls(tuple((name, code) for name, code in files if code != _Code()), is_known)

    def find(self, search: Search, folder: str) -> None:
        if not self.is_known:
            search.cannot_know()
        search.take(*(within(folder, name) for name in _OWN_FILES))
        walk = _Walk(search, folder)
        walk.reach(folder, "module")
        walk.read(search.files(*(within(folder, name) for name in _TFVARS)), _text)
        for name, code in self.files:
            if (path := joined(folder, name)) is not None:
                walk.follow(posixpath.dirname(path), code, may_be_secret=True)
        walk.finish()


class _Walk:
    def __init__(self, search: Search, root: str) -> None:
        self._search = search
        self._root = root
        self._seen: set[tuple[str, _Use]] = set()
        self._due: list[tuple[str, _Use]] = []
        self._for_providers: set[str] = set()
        self._read: set[str] = set()

    def reach(self, path: str, use: _Use) -> None:
        if (path, use) not in self._seen:
            self._seen.add((path, use))
            self._due.append((path, use))

    def read(self, files: dict[str, str], parse: Callable[[bytes], _Code]) -> None:
        self._read.update(files)
        for path, code in self._search.facts(
            files, parse, len if parse is _text else cost_of_parsing
        ).items():
            self.follow(posixpath.dirname(path), code)

    def follow(self, module: str, code: _Code, may_be_secret: bool = False) -> None:
        if not code.is_known:
            self._search.cannot_know()
        for given in code.paths:
            starts = {"module": [module], "root": [self._root]}.get(given.start, [module, self._root])
            for path in (joined(start, given.text) for start in starts):
                if path is not None and may_be_secret:
                    self._reach_without_naming(path, given.use)
                elif path is not None:
                    self.reach(path, given.use)

    def finish(self) -> None:
        while self._due:
            self._visit(*self._due.pop())
        # A provider may follow the paths in a file that it is given, as Helm's follows those of a chart.
        given = self._search.files(*sorted(self._for_providers))
        data = {
            path: given[path] for path in given if path not in self._read and not path.endswith(_NEVER_READ)
        }
        for path, upward in self._search.facts(data, _upward_paths, len).items():
            reached = {joined(posixpath.dirname(path), text) for text in upward}
            if not all(place is None or self._is_given(place) for place in reached):
                self._search.cannot_know()

    def _visit(self, path: str, use: _Use) -> None:
        search = self._search
        if use == "module":
            for suffixes, parse in ((("*.tf", "*.tofu"), _hcl), (("*.tf.json", "*.tofu.json"), _json)):
                self.read(search.files(*(within(path, suffix) for suffix in suffixes)), parse)
        if not path:
            search.cannot_know()
        elif use in ("template", "text"):
            self.read(search.files(literal(path)), _template if use == "template" else _text)
        elif use == "bytes":
            search.take(literal(path))
        else:
            self._for_providers.add(literal(path) + ("*" if use == "prefix" else ""))

    def _reach_without_naming(self, path: str, use: _Use) -> None:
        """A path that is not in the tree may be a secret, so the nearest folder that is stands for it."""
        existing = self._search.nearest_existing(path)
        if existing != path:
            self._search.take(literal(existing))
        else:
            self.reach(path, use)

    def _is_given(self, path: str) -> bool:
        while path and self._for_providers.isdisjoint((literal(path), f"{literal(path)}*")):
            path = posixpath.dirname(path)
        return bool(path)


@dataclass(frozen=True)
class _Place:
    """Where in the code an expression stands."""

    block: str = ""
    attribute: str = ""
    function: str = ""
    is_whole_value: bool = True
    """Whether the expression goes to its attribute as it is, and not into a function or another string."""

    @property
    def goes_to_provider(self) -> bool:
        return self.block in _PROVIDER_BLOCKS and self.is_whole_value

    @property
    def is_module_source(self) -> bool:
        return self.block == "module" and self.attribute == "source" and self.is_whole_value


class _Reader:
    """Collects the paths of one file."""

    def __init__(self) -> None:
        self.paths: dict[_Path, None] = {}
        self.is_known = True

    def body(self, nodes: list[Node]) -> None:
        header: list[str] = []
        for node in nodes:
            if not isinstance(node, Group):
                header.append(_label(node))
                continue
            block, kind = [*header, "", ""][:2]
            self.is_known &= block not in _PROVIDER_BLOCKS or kind not in _RUNS_CODE
            self.code(node.nodes, _Place(block))
            header = []

    def code(self, nodes: list[Node], place: _Place) -> None:
        for index, node in enumerate(nodes):
            before = nodes[index - 1] if index else ""
            if before in ("provisioner", "data") and _label(node) in _RUNS_CODE:
                self.is_known = False
            elif isinstance(node, Template):
                self.template(node, place)
            elif isinstance(node, Group) and node.bracket == "(":
                self._call(before if isinstance(before, str) else "", node.nodes, place)
            elif isinstance(node, Group):
                # In a module block, only its own `source` names a module.
                self.code(node.nodes, replace(place, block="") if place.block == "module" else place)
            elif node == "=":
                place = replace(place, attribute=_label(before))
                if place.is_module_source:
                    self.is_known &= _is_whole_value(nodes, index + 1)
            elif node in _ANCHORS:
                self.is_known &= place.function in _PATH_KEEPING

    def template(self, template: Template, place: _Place) -> None:
        inner = replace(place, is_whole_value=False)
        for part, following in zip(template.parts, [*template.parts[1:], ""], strict=False):
            if isinstance(part, list):
                self.code(part, inner)
            # "${path.module}-data" is a folder beside the module's own.
            if _anchor(part) and isinstance(following, str) and re.match(r"[\w.-]", following):
                self.is_known = False
        start, text = _literal_path(template)
        is_prose = place.attribute in _PROSE and place.block in ("variable", "output", "check")
        if place.is_module_source:
            self._source(None if start else text)
        elif any(isinstance(part, str) and _UPWARD.search(part) for part in template.parts):
            is_plain = text is not None and _PLAIN_PATH.fullmatch(text) and place.function in _PATH_KEEPING
            # Unless the path says where it starts, other code may put anything before it.
            if text and is_plain and (start or place.goes_to_provider):
                self._given_away(text, start or "either", place)
            else:
                self.is_known &= is_prose
        elif start and text:
            self._given_away(text, start, place)

    def _given_away(self, text: str, start: str, place: _Place) -> None:
        is_complete = place.goes_to_provider or posixpath.basename(text) in ("", ".", "..")
        self.paths[_Path(text, start, "provider" if is_complete else "prefix")] = None

    def json(self, value: Any, place: _Place) -> None:
        """A map comes as a tuple of its pairs, since a key may repeat."""
        if isinstance(value, str):
            self.template(parse_template(value), place)
        elif isinstance(value, list):
            for member in value:
                self.json(member, place)
        elif isinstance(value, tuple):
            for key, member in (pair for pair in value if pair[0] != "//"):
                self.is_known &= key not in _RUNS_CODE
                self.json(key, _Place())
                self.json(member, replace(place, block=place.block or key, attribute=key))

    def _source(self, text: str | None) -> None:
        if text is not None and text.startswith(("./", "../")):
            self.paths[_Path(text, "module", "module")] = None
        else:
            self.is_known &= text is not None and not _UPWARD.search(text)

    def _call(self, name: str, arguments: list[Node], place: _Place) -> None:
        self.is_known &= name not in _UNKNOWN_FUNCTIONS
        self.is_known &= name != "abspath" or place.function in _PATH_KEEPING
        if name in _USE_BY_FUNCTION:
            end = arguments.index(",") if "," in arguments else len(arguments)
            start, text = _literal_path(_as_template(arguments[:end]))
            if text is None:
                self.is_known = False
            else:
                self.paths[_Path(text, start or "root", _USE_BY_FUNCTION[name])] = None
                arguments = arguments[end + 1 :]
            if name == "fileset":
                pattern = _literal_path(_as_template(arguments))[1]
                self.is_known &= pattern is not None and ".." not in pattern
        passes_on = name in ("abspath", "pathexpand") or not name.isidentifier()
        function = place.function if passes_on or place.function not in _PATH_KEEPING else name
        # The content of a file is no path of the module, whatever the functions around it do.
        function = "" if name in _USE_BY_FUNCTION or name == "basename" else function
        self.code(arguments, replace(place, function=function, is_whole_value=False))


def _label(node: Node) -> str:
    match node:
        case str(text) | Template([str(text)]):
            return text
    return ""


def _is_whole_value(nodes: list[Node], index: int) -> bool:
    """Returns whether the expression that starts here is one string."""
    match nodes[index : index + 2]:
        case [Template(), *following]:
            return following not in (["?"], ["=="], ["!="])
    return False


def _as_template(nodes: list[Node]) -> Template:
    return nodes[0] if len(nodes) == 1 and isinstance(nodes[0], Template) else Template([nodes])


def _anchor(part: str | list[Node]) -> str:
    """Returns the module whose folder a part of a string is, if any."""
    match part:
        case [str(reference)] | ["abspath", Group("(", [str(reference)])]:
            return _ANCHORS.get(reference, "")
    return ""


def _literal_path(template: Template) -> tuple[str, str | None]:
    """Returns the module at which a path starts, if it names one, and its text unless that is computed."""
    match template.parts:
        case [str(text)]:
            return "", text
        case [first] if _anchor(first):
            return _anchor(first), "."
        case [first, str(text)] if _anchor(first) and text.startswith("/"):
            return _anchor(first), text.lstrip("/") or "."
    return "", None


def _read(content: bytes, read: Callable[[_Reader, str], None]) -> _Code:
    reader = _Reader()
    try:
        read(reader, decoded(content, ""))
    except (BadInput, ValueError, RecursionError):
        return _Code(is_known=False)
    return _Code(tuple(reader.paths), reader.is_known and not is_encrypted("", content))


def _hcl(content: bytes) -> _Code:
    return _read(content, lambda reader, text: reader.body(parse_code(text)))


def _json(content: bytes) -> _Code:
    return _read(
        content, lambda reader, text: reader.json(json.loads(text, object_pairs_hook=tuple), _Place())
    )


def _template(content: bytes) -> _Code:
    """A template has no `path` of its own, so only paths from the root module are known."""
    code = _read(content, lambda reader, text: reader.template(parse_template(text), _Place()))
    return code if all(path.start != "module" for path in code.paths) else _Code(is_known=False)


def _text(content: bytes) -> _Code:
    """The code may take a path from the text, and give it to a provider."""
    return _Code(is_known=not _leads_up(content.decode(errors="replace")))


def _parser_for(name: str) -> Callable[[bytes], _Code]:
    if name.endswith(TERRAFORM_SUFFIXES):
        return _json if name.endswith(".json") else _hcl
    # Any other file may serve as a template. That matters only if it calls a function for files.
    return lambda content: (_template if _FILE_CALL.search(content) else _text)(content)


def _leads_up(value: Any) -> bool:
    if isinstance(value, dict):
        return _leads_up([*value, *value.values()])
    if isinstance(value, list):
        return any(map(_leads_up, value))
    return isinstance(value, str) and ".." in value and bool(_UPWARD.search(value))


def _upward_paths(content: bytes) -> tuple[str, ...]:
    return () if b"\0" in content or b".." not in content else tuple(sorted(paths_above("", content)))
