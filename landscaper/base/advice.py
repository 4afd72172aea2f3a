"""Words the commands that messages advise, so that each runs as shown, whatever the reader's namespace is.

A command stands in backticks, which the web view sets as code. A word in capitals, such as FILE, is for the
reader to fill in. Name an object by its `argument`, since objects of two kinds can share a name.
"""

import shlex


def command(namespace: str, *words: object) -> str:
    return f"`landscaper {shlex.join(map(str, words))} -n {shlex.quote(namespace)}`"


def kubectl(namespace: str, *words: str) -> str:
    return f"`kubectl {shlex.join(['-n', namespace, *words])}`"


def annotating(namespace: str, kind: str, name: str, annotation: str, on: bool = True) -> str:
    """Returns the command that sets an annotation to true, or removes it."""
    change = (f"{annotation}=true", "--overwrite") if on else (f"{annotation}-",)
    return kubectl(namespace, "annotate", kind.lower(), name, *change)
