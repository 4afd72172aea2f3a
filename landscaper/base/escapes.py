"""Takes the escapes out of a text, so that a value is found however often it was escaped.

The result is only good for comparing. It lacks all backslashes, and a run of quotes or of white space is one
character, since each layer of JSON, YAML or shell quoting adds to those.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

_MAX_LAYERS = 12
_ESCAPE = re.compile(
    r"""(?=[\\%&'"$\s])(?:
    (?P<utf16>(?:\\++u[0-9a-fA-F]{4})++)
    | \\++U(?P<point>000[0-9a-fA-F]{5})
    | (?P<bytes>(?:(?:\\++x|%(?:25)*)[0-9a-fA-F]{2})++)
    | (?P<backslashes>\\++)
    | &(?:amp;)*(?P<entity>\#[0-9]{1,7}|\#[xX][0-9a-fA-F]{1,6}|amp|lt|gt|quot|apos);
    | (?P<quotes>['"]{2,}|')
    | (?P<doubled>\$\$+|(?<!%)%%++(?=\{))
    | (?P<space>\s{2,}|[^\S ])
    )""",
    re.VERBOSE,
)


@dataclass
class _Layer:
    """The escapes that one pass has replaced."""

    starts: list[int] = field(default_factory=list)
    """Where each replacement begins in the new text."""
    places: list[tuple[int, int, int]] = field(default_factory=list)
    """Where it ends there, and where the escape begins and ends in the old text."""

    def origin(self, position: int) -> tuple[int, int]:
        """Returns the part of the old text that a character of the new text comes from."""
        index = bisect_right(self.starts, position) - 1
        end, old_start, old_end = self.places[index] if index >= 0 else (0, 0, 0)
        if position < end:
            return old_start, old_end
        return old_end + position - end, old_end + position - end + 1


class Unescaped:
    def __init__(self, original: str) -> None:
        self._passes = [original]
        for _ in range(_MAX_LAYERS):
            plainer = _ESCAPE.sub(_meaning, self._passes[-1])
            if plainer == self._passes[-1]:
                break
            self._passes.append(plainer)
        self.text = self._passes[-1]
        self._layers: list[_Layer] | None = None

    def spans_of(self, wanted: str) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each part of the original that has turned into `wanted`."""
        found = self.text.find(wanted)
        while found >= 0:
            if self._layers is None:
                self._layers = [_layer_of(text) for text in reversed(self._passes[:-1])]
            start, end = found, found + len(wanted)
            for layer in self._layers:
                start, end = layer.origin(start)[0], layer.origin(end - 1)[1]
            yield start, end
            found = self.text.find(wanted, found + len(wanted))


def _layer_of(text: str) -> _Layer:
    layer, shift = _Layer(), 0
    for escape in _ESCAPE.finditer(text):
        start, length = escape.start() + shift, len(_meaning(escape))
        layer.starts.append(start)
        layer.places.append((start + length, *escape.span()))
        shift += length - len(escape[0])
    return layer


def _meaning(escape: re.Match[str]) -> str:
    match escape.lastgroup:
        case "utf16":
            return bytes.fromhex(re.sub(r"\\+u", "", escape[0])).decode("utf-16-be", "replace")
        case "point":
            return chr(int(escape["point"], 16))
        case "bytes":
            content = unquote_to_bytes(re.sub(r"\\+x|%(?:25)*(?=[0-9a-fA-F]{2})", "%", escape[0]))
            try:
                return content.decode()
            except UnicodeDecodeError:
                return content.decode("latin-1")
        case "entity":
            # Its table of names takes half a MiB, in a module that every process loads.
            import html

            return html.unescape(f"&{escape['entity']};")
        case "quotes":
            return '"'
        case "doubled":
            return escape[0][0]
        case "space":
            return " "
    return ""
