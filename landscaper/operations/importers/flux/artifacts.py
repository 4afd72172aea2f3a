"""Finds the folder of a repository that a folder of an ExternalArtifact is a copy of."""

import posixpath
import re
from typing import NamedTuple

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.formats.folders import inner_path
from landscaper.operations.importers.flux.stack import Found, Id, Place, Stack

_FOLDER = re.compile(r"@(?P<alias>[-\w]+)/(?P<path>(?:[^*?\[{]*/)?)(?P<contents>\*\*)?")


class Original(NamedTuple):
    place: Place
    limit: str
    """The folder of the repository outside which the artifact has other files, or has them in other places.
    """


class _Copy(NamedTuple):
    alias: str
    origin: str
    to: str

    def original(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.origin, posixpath.relpath(f"/{path}", f"/{self.to}")))


def generator_of(stack: Stack, artifact: Id) -> tuple[Found, Json] | None:
    """Returns the ArtifactGenerator, and its entry for the artifact."""
    for found in stack.objects.values():
        for entry in found.spec.get("artifacts") or () if found.id.kind == "ArtifactGenerator" else ():
            if found.reference(entry, "ExternalArtifact") == artifact:
                return found, entry
    return None


def original_of(stack: Stack, source: Id, path: str) -> Original:
    """Any other source than an ExternalArtifact is its own original."""
    path = inner_path(path)
    if source.kind != "ExternalArtifact":
        return Original(Place(source, path), "")
    if not (made := generator_of(stack, source)):
        raise BadInput(f"no ArtifactGenerator in these files makes the {source}")
    generator, entry = made
    copies = [_parsed(each) for each in entry.get("copy") or ()]
    overlapping = [each for each in copies if _is_below(path, each.to) or _is_below(each.to, path)]
    if len(overlapping) != 1 or not _is_below(path, (copy := overlapping[0]).to):
        raise BadInput(f'the folder "{path or "."}" of the {source} is not a copy of one folder')
    aliases = {each.get("alias"): generator.reference(each) for each in generator.spec.get("sources") or ()}
    if copy.alias not in aliases or aliases[copy.alias].kind == "ExternalArtifact":
        raise BadInput(f'the source "{copy.alias}" of the {generator.id} is no repository')
    keeps_layout = all(
        each.alias == copy.alias and copy.original(each.to) == (each.origin or ".") for each in copies
    )
    return Original(
        Place(aliases[copy.alias], inner_path(copy.original(path))), "" if keeps_layout else copy.origin
    )


def _parsed(copy: Json) -> _Copy:
    folder, to = _FOLDER.fullmatch(str(copy.get("from"))), str(copy.get("to"))
    if not folder or copy.get("exclude") or copy.get("strategy", "Overwrite") != "Overwrite":
        raise BadInput(f'copying "{copy.get("from")}" does more than copy a folder')
    origin, to = inner_path(folder["path"]), to.removeprefix("@artifact")
    return _Copy(
        folder["alias"],
        origin,
        inner_path(to if folder["contents"] else f"{to}/{posixpath.basename(origin)}"),
    )


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/".lstrip("/"))
