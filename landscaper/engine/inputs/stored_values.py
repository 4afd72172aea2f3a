"""Reads the values in DataObjects, Targets, Secrets and ConfigMaps in the form that templates see.

A sensitive export is sealed: its value is stored as JSON in a Secret, and the object only refers to that.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.meta.base import Json, Key, KeyReference
from landscaper.api.meta.causes import Reason
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, suggestion
from landscaper.formats.folders import decoded


class Value(NamedTuple):
    content: Any
    sensitive: bool = False
    text: str | None = None
    """The stored text, if YAML reads it as something other than a string."""


def value_of(view: View, stored: DataObject | Target) -> Value:
    reference = stored.secret_ref if isinstance(stored, DataObject) else stored.spec.secret_ref
    sealed = stored.metadata.labels.get(names.DATA_SEALED) == "true"
    if isinstance(stored, DataObject):
        return (
            keyed_value(view, Secret, stored.key.namespace, reference, sealed)
            if reference
            else Value(stored.data)
        )
    target = _target_json(stored)
    if reference and sealed:
        # Templates read `spec.config` whether or not the export was sealed.
        config = keyed_value(view, Secret, stored.key.namespace, reference, True).content
        return Value(target | {"spec": {"type": stored.spec.type, "config": config}}, True)
    return Value(target)


def _target_json(target: Target) -> Json:
    annotations = {
        key: value for key, value in target.metadata.annotations.items() if key != names.LAST_APPLIED
    }
    metadata = target.key._asdict() | {"labels": target.metadata.labels, "annotations": annotations}
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Target",
        "metadata": metadata,
        "spec": target.spec.to_json(),
    }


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
    content = view.content(model, Key(namespace, reference.name))
    what = f'{model.kind.name} "{reference.name}"'
    if not content:
        raise Waiting(Reason.MISSING_IMPORT, f"the {what} does not exist")
    if reference.key and reference.key not in content.keys:
        hint = suggestion(reference.key, content.keys)
        raise Waiting(Reason.MISSING_IMPORT, f'the {what} has no key "{reference.key}"{hint}')
    value = content.parsed(_parsed, reference.key, what, exact)
    if exact or not reference.key or isinstance(value, str):
        return Value(value, model is Secret)
    text = decoded(content.keys[reference.key], what)
    return Value(value, model is Secret, text if "\n" in text.strip() else text.strip())


def _parsed(keys: Mapping[str, bytes], key: str, what: str, exact: bool) -> Any:
    if not key:
        return {each: _parsed(keys, each, what, exact) for each in keys}
    if exact:
        return orjson.loads(keys[key])
    text = decoded(keys[key], f'key "{key}" of the {what}')
    one_line = "\n" not in text.strip()
    try:
        value = yaml.load(text)
    except yaml.YamlError as error:
        if one_line:
            return text.strip()
        raise BadInput(f'key "{key}" of the {what} is not valid YAML at line {error.line}') from None
    # YAML would fold the lines of a certificate, and cut a password at " #" or after a leading "&" or "!".
    unquoted_text = isinstance(value, str) and text.lstrip()[:1] not in "\"'|>"
    if unquoted_text or (one_line and text.lstrip().startswith(("#", "&", "!"))):
        return text.strip() if one_line else text
    return value
