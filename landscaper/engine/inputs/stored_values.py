"""Reads the values in DataObjects, Targets, Secrets and ConfigMaps in the form that templates see.

A sensitive export is sealed: its value is stored as JSON in a Secret, and the object only refers to that.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.meta.base import Json, Key, KeyReference
from landscaper.api.meta.causes import ImportProblem
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, OverLimit, suggestion
from landscaper.base.limits import Budget, checked_size, load_json
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import MissingImport
from landscaper.engine.core.requests import Compute, Content
from landscaper.formats import yaml
from landscaper.formats.folders import decoded

MAX_IMPORTED = 16 * 2**20
# The YAML of a larger Secret or ConfigMap is parsed in a worker, because a megabyte can take seconds.
_PARSED_IN_PLACE = 16 * 2**10


class Value(NamedTuple):
    content: Any
    sensitive: bool = False
    text: str | None = None
    """The stored text, if YAML reads it as something other than a string."""


def secret_of(stored: DataObject | Target) -> KeyReference | None:
    return stored.secret_ref if isinstance(stored, DataObject) else stored.spec.secret_ref


def value_of(view: View, stored: DataObject | Target) -> Value:
    reference, sealed = secret_of(stored), stored.metadata.labels.get(names.DATA_SEALED) == "true"
    if isinstance(stored, DataObject):
        return (
            keyed_value(view, Secret, stored.key.namespace, reference, sealed)
            if reference
            else Value(stored.data)
        )
    annotations = {
        key: value for key, value in stored.metadata.annotations.items() if key != names.LAST_APPLIED
    }
    metadata = stored.key._asdict() | {"labels": stored.metadata.labels, "annotations": annotations}
    target = {"apiVersion": names.API_VERSION, "kind": "Target", "metadata": metadata}
    if not reference or not sealed:
        return Value(target | {"spec": stored.spec.to_json()})
    # Templates read `spec.config` whether or not the export was sealed.
    config = keyed_value(view, Secret, stored.key.namespace, reference, True).content
    plain = stored.spec.replace(secret_ref=None).to_json()
    return Value(target | {"spec": plain | {"config": config}}, True)


def keyed_value(
    view: View,
    model: type[Secret] | type[ConfigMap],
    namespace: str,
    reference: KeyReference,
    exact: bool = False,
) -> Value:
    """Returns the value of one key in a Secret or ConfigMap, or a map of all keys if none is named.

    Values are parsed as YAML, or as JSON if `exact` is set.
    """
    content, what = _content(view, model, namespace, reference)
    key = reference.key
    value, text = content.once((keyed_value, key, exact), lambda: _read(view, content, key, what, exact))
    return Value(value, model is Secret, text)


def text_value(
    view: View, model: type[Secret] | type[ConfigMap], namespace: str, reference: KeyReference
) -> Value:
    """Like `keyed_value`, but each value is exactly the stored text."""
    content, what = _content(view, model, namespace, reference)
    try:
        texts = {
            key: content.keys[key].decode() for key in ([reference.key] if reference.key else content.keys)
        }
    except UnicodeDecodeError:
        raise BadInput(f"the {what} holds a value that is not UTF-8 text; store it in base64") from None
    return Value(texts[reference.key] if reference.key else texts, model is Secret)


def _content(
    view: View, model: type[Secret] | type[ConfigMap], namespace: str, reference: KeyReference
) -> tuple[Content, str]:
    """Returns the content of the object that has the key, and its name for messages."""
    content = view.content(model, Key(namespace, reference.name))
    what = f'{model.kind.name} "{reference.name}"'
    if not content:
        raise MissingImport(f"the {what} does not exist")
    if reference.key and reference.key not in content.keys:
        hint = suggestion(reference.key, content.keys)
        raise MissingImport(f'the {what} has no key "{reference.key}"{hint}', ImportProblem.KEY_MISSING)
    return content, what


def _read(view: View, content: Content, key: str, what: str, exact: bool) -> tuple[Any, str | None]:
    """Returns the value and, if YAML reads one key as something other than a string, its stored text."""
    keys = {key: content.keys[key]} if key else content.keys
    if exact:
        values = {name: load_json(text) for name, text in keys.items()}
    elif sum(len(name) + len(text) for name, text in keys.items()) <= _PARSED_IN_PLACE:
        values = _parsed_keys((keys, what))
    else:
        identity = digest([what, {name: hashlib.sha256(text).hexdigest() for name, text in keys.items()}])
        try:
            values = view.request(Compute(identity, _parsed_keys, (keys, what)))
        except OverLimit:
            raise BadInput(f"the YAML in the {what} is too large to be read") from None
    if not key:
        return values, None
    if exact or isinstance(values[key], str):
        return values[key], None
    text = decoded(keys[key], what)
    return values[key], text if "\n" in text.strip() else text.strip()


def _parsed_keys(given: tuple[Mapping[str, bytes], str]) -> Json:
    keys, what = given
    # The aliases of each key have a limit of their own, and there can be thousands of keys.
    room = Budget(MAX_IMPORTED, f"the YAML in the {what} expands to more than {MAX_IMPORTED // 2**20} MiB")
    values = {}
    for key in keys:
        values[key] = _parsed(keys, key, what)
        room.spend(checked_size(values[key]))
    return values


def _parsed(keys: Mapping[str, bytes], key: str, what: str) -> Any:
    text = decoded(keys[key], f'key "{key}" of the {what}')
    one_line = "\n" not in text.strip()
    try:
        value = yaml.load(text)
    except yaml.YamlError as error:
        if isinstance(error, yaml.TooLarge):
            raise BadInput(f'key "{key}" of the {what}: {error}') from None
        if one_line:
            return text.strip()
        raise BadInput(f'key "{key}" of the {what} is not valid YAML at line {error.line}') from None
    # YAML would fold the lines of a certificate, and cut a password at " #" or after a leading "&" or "!".
    unquoted_text = isinstance(value, str) and text.lstrip()[:1] not in "\"'|>"
    if unquoted_text or (one_line and text.lstrip().startswith(("#", "&", "!"))):
        return text.strip() if one_line else text
    return value


def targets_in(imported: Any) -> list[Json]:
    """Returns the one Target of an import, or those in its list or map."""
    if isinstance(imported, list):
        return imported
    return [imported] if imported.get("kind") == "Target" else list(imported.values())


def target_identity(imported: Any) -> Any:
    """Returns the name and spec of a Target, or of each in a list or map. Only these count as a change."""
    if isinstance(imported, list):
        return [target_identity(each) for each in imported]
    if imported.get("kind") == "Target":
        return [imported["metadata"]["name"], imported["spec"]]
    return {key: target_identity(each) for key, each in imported.items()}


def imports_of(data: Json, targets: Json) -> Json:
    return data | {name: target_identity(target) for name, target in targets.items()}
