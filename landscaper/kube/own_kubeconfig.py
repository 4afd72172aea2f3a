"""Reads the process's own kubeconfig files, and merges them as kubectl does.

The client library has a merger too, but it takes the `current-context` of the last file.
"""

import os
from pathlib import Path
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import decoded

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def kubeconfig_files(explicit: str | None) -> list[Path]:
    """Returns the files to read: that of `--kubeconfig`, or those in KUBECONFIG, or the default."""
    if explicit:
        return [Path(explicit).expanduser()]
    if listed := os.environ.get("KUBECONFIG"):
        return [Path(each) for each in listed.split(os.pathsep) if each]
    return [Path.home() / ".kube" / "config"]


def merged_kubeconfig(files: list[Path]) -> Json | None:
    """Returns the merged content, with absolute paths, or None if every file is missing or empty.

    The first file that sets `current-context` wins. So does the first that has a cluster, user or context of
    some name, with its whole entry.
    """
    current = ""
    entries: dict[str, Json] = {section: {} for section in _SECTIONS}
    for file in files:
        with located(f"cannot use the kubeconfig {file}"):
            content = _read(file)
            current = current or content.get("current-context") or ""
            for section in _SECTIONS:
                entries[section] = _entries(content, section, file.absolute().parent) | entries[section]
    if not current and not any(entries.values()):
        return None
    return {"current-context": current} | {
        section: [{"name": name, field: entry} for name, entry in entries[section].items()]
        for section, field in _SECTIONS.items()
    }


def _read(file: Path) -> Json:
    try:
        content = yaml.load(decoded(file.read_bytes(), file.name))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise BadInput(error.strerror) from None
    except yaml.YamlError as error:
        raise BadInput(f"it is not valid YAML at line {error.line}") from None
    if not isinstance(content, dict | None):
        raise BadInput("it must be a map")
    return content or {}


def _entries(content: Json, section: str, folder: Path) -> Json:
    listed, found = content.get(section) or [], dict[str, Any]()
    field = _SECTIONS[section]
    if not isinstance(listed, list):
        raise BadInput(f"{section} must be a list")
    for each in listed:
        if not isinstance(each, dict) or not isinstance(entry := each.get(field) or {}, dict):
            raise BadInput(f"each entry of {section} must be a map with a name and a {field}")
        if (name := str(each.get("name") or "")) in found:
            raise BadInput(f'it has two {section} with the name "{name}"')
        found[name] = _with_absolute_paths(entry, folder)
    return found


def _with_absolute_paths(entry: Json, folder: Path) -> Json:
    def absolute(path: object) -> str:
        return os.path.normpath(folder / str(path))

    entry = entry | {field: absolute(entry[field]) for field in _PATH_FIELDS if entry.get(field)}
    plugin = entry.get("exec")
    # A command without a separator is looked up in PATH.
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": absolute(plugin["command"])}
    return entry
