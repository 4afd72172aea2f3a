"""Turns a program's output into whole lines, since a secret that is cut in two cannot be masked."""

from collections.abc import Callable

_LONGEST_LINE = 2**15


class Lines:
    """Takes bytes in chunks of any size, and passes on text that ends with a line break."""

    def __init__(self, sink: Callable[[str], None]) -> None:
        self._sink = sink
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        *whole, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[: _LONGEST_LINE + 1]
        if whole:
            self._sink("".join(f"{_text_of(line)}\n" for line in whole))

    def close(self) -> None:
        if self._unfinished:
            self.feed(b"\n")


def _text_of(line: bytes) -> str:
    if len(line) > _LONGEST_LINE:
        return f"[a line of more than {_LONGEST_LINE // 2**10} KiB is left out]"
    return line.decode(errors="replace").removesuffix("\r")
