"""The snapshot: a run's inputs and what they were rendered to, stored in one immutable Secret.

After rendering, a run works from its snapshot alone. Children read their parent's imports from it, and a
rollback takes its inputs from an older one.

A snapshot is sealed if its templates could read sensitive values, or have generated some. What they rendered
then stays in Secrets: a sealed item gets a `configRef` in place of its config, and a sealed child's spec
leaves out its values, mappings and inline blueprint.

The functions at the end word how the inputs of two snapshots differ, for `history` and `plan`.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Self

from cachetools import LRUCache, cached
from pydantic import Field, ValidationError
from pydantic.alias_generators import to_camel

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret
from landscaper.api.files.blueprint import HookPhase
from landscaper.api.files.components import Components
from landscaper.api.kinds.deployitem import DeployItemSpec, StoredFiles
from landscaper.api.kinds.history import ChartsByItem
from landscaper.api.kinds.installation import Installation, InstallationSpec
from landscaper.api.kinds.source import Pin, SourceFiles
from landscaper.api.kinds.wiring import InputFields, Wiring
from landscaper.api.meta.base import Json, Key, Model
from landscaper.api.meta.causes import Reason
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.base.masking import short_secrets, words_in
from landscaper.base.values import as_text
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.requests import Content, ReadContent
from landscaper.engine.inputs.stored_files import is_complete, read_files
from landscaper.engine.inputs.stored_values import imports_of
from landscaper.engine.parts.references import is_reference
from landscaper.formats.compression import packed, unpacked
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.folders import Folder
from landscaper.formats.trees import Tree

# Version 2 has `stored_files`. A snapshot without them is written as version 1.
VERSION = 2
SNAPSHOT_KEY = "snapshot"
_FILES_NAMED = 3


class PlannedItem(Model):
    """A DeployItem as the run has rendered it."""

    name: str
    digest: str
    spec: DeployItemSpec
    labels: dict[str, str] = Field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    sealed: bool = False
    source_name: str = ""
    own_folder: str | None = None
    """The folder of the blueprint that is copied into the Secret that `spec.source` names."""
    own_paths: tuple[str, ...] = ()
    """The files of that folder that are copied, as patterns. Without any, all are."""
    hook: HookPhase | None = None
    record: str = ""
    """For a hook, its name and the change that it runs for. The status keeps it, so the hook runs once."""
    schedule: str = ""
    """The cron schedule on which its job is repeated, from `continuousReconcile`."""
    moved_from: str = Field("", exclude=True)
    """Only the start of a run needs the former name, so it is not stored."""


class PlannedChild(Model):
    """A sub-Installation as the run has rendered it."""

    name: str
    spec: InstallationSpec
    sealed: bool = False
    forwards: tuple[str, ...] = ()
    """The child's exports that the parent passes on under their names."""
    moved_from: str = Field("", exclude=True)
    """Only the start of a run needs the former name, so it is not stored."""


class GivenImports(Model):
    """A root's imports as they were given, before mappings and import executions."""

    data: Json = Field(default_factory=dict)
    """Only the values that `Snapshot.data` does not hold unchanged. The same goes for `targets`."""
    targets: Json = Field(default_factory=dict)
    texts: dict[str, str] = Field(default_factory=dict)
    sensitive: tuple[str, ...] = ()


class PreviewGrant(Model):
    """What an Installation in a preview may use. `engine/render/previews.py` holds it to that."""

    source: str
    """The Source that is read at the preview's branch."""
    from_branch: bool = False
    """Whether the blueprint, or that of an ancestor, is from that Source. If not, it may use anything."""
    objects: tuple[tuple[str, str, str], ...] = ()
    """The kind, name and key of each Secret and ConfigMap that is given to it. An empty key means all."""


class Snapshot(Model):
    version: int
    run: int
    tree_force: str = ""
    """A digest that changes when this Installation or an ancestor forces a run of its whole tree."""
    files: Json
    stored_files: StoredFiles | None = None
    """Where the files of a large blueprint are. `files` is empty then."""
    folder_name: str = ""
    """The path of the blueprint as its author knows it, for messages."""
    blueprint_version: str = ""
    previous_version: str = ""
    restoring: bool = False
    """Whether this run or that of an ancestor is a rollback."""
    wiring: InputFields
    """The spec's input fields, except for `context`, which is stored beside them. `spec` has them all."""
    context: str = ""
    sources: dict[str, Pin] = Field(default_factory=dict)
    """The revisions of all Sources in the namespace, since it is not yet known which ones descendants use."""
    source_files: dict[str, SourceFiles] = Field(default_factory=dict)
    """What the items and the children's blueprints read from Sources, by the key of the query for it."""
    charts: ChartsByItem = Field(default_factory=dict)
    """In a rollback, the charts that the items of this Installation and its descendants had."""
    components: Components | None = None
    definitions: Json = Field(default_factory=dict)
    data: Json = Field(default_factory=dict)
    targets: Json = Field(default_factory=dict)
    texts: dict[str, str] = Field(default_factory=dict)
    """`Inputs.texts`, stored only for a Fleet, because its members have yet to bind their imports."""
    sensitive: tuple[str, ...] = ()
    """The names of the imports whose values are sensitive."""
    given: GivenImports | None = None
    """What a rollback needs to bind the imports again with newer secrets. Release 0.1.0 did not store it."""
    rotated: tuple[str, ...] = ()
    """In a rollback, the imports that differ from those of the revision, because a secret is newer."""
    mask: tuple[str, ...] = ()
    """The texts that no message may show."""
    sealed: bool = False
    salt: str = ""
    """See the module `salt`. It also keeps the snapshot's name from confirming a guess of its content."""
    preview: PreviewGrant | None = None
    """A preview that release 0.7 or an earlier one has rendered has none until its next run."""
    items: tuple[PlannedItem, ...] = ()
    """The items, each after those that it depends on. `children` is sorted in the same way."""
    hooks: tuple[PlannedItem, ...] = ()
    """The hooks that are due in this run, and the preDelete hooks."""
    children: tuple[PlannedChild, ...] = ()

    @property
    def spec(self) -> InputFields:
        return self.wiring.replace(context=self.context)

    @property
    def imports(self) -> Json:
        """The imports in the form in which two runs are compared."""
        return imports_of(self.data, self.targets)

    @property
    def items_and_hooks(self) -> tuple[PlannedItem, ...]:
        return *self.items, *self.hooks

    def item_path(self, own_path: str, item: str) -> str:
        return self.wiring.item_path(own_path, item)

    @cached_property
    def items_by_name(self) -> dict[str, PlannedItem]:
        return {item.name: item for item in self.items}

    @cached_property
    def children_by_name(self) -> dict[str, PlannedChild]:
        return {child.name: child for child in self.children}

    @cached_property
    def folder(self) -> Folder:
        assert not self.stored_files, "`with_files` has set it"
        return Folder.from_inline(self.files)

    def with_files(self, folder: Folder) -> Self:
        """Returns a decoded snapshot that has the files to which `stored_files` refers."""
        return self.replace(folder=folder)

    @cached_property
    def source_names(self) -> set[str]:
        blueprints = (child.spec.blueprint.source for child in self.children)
        return {item.source_name for item in self.items_and_hooks if item.source_name} | {
            each.name for each in blueprints if each
        }

    def own_files(self, item: PlannedItem) -> Folder:
        """Returns the files of the blueprint that the item's deployer gets."""
        folder = self.folder.subfolder(item.own_folder or "")
        return Tree.of(folder).folder(item.own_paths) if item.own_paths else folder

    def public_words(self, owner: Key) -> set[str]:
        """Returns the words that are safe to show: those in the blueprint and its non-sensitive imports."""
        public = [value for name, value in self.data.items() if name not in self.sensitive]
        if given := self.given:
            public += [value for name, value in given.data.items() if name not in given.sensitive]
        return public_words(self.folder, public + written_parts(self.wiring), owner)

    def short_secrets(self) -> list[str]:
        """Returns the imported secrets that are too short for `mask`.

        Values and mappings are left out: they count as sensitive merely because they might hold a secret.
        """
        computed, given = (
            {*self.wiring.values, *self.wiring.import_data_mappings},
            self.given or GivenImports(),
        )
        values = [self.data.get(name) for name in self.sensitive if name not in computed]
        values += [each.get(name) for name in given.sensitive for each in (given.data, given.texts)]
        return short_secrets(values)

    def encoded(self) -> bytes:
        content = packed(self.to_json())
        if len(content) > SECRET_SIZE_LIMIT:
            raise BadInput(
                f"the blueprint, its imports and what they render to take {len(content) // 1024} KiB "
                "compressed, and the limit is 1024 KiB; split it into several Installations, or let its "
                "items read large manifests from files, with `source`"
            )
        return content


def written_parts(wiring: InputFields) -> list[object]:
    """Returns what stands in the spec in place of a blueprint's text, and is as public as that."""
    return [given for given in (wiring.parts, wiring.part and wiring.part.definition) if given]


def public_words(blueprint: Folder, imports: list[object], owner: Key) -> set[str]:
    return _words_of(blueprint) | words_in(" ".join([as_text(imports), *owner, UNKNOWN, "true false null"]))


@cached(LRUCache(4), key=lambda folder: folder.digest, lock=threading.Lock())
def _words_of(folder: Folder) -> set[str]:
    """Binary files are left out. An archive has nearly every short word by chance, and so would show it."""
    lines = {
        line for content in folder.files.values() if b"\0" not in content for line in content.split(b"\n")
    }
    return words_in(b" ".join(lines).decode(errors="replace"))


def snapshot_name(owner: str, content: bytes) -> str:
    return names.part_name(owner, f"run-{digest(content.hex(), 10)}")


def stored_snapshot(view: View, owner: Installation, name: str) -> Snapshot | None:
    def read(secret: str) -> Content | None:
        return view.content(Secret, Key(owner.key.namespace, secret))

    return _read(name, read) if name and is_complete(view, Key(owner.key.namespace, name)) else None


def unwatched_snapshot(view: View, key: Key) -> Snapshot | None:
    """Reads a snapshot for a caller that does not watch Secrets. It is immutable, so no version is needed."""

    def read(name: str) -> Content | None:
        content: Content | None = view.request(ReadContent(Secret.kind, Key(key.namespace, name), ""))
        return content

    return _read(key.name, read)


def _read(name: str, read: Callable[[str], Content | None]) -> Snapshot | None:
    if not (content := read(name)):
        return None
    snapshot = content.parsed(_decoded, name)
    if not (reference := snapshot.stored_files):
        return snapshot
    return content.once(_read, lambda: snapshot.with_files(read_files(reference, read)))


def last_snapshot(view: View, installation: Installation) -> Snapshot | None:
    run = installation.status.run
    return stored_snapshot(view, installation, run.snapshot) if run else None


def fetched_before(view: View, installation: Installation, matches: Callable[[str], bool]) -> Snapshot | None:
    """Returns the snapshot of the last run, or of the rolled-back run, if its origin matches.

    Reusing its files means that a restart fetches nothing and an unreachable remote does no harm.
    """
    for run in (installation.status.run, installation.status.rollback):
        if run and matches(run.origin):
            return stored_snapshot(view, installation, run.snapshot)
    return None


def parent_snapshot(view: View, installation: Installation) -> Snapshot | None:
    """Returns the snapshot of the parent or Fleet that made this Installation, or None if none did."""
    reference = installation.spec.snapshot_ref
    if not reference:
        return None
    snapshot = required_snapshot(view, installation, reference.name)
    return snapshot.replace(sources=snapshot.sources | reference.pins) if reference.pins else snapshot


def required_snapshot(view: View, installation: Installation, name: str) -> Snapshot:
    if not (snapshot := stored_snapshot(view, installation, name)):
        raise Waiting(Reason.MISSING_SNAPSHOT, f'the Secret "{name}" with its inputs does not exist')
    return snapshot


def _decoded(keys: Mapping[str, bytes], name: str) -> Snapshot:
    try:
        raw = unpacked(keys[SNAPSHOT_KEY])
        if raw["version"] > VERSION:
            raise BadInput(f'the snapshot "{name}" was written by a newer Landscaper; upgrade the controller')
        return Snapshot.model_validate(raw)
    except (KeyError, TypeError, ValidationError, ValueError):
        raise BadInput(f'the Secret "{name}" holds no snapshot; delete it to start a new run') from None


def changed_imports(old: Snapshot, new: Snapshot) -> list[str]:
    before, after = old.imports, new.imports
    changed = [name for name in before | after if before.get(name, ...) != after.get(name, ...)]
    if written_parts(old.wiring) == written_parts(new.wiring):
        return changed
    # A reference that comes or goes is a change of its part, and not of the value that it refers to.
    return [name for name in changed if not is_reference(name) or (name in before and name in after)]


def other_changes(old: Snapshot, new: Snapshot, sources: Iterable[str]) -> Iterator[str]:
    """Yields a phrase for each change other than an import. Only the Sources in `sources` are compared."""
    if old.blueprint_version != new.blueprint_version:
        yield f"version {old.blueprint_version or 'none'} -> {new.blueprint_version or 'none'}"
    before, after = old.folder.files, new.folder.files
    if files := sorted(name for name in {*before, *after} if before.get(name) != after.get(name)):
        what = "blueprint" if new.wiring.parts is None and not new.wiring.is_part else "files"
        yield f"{what} changed ({listed_briefly(files, _FILES_NAMED)})"
    if (old.components and old.components.digest) != (new.components and new.components.digest):
        yield "component changed"
    for name in sources:
        if (pin := new.sources.get(name)) and pin != old.sources.get(name):
            yield f'Source "{name}" moved to {pin.revision.removeprefix("sha256:")[:12]}'
    # A change of `values` shows as one of the imports.
    fields = [name for name, value in new.spec if name != "values" and value != getattr(old.spec, name)]
    if "parts" in fields:
        yield from changed_parts(old.wiring.parts or {}, new.wiring.parts or {})
    # The wiring of parts follows from them.
    if any(name in Wiring.model_fields for name in fields) and not {"parts", "part", "publish", "target"} & {
        *fields
    }:
        yield "wiring changed"
    fields = [name for name in fields if name != "parts"]
    yield from (f"{to_camel(name)} changed" for name in fields if name not in Wiring.model_fields)


def changed_parts(old: Json, new: Json) -> Iterator[str]:
    for name in sorted(old | new):
        if old.get(name) != new.get(name):
            yield f'part "{name}" {"added" if name not in old else "changed" if name in new else "removed"}'


def import_changed(name: str) -> str:
    return f"{import_label(name)} changed"


def import_label(name: str) -> str:
    """The import that stands for a reference is called as the expression that the user has written."""
    if not is_reference(name):
        return f'import "{name}"'
    # A part names its Target in an option, and not in an expression.
    target = name.removeprefix("targets").strip('.["]')
    return f'target "{target}"' if name.startswith("targets") else name
