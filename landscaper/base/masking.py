"""Keeps sensitive values out of messages."""

import base64
import json
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from landscaper.base.escapes import Unescaped
from landscaper.base.values import as_text

MASK = "***"
# It stands for a secret in what a program reads. It is a valid name, and the base64 of a text.
PLACEHOLDER = "dnkzdnkz"
WORD = re.compile(r"[^\W_]+")
# Shorter strings occur in ordinary words, so masking them there would reveal them.
_SHORTEST = 4
# Masking searches the whole text once for each form of each secret. This many characters may be searched.
_MAX_SEARCHED = 200_000_000
# Taking the escapes out of a text costs about as much as searching it this many times.
_UNESCAPING_COST = 50
_UNCHECKED = "(not shown: the text is too long to be searched for so many sensitive values)"


def secret_strings(value: Any) -> list[str]:
    """Returns the strings by which a sensitive JSON value could show up in a message."""
    return sorted({text for text in _leaves(value) if len(text) >= _SHORTEST})


def short_secrets(value: Any) -> list[str]:
    """Returns the strings that `secret_strings` leaves out because they are too short."""
    return sorted({text for text in _leaves(value) if text.strip() and len(text) < _SHORTEST})


def without_short_secrets(text: str, secrets: Iterable[str]) -> str:
    """Masks short secrets where they stand alone. A number is not masked, as texts are full of those."""
    for secret in secrets:
        if secret in text and not secret.isdigit():
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
    return text


def is_maskable(value: Any) -> bool:
    """Whether `secret_strings` covers the whole value. It leaves out short texts, booleans and nulls."""
    if isinstance(value, dict | list):
        return bool(value) and all(map(is_maskable, value.values() if isinstance(value, dict) else value))
    return bool(secret_strings(value))


def masked(message: str, secrets: Iterable[str]) -> str:
    """Returns the message without the secrets. If that is too much work, none of the message is returned."""
    forms, unescaped_forms = _all_forms(tuple(secrets))
    searches = len(forms) + (len(unescaped_forms) + _UNESCAPING_COST if unescaped_forms else 0)
    if searches * len(message) > _MAX_SEARCHED:
        return _UNCHECKED
    if unescaped_forms:
        unescaped = Unescaped(message)
        message = _without(message, [span for form in unescaped_forms for span in unescaped.spans_of(form)])
    for form in forms:
        message = message.replace(form, MASK)
    return message


def _without(message: str, spans: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [message[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, message[position:]])


@lru_cache(16)
def _all_forms(secrets: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Returns the texts to look for in a message, longest first, and those for the unescaped message."""
    forms = {form for secret in secrets for form in _forms(secret) if len(form) >= _SHORTEST}
    escapable = (form for form in forms if not (form.isascii() and form.isalnum()))
    unescaped = {Unescaped(form).text.strip() for form in escapable}
    return sorted(forms, key=len, reverse=True), [form for form in unescaped if len(form) >= _SHORTEST]


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text))


def public_part(value: Any, words: Container[str], secrets: Collection[str]) -> Any:
    """Masks the secrets, and every word not in `words`. That also hides values derived from a secret."""
    short = short_secrets(list(secrets))
    return _each_leaf(value, lambda leaf: _public_leaf(leaf, words, secrets, short))


def with_placeholders(value: Any, words: Container[str], secrets: Collection[str]) -> Any:
    """Is like `public_part`, but for a program to read: a text gets placeholders, and a number becomes 0."""
    short = short_secrets(list(secrets))

    def replaced(leaf: Any) -> Any:
        public = _public_leaf(leaf, words, secrets, short)
        if public == leaf or leaf is None or isinstance(leaf, bool):
            return leaf
        return public.replace(MASK, PLACEHOLDER) if isinstance(leaf, str) else 0

    return _each_leaf(value, replaced)


def _public_leaf(leaf: Any, words: Container[str], secrets: Collection[str], short: list[str]) -> Any:
    if isinstance(leaf, str) and leaf in short:
        return MASK
    text = without_short_secrets(masked(as_text(leaf), secrets), short)
    text = WORD.sub(lambda word: word[0] if word[0] in words else MASK, text)
    # Masks that touch become one, so that they do not show where in a word the secret is.
    return leaf if text == as_text(leaf) else re.sub(rf"(?:{re.escape(MASK)})+", MASK, text)


def _each_leaf(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts the keys too."""
    if isinstance(value, dict):
        return {convert(key): _each_leaf(member, convert) for key, member in value.items()}
    if isinstance(value, list):
        return [_each_leaf(member, convert) for member in value]
    return convert(value)


def _forms(secret: str) -> Iterator[str]:
    yield from _spellings(secret)
    # A value that was read from a Secret object is base64, and a template may decode it.
    with suppress(ValueError):
        decoded = base64.b64decode(secret, validate=True).decode()
        if len(decoded) >= _SHORTEST:
            yield from _spellings(decoded)


def _spellings(secret: str) -> Iterator[str]:
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    in_go_json = re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", in_json)
    yield from (
        secret,
        in_json,
        repr(secret)[1:-1],
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
    )
    for content in {secret.encode(), in_json.encode(), in_go_json.encode()}:
        yield base64.b64encode(content).decode()
        # Inside a longer text, such as user:password, the secret starts anywhere in a group of three bytes.
        for offset in range(3):
            encoded = base64.b64encode(bytes(offset) + content).decode()
            yield encoded[(0, 2, 3)[offset] : (offset + len(content)) * 4 // 3]
    yield from (line.strip() for line in secret.splitlines())


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _leaves(member)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
