"""Publishes an Installation's exports as DataObjects and Targets, from the results of its parts.

A sensitive export is sealed: its value goes into a Secret, and the published object refers to that.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.files.blueprint import TargetTemplate
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.deployitem import CONFIG_KEY, SENSITIVE_KEY, DeployItem
from landscaper.api.kinds.installation import Installation, Run
from landscaper.api.meta.base import Json, Key
from landscaper.base.advice import command
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.base.values import whole_as_int
from landscaper.engine.blueprint.template_requests import TemplateCall, run_templates
from landscaper.engine.core.controls import is_current
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import Content, ReadContent
from landscaper.engine.core.slots import Slot, exported_slots, slot_for
from landscaper.engine.core.writes import Change, Create, Delete, Write, new_secret
from landscaper.engine.inputs.part_names import part_key
from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.stored_values import Value, keyed_value, secret_of, value_of
from landscaper.engine.inputs.template_state import store_state, stored_state
from landscaper.engine.inputs.upgrades import installed_of
from landscaper.engine.render.exports import ExportArguments, Exported, render_exports

_SEALED_KEY = "value"


def published(view: View, installation: Installation) -> list[DataObject | Target]:
    return [*view.owned(DataObject, installation), *view.owned(Target, installation)]


def exports_intact(view: View, installation: Installation) -> bool:
    """Whether all that the last run published still exists unchanged, including the Secrets it refers to."""
    recorded = installation.status.run.exports if installation.status.run else {}
    found, scope = {}, names.label_value(names.scope_of(installation.parent))
    for stored in published(view, installation) if recorded else ():
        if stored.metadata.labels.get(names.DATA_CONTEXT, scope) != scope:
            continue  # The parent has been renamed, so the siblings look for it under another name.
        sealed = names.DATA_SEALED in stored.metadata.labels and secret_of(stored)
        if not sealed or view.get(Secret, Key(stored.key.namespace, sealed.name)):
            found[str(Slot(type(stored), stored.key))] = _digest(_fields(stored))
    return recorded.items() <= found.items()


def publish(
    view: View, installation: Installation, snapshot: Snapshot, parts: str
) -> tuple[list[Write], dict[str, str]]:
    """Renders the exports. Returns the writes that publish them, and the digest of each exported object.

    `parts` is the digest from `settled.parts_digest`.
    """
    exports = snapshot.wiring.exports
    wanted: list[tuple[Any, str, str]] = [(DataObject, each.data_ref, each.name) for each in exports.data]
    wanted += [(Target, each.target, each.name) for each in exports.targets if each.target]
    if not wanted:
        return [], {}
    result = _exported(view, installation, snapshot, parts)
    writes = store_state(view, installation, result.state)
    digests = {}
    for model, key, name in wanted:
        slot = slot_for(installation, model, key)
        fields, secret = _stored_form(view, installation, slot, result.values[name])
        if secret and not view.get(Secret, secret.key):
            writes.append(secret)
        writes += _object_writes(view, installation, slot, key, fields, result.values[name], bool(secret))
        digests[str(slot)] = _digest(fields)
    return writes, digests


def delete_stale_exports(view: View, installation: Installation, run: Run) -> Iterator[Write]:
    """Deletes the objects that the run no longer exports. A Target stays while items need it to uninstall."""
    for stored in published(view, installation):
        withdrawn = str(Slot(type(stored), stored.key)) not in run.exports and not stored.deleting
        if withdrawn and not (isinstance(stored, Target) and view.has(DeployItem, "target", *stored.key)):
            yield Delete(stored)


def _exported(view: View, installation: Installation, snapshot: Snapshot, parts: str) -> Exported:
    items, sensitive, known = {}, {}, installed_of(view, installation).items
    for planned in snapshot.items:
        key = part_key(installation, known, planned.name)
        if item := view.get(DeployItem, key):
            what = "its outputs" if installation.is_part else f'the exports of item "{planned.name}"'
            items[planned.name], sensitive[planned.name] = _item_exports(view, item, what)
    scope: dict[Any, dict[str, Value]] = {DataObject: {}, Target: {}}
    for child in view.owned(Installation, installation):
        for slot, export_key in exported_slots(child).items() if is_current(child, installation) else ():
            if stored := view.get(slot.model, slot.key):
                scope[slot.model][export_key] = value_of(view, stored)
    state = stored_state(view, installation)
    arguments = ExportArguments(
        installation.key, snapshot, state, items, scope[DataObject], scope[Target], sensitive
    )
    run = installation.status.run
    identity = digest([installation.metadata.uid, run and run.snapshot, parts])
    exported: Exported = run_templates(
        view, identity, TemplateCall(render_exports, arguments), installation.key, snapshot.components
    )
    return exported


def _item_exports(view: View, item: DeployItem, what: str) -> tuple[Any, list[str]]:
    """Returns the item's exports, and the names of the sensitive ones. Messages call them `what`."""
    if not (reference := item.status.export_ref):
        return {}, []
    key = Key(item.key.namespace, reference.name)
    # The deployer wrote this Secret, so the cache may not show it yet. The job ID serves as its version.
    content: Content | None = view.request(
        ReadContent(Secret.kind, key, item.metadata.uid + item.status.job_id)
    )
    if not content:
        problem = f'the Secret "{key.name}" with {what} is gone'
        raise BadInput(f"{problem}; run {command(key.namespace, 'reconcile', item.name)} to make it again")
    return content.parsed(_parsed_exports, what)


def _parsed_exports(keys: Mapping[str, bytes], what: str) -> tuple[Any, list[str]]:
    try:
        exports = orjson.loads(keys[CONFIG_KEY])
    except (KeyError, ValueError):
        raise BadInput(f'{what} are not JSON under the key "{CONFIG_KEY}"') from None
    with suppress(TypeError, ValueError):
        sensitive = orjson.loads(keys.get(SENSITIVE_KEY, b"[]"))
        if isinstance(sensitive, list) and (not sensitive or set(sensitive) <= set(dict(exports))):
            return exports, sensitive
    raise BadInput(f'the key "{SENSITIVE_KEY}" in {what} is no JSON list of their names')


def _stored_form(
    view: View, installation: Installation, slot: Slot, value: Value
) -> tuple[Json, Create | None]:
    """Returns the fields of the exported object, and the Secret to create if the value is sensitive."""
    target: TargetTemplate | None = value.content if slot.model is Target else None
    content = (target.configuration if target.config is None else target.config) if target else value.content
    reference = target.secret_ref.to_json() if target and target.secret_ref else None
    secret = None
    if value.sensitive and not reference:
        name = _secret_name(view, installation, slot, content)
        secret = new_secret(installation, name, {_SEALED_KEY: orjson.dumps(content)})
        reference = {"name": name, "key": _SEALED_KEY}
    if not target:
        return {"data": None if reference else content, "secretRef": reference}, secret
    spec_fields = {"secretRef": reference} if reference else {} if content is None else {"config": content}
    identity = {"identity": target.identity.to_json()} if target.identity else {}
    return {"spec": {"type": target.type} | spec_fields | identity}, secret


def _secret_name(view: View, installation: Installation, slot: Slot, content: Any) -> str:
    """Returns a name that changes only with the content, and from which the content cannot be guessed."""
    namespace, run = installation.key.namespace, installation.status.run
    stored: Any = view.get(slot.model, slot.key)
    if stored and names.DATA_SEALED in stored.metadata.labels and (reference := secret_of(stored)):
        secret = view.get(Secret, Key(namespace, reference.name))
        is_own = secret and secret.metadata.labels.get(names.INSTALLATION) == installation.name
        if is_own and digest(keyed_value(view, Secret, namespace, reference, True).content) == digest(
            content
        ):
            return reference.name
    # Only those who may read a Secret know its UID.
    snapshot = view.get(Secret, Key(namespace, run.snapshot)) if run else None
    salted = digest([snapshot and snapshot.metadata.uid, str(slot), content], 10)
    return names.part_name(installation.name, f"export-{salted}")


def _object_writes(
    view: View, installation: Installation, slot: Slot, key: str, fields: Json, value: Value, sealed: bool
) -> list[Write]:
    template: TargetTemplate | None = value.content if slot.model is Target else None
    labels = (template.labels if template else {}) | {
        names.INSTALLATION: installation.name,
        names.DATA_CONTEXT: names.label_value(names.scope_of(installation.parent)),
        names.DATA_KEY: names.label_value(key),
        names.DATA_SOURCE: names.label_value(names.scope_of(installation.name)),
        names.DATA_SOURCE_TYPE: "export",
        **({names.DATA_SEALED: "true"} if sealed else {}),
    }
    annotations = template.annotations if template else {}
    stored: Any = view.get(slot.model, slot.key)
    if not stored:
        given = {name: field for name, field in fields.items() if field is not None}
        return [Create(slot.model, slot.key, given, {"labels": labels, "annotations": annotations})]
    metadata = stored.metadata
    labelled = (
        labels.items() <= metadata.labels.items() and annotations.items() <= metadata.annotations.items()
    )
    if labelled and _digest(_fields(stored)) == _digest(fields):
        return []
    return [Change(stored, fields, {names.DATA_SEALED: None, **labels}, annotations)]


def _fields(stored: DataObject | Target) -> Json:
    if isinstance(stored, Target):
        return {"spec": stored.spec.to_json()}
    return {"data": stored.data, "secretRef": stored.secret_ref and stored.secret_ref.to_json()}


def _digest(fields: Json) -> str:
    return digest(whole_as_int(fields), 16)
