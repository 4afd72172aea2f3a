"""Decides which words the preview of a sealed item may show.

Templates and charts can turn a secret into something else, so masking the secret itself is not enough. A word
is shown if it is public, which means that a blueprint or an import that is not sensitive has it. Any other
word, such as one from a chart or a default of the API server, is shown unless it

- shares a stretch with a secret, or with a word that only the item's configuration has,
- is part of the base64, base32 or hex of such a stretch, or
- looks like a digest or like encoded data.
"""

import base64
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from landscaper.formats.masking import MASK, WORD, masked, short_secrets, without_short_secrets
from landscaper.formats.yaml import as_text

_STRETCH = 4
# Beyond this, nearly every word shares a stretch with some secret, so only public words are shown.
_MAX_PRIVATE = 100_000
_LONGEST_TEXT = 20_000
_RUN = re.compile(r"(?:[^\W_]|[+/])+")
_MASKS = re.compile(f"(?:{re.escape(MASK)})+")
_ORDINARY = re.compile(
    r".{1,7}|v\d+[a-z]+\d+|\d{1,15}[A-Za-z]{0,2}|(?=.{,40}$)(?:[A-Z][a-z]++|[a-z]{2,}+|[A-Z]{2,}(?![a-z]))++\d{,4}"
)


class SealedValues:
    def __init__(self, public: Collection[str], secrets: Iterable[str], configs: Iterable[Any]) -> None:
        """`secrets` may include those that are too short for `masked`."""
        self._public = public
        self._secrets = tuple(secrets)
        self._short = short_secrets(self._secrets)
        computed = {word for text in _texts(list(configs)) for word in WORD.findall(text)}
        private = {_letters(each) for each in (*self._secrets, *computed.difference(public))} - {""}
        self._private = private if sum(map(len, private)) <= _MAX_PRIVATE else None
        self._stretches = {
            text[start : start + _STRETCH]
            for each in self._private or ()
            for text in (each, each[::-1] * (len(each) > _STRETCH))
            for start in range(max(len(text) - _STRETCH, 0) + 1)
        } - {""}
        self._lengths = set(map(len, self._stretches))

    def shown(self, value: Any) -> Any:
        """Returns a JSON value with all masked that may not be shown."""
        if isinstance(value, dict):
            return {self.shown(key): self.shown(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.shown, value))
        if isinstance(value, str):
            return MASK if value in self._secrets else self._text(value)
        text = as_text(value)
        return MASK if masked(text, self._secrets) != text or self._is_private_number(text) else value

    def _is_private_number(self, text: str) -> bool:
        if all(word in self._public for word in WORD.findall(text)):
            return False
        digits = _letters(text)
        # Most passwords have a digit or two, which say nothing about a count of replicas.
        return self._private is None or any(
            digits == each or (len(digits) > 2 and digits in each) for each in self._private
        )

    def _text(self, text: str) -> str:
        text = without_short_secrets(masked(text, self._secrets), self._short)
        if len(text) > _LONGEST_TEXT or self._private is None:
            return WORD.sub(lambda word: word[0] if word[0] in self._public else MASK, text)
        # Stretches are looked for across separators, which `replace` or `kebabcase` may have changed.
        near, position = self._near_private(_letters(text)), 0

        def screened_run(run: re.Match[str]) -> str:
            words = [each for each in WORD.findall(run[0]) if each not in self._public]
            encoded = bool(words) and (
                # What touches a mask may be the rest of the base64 of a longer text.
                text.endswith(MASK, 0, run.start())
                or text.startswith(MASK, run.end())
                or not all(map(_ORDINARY.fullmatch, words))
                or any(self._near_private(_letters(each)) for each in _decodings(run[0]))
            )

            def screened_word(word: re.Match[str]) -> str:
                nonlocal position
                start, position = position, position + len(_letters(word[0]))
                hidden = encoded or not near.isdisjoint(range(start, position))
                return MASK if hidden and word[0] not in self._public else word[0]

            return WORD.sub(screened_word, run[0])

        return _MASKS.sub(MASK, _RUN.sub(screened_run, text))

    def _near_private(self, letters: str) -> set[int]:
        """Returns the positions that lie in a stretch of a private text."""
        return {
            position
            for length in self._lengths
            for start in range(len(letters) - length + 1)
            if letters[start : start + length] in self._stretches
            for position in range(start, start + length)
        }


def _letters(text: str) -> str:
    return "".join(WORD.findall(text)).casefold()


def _decodings(run: str) -> Iterator[str]:
    """Yields each text that the run may be the encoding of."""
    with suppress(ValueError):
        yield base64.b64decode(run + "==").decode()
    with suppress(ValueError):
        yield base64.b32decode(run + "=" * (-len(run) % 8)).decode()
    with suppress(ValueError):
        yield bytes.fromhex(run).decode()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(member)
    elif isinstance(value, str):
        yield value
