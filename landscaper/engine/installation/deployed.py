"""Tells whether two successful runs of a root have deployed the same, so that the second needs no revision.

It compares what the whole tree was rendered to, and not the files that it was rendered from. In doubt, two
runs differ: a revision too many does less harm than one that is missing.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import orjson

from landscaper.api import names
from landscaper.api.kinds.installation import Installation, Run
from landscaper.api.kinds.source import Pin
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.engine.core.controls import is_current
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import ReadSource
from landscaper.engine.inputs.salt import Salt
from landscaper.engine.inputs.snapshots import PlannedItem, Snapshot, last_snapshot
from landscaper.engine.inputs.stored_values import imports_of
from landscaper.formats.folders import Folder

_PARENT_FOLDER = re.compile(rb"(?<![.\w])\.\.(?![.\w])")
_DOCUMENT = re.compile(r"(^|/)README(\.(txt|rst|adoc))?$|\.md$", re.IGNORECASE)
# A file can read a document by its name, or among other files with a feature of Helm or Terraform.
_READS_DOCUMENTS = re.compile(rb'(?i:readme|\.md\b)|\.Files\b|fileset|source_dir|provisioner|"external"')


@dataclass(frozen=True)
class _Node:
    installation: Installation
    run: Run
    snapshot: Snapshot

    @property
    def lasting_items(self) -> list[PlannedItem]:
        """The items and the preDelete hooks. Other hooks are in a snapshot only when they are due."""
        return [each for each in self.snapshot.items_and_hooks if each.hook in (None, "preDelete")]

    @property
    def has_run_hooks(self) -> bool:
        is_new = not self.installation.parent or self.run.generation == self.installation.metadata.generation
        return is_new and any(each.hook != "preDelete" for each in self.snapshot.hooks)


class DeployedTree:
    """What a root and its descendants have deployed in a run that has just succeeded."""

    def __init__(self, view: View, root: Installation, run: Run, snapshot: Snapshot) -> None:
        self._view = view
        self._root = root
        self._nodes = [_Node(root, run, snapshot)]
        self._complete = True
        for node in self._nodes:
            for child in view.owned(Installation, node.installation):
                if not is_current(child, node.installation):
                    continue
                # A suspended child has yet to render what this run has given it.
                own = None if child.spec.suspend else last_snapshot(view, child)
                if own and child.status.run:
                    self._nodes.append(_Node(child, child.status.run, own))
                else:
                    self._complete = False

    @cached_property
    def digest(self) -> str:
        """The digest of everything but the files that items take from Sources. It is empty if not known."""
        by_path = {node.installation.path.partition("/")[2]: _content(node) for node in self._nodes}
        salts = "".join(sorted(node.snapshot.salt for node in self._nodes))
        salt = Salt(salts, frozenset(revision.deployed for revision in self._root.status.history))
        return salt.applied(digest(by_path, 16)) if self._complete else ""

    def repeats(self, recorded: str, old: Snapshot, sources: tuple[str, ...]) -> bool:
        """Whether the revision with the digest `recorded` and the snapshot `old` has deployed the same."""
        if not recorded or recorded != self.digest or any(node.has_run_hooks for node in self._nodes):
            return False
        pins = self._nodes[0].snapshot.sources
        for name in sources:
            before, after = old.sources.get(name), pins.get(name)
            if not before or not after or before.replace(revision=after.revision) != after:
                return False
        items = [each for node in self._nodes for each in node.lasting_items if each.source_name]
        try:
            return all(self._same_files(each, old.sources.get(each.source_name)) for each in items)
        except BadInput:
            return False

    def _same_files(self, item: PlannedItem, before: Pin | None) -> bool:
        after = item.spec.source and item.spec.source.pin
        if not before or not after or before == after:
            return before == after
        key = self._root.key
        old, new = (
            self._view.request(ReadSource(key.namespace, pin, "", key, optional=True))
            for pin in (before, after)
        )
        return _readable_files(item, old) == _readable_files(item, new)


def _content(node: _Node) -> object:
    snapshot = node.snapshot
    items = {each.name: _item_content(each, snapshot) for each in node.lasting_items}
    # A root's imports count where they arrive. Their references count, because a rollback follows them.
    given = (
        [snapshot.wiring.to_json(), imports_of(snapshot.data, snapshot.targets)]
        if node.installation.parent
        else [snapshot.wiring.imports.to_json(), imports_of({}, snapshot.targets)]
    )
    return [snapshot.blueprint_version, given, items, node.run.exports]


def _item_content(item: PlannedItem, snapshot: Snapshot) -> object:
    files = None
    if item.own_folder is not None:
        files = _readable_files(item, snapshot.folder.subfolder(item.own_folder)).digest
    source = [item.source_name, item.spec.source and item.spec.source.path, files]
    return [
        item.spec.replace(source=None).to_json(),
        source,
        item.labels,
        item.depends_on,
        item.sealed,
        item.hook,
    ]


def _readable_files(item: PlannedItem, checkout: Folder) -> Folder:
    """Returns the files that the item's job could read.

    These are the files in its folder, or all files if one of them refers to a folder above. Documents such as
    a README are left out for the built-in deployers, unless the item shows a sign of reading them.
    """
    config = orjson.dumps(item.spec.config)
    folder = checkout.subfolder(item.spec.source.path if item.spec.source else "")
    if any(_PARENT_FOLDER.search(text) for text in (config, *_without_documents(folder).files.values())):
        folder = checkout
    rest = _without_documents(folder)
    texts = (text for path, text in rest.files.items() if not path.startswith("."))
    if item.spec.type not in names.BUILT_IN_TYPES or any(map(_READS_DOCUMENTS.search, (config, *texts))):
        return folder
    return rest


def _without_documents(folder: Folder) -> Folder:
    # Helm renders every file in a chart's templates folder.
    return folder.only(lambda path: "templates/" in path or not _DOCUMENT.search(path))
