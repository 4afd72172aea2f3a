"""Substitutes ${NAME} in the files of other tools, which would fill it in from their environment."""

import re
from collections.abc import Mapping

from landscaper.base.errors import BadInput

_VARIABLE = re.compile(r"(\$?)\$\{(\w+)\}")


def filled_text(text: str, values: Mapping[str, object], strict: bool = True) -> str:
    """Replaces each ${NAME} by its value. $${NAME} stands for the literal text ${NAME}.

    If `strict` is false, escapes and variables without a value are left as they are.
    """

    def value(found: re.Match[str]) -> str:
        escape, name = found.groups()
        if escape:
            return found[0][1:] if strict else found[0]
        if strict and name not in values:
            raise BadInput(f"${{{name}}} has no value; give it with --set {name}=VALUE")
        return str(values.get(name, found[0]))

    return _VARIABLE.sub(value, text)
