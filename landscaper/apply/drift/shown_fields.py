"""Puts the fields in which an object has drifted into a form for a status, which viewers can read."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.managed_resources import FieldDifference
from landscaper.api.meta.base import Json, Kind
from landscaper.base.errors import shortened
from landscaper.base.masking import MASK, masked
from landscaper.formats.diff import Difference

MOST_FIELDS = 10
_LONGEST = 200
# The messages about health give this number away in any case.
_ALWAYS_PUBLIC = ".spec.replicas"


def shown_fields(
    kind: Kind, differences: Sequence[Difference], secrets: Collection[str], is_public: bool
) -> list[Json]:
    """`is_public` says that no secret has gone into the item. A template can turn one into anything."""

    def text(value: Any, may_show: bool) -> str | None:
        if value is None:
            return None
        shown = json.dumps(value, ensure_ascii=False)
        return shortened(shown, _LONGEST) if may_show and masked(shown, secrets) == shown else MASK

    fields = []
    for path, found, wanted in differences:
        # kubectl's annotation is a second copy of the whole object.
        is_plain = is_public and kind != Secret.kind and names.LAST_APPLIED not in path
        shown = text(wanted, is_plain or (kind.group == "apps" and path == _ALWAYS_PUBLIC))
        # In place of a secret there may be its predecessor, and people paste passwords into variables.
        shows_found = shown != MASK and (is_plain or path == _ALWAYS_PUBLIC) and ".env[" not in path
        field = FieldDifference(
            path=shortened(masked(path, secrets), _LONGEST), wanted=shown, found=text(found, shows_found)
        )
        fields.append(field.to_json())
    return fields
