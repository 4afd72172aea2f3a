"""Keeps sensitive values out of messages."""

import base64
import json
import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

from landscaper.formats.yaml import as_text

MASK = "***"
WORD = re.compile(r"[^\W_]+")
# Shorter strings occur in ordinary words, so masking them there would reveal them.
_SHORTEST = 4
_LONGEST_WRAPPED = 1000


def secret_strings(value: Any) -> list[str]:
    """Returns the strings by which a sensitive JSON value could show up in a message."""
    return sorted({text for text in _leaves(value) if len(text) >= _SHORTEST})


def is_maskable(value: Any) -> bool:
    """Whether `secret_strings` covers the whole value. It leaves out short texts, booleans and nulls."""
    if isinstance(value, dict | list):
        return bool(value) and all(map(is_maskable, value.values() if isinstance(value, dict) else value))
    return bool(secret_strings(value))


def masked(message: str, secrets: Iterable[str]) -> str:
    forms = {form for secret in secrets for form in _forms(secret) if len(form) >= _SHORTEST}
    for form in sorted(forms, key=len, reverse=True):
        words = form.split()
        if len(words) > 1 and words[0] in message and len(form) < _LONGEST_WRAPPED:
            # Tools wrap their messages at any space.
            message = re.sub(r"\s+".join(map(re.escape, words)), MASK, message)
        message = message.replace(form, MASK)
    return message


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text))


def public_part(value: Any, words: Container[str], secrets: Iterable[str]) -> Any:
    """Masks the secrets, and every word not in `words`. That also hides values derived from a secret."""
    if isinstance(value, dict):
        return {
            public_part(key, words, secrets): public_part(each, words, secrets) for key, each in value.items()
        }
    if isinstance(value, list):
        return [public_part(each, words, secrets) for each in value]
    text = WORD.sub(lambda word: word[0] if word[0] in words else MASK, masked(as_text(value), secrets))
    return value if text == as_text(value) else text


def _forms(secret: str) -> Iterator[str]:
    yield secret
    yield json.dumps(secret, ensure_ascii=False)[1:-1]
    yield repr(secret)[1:-1]
    yield base64.b64encode(secret.encode()).decode()
    yield from (line.strip() for line in secret.splitlines())


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _leaves(member)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
