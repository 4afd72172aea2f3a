"""Finds and runs the tests of blueprints, without a cluster."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from landscaper.api.files.blueprint_test import BlueprintTest
from landscaper.api.meta.parsing import dotted, parse
from landscaper.base.errors import BadInput, printable
from landscaper.engine.simulation.blueprint_tests import failures_of
from landscaper.formats import yaml
from landscaper.formats.manifests import documents_in
from landscaper.operations.files.objects import text_of
from landscaper.operations.files.offline import worker_calls
from landscaper.sources.blueprint_folders import BLUEPRINT_FILE, packed_folder


class Result(NamedTuple):
    file: Path
    seconds: float
    failures: list[str]


def run_tests(paths: Sequence[Path]) -> Iterator[Result]:
    files = list(dict.fromkeys(file for path in paths for file in _test_files(path)))
    if not files:
        raise BadInput(f"there is no blueprint with tests/*.yaml in {', '.join(map(str, paths))}")
    with worker_calls() as call:
        for file in files:
            started = time.monotonic()
            try:
                failures = failures_of(_test_in(file), packed_folder(file.absolute().parents[1]), call)
            except BadInput as error:
                failures = [str(error)]
            yield Result(file, time.monotonic() - started, list(map(printable, failures)))


def _test_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    for file in sorted(path.rglob("*")):
        folder = file.absolute().parent
        is_test = (
            file.suffix in (".yaml", ".yml") and folder.name == "tests" and not file.name.startswith(".")
        )
        yield from [file] if is_test and (folder.parent / BLUEPRINT_FILE).is_file() else []


def _test_in(file: Path) -> BlueprintTest:
    (name, text), unknown = text_of(file), list[str]()
    documents = documents_in(name, text)
    if len(documents) != 1:
        raise BadInput(f"{name} must hold one test, not {len(documents)}")
    test = parse(
        BlueprintTest,
        documents[0].value,
        unknown,
        lambda path: f"{name}:{yaml.line_of(text, path)}: {dotted(path) or 'the test'}",
    )
    # A misspelt `expect` would be a test that checks nothing.
    if unknown:
        raise BadInput("\n".join(unknown))
    return test


def as_junit(results: list[Result]) -> ElementTree.ElementTree:
    counts = {"tests": str(len(results)), "failures": str(sum(bool(result.failures) for result in results))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts | {"name": "landscaper", "errors": "0"})
    for file, seconds, failures in results:
        names = {"classname": str(file.parent.parent), "name": file.stem, "file": str(file)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds:.3f}")
        if failures:
            ElementTree.SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
    return ElementTree.ElementTree(root)
