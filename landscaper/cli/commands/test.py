"""`landscaper test` runs the tests of blueprints, without a cluster."""

import time
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from typing import NamedTuple
from xml.etree import ElementTree

import click

from landscaper.api.files.blueprint_test import BlueprintTest
from landscaper.api.meta.parsing import dotted, parse
from landscaper.cli import options
from landscaper.cli.files.objects import text_of
from landscaper.cli.files.offline import worker_calls
from landscaper.cli.output.printing import counted, printable
from landscaper.engine.simulation.blueprint_tests import failures_of
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.sources.blueprint_folders import BLUEPRINT_FILE, packed_folder


class _Result(NamedTuple):
    file: Path
    seconds: float
    failures: list[str]


@click.command()
@click.argument(
    "paths", type=click.Path(exists=True, path_type=Path), metavar="PATH...", nargs=-1, required=True
)
@click.option("--junit", type=options.PATH, metavar="FILE", help="Also write the results here, as JUnit XML.")
def command(paths: tuple[Path, ...], junit: str | None) -> int:
    """Runs the files tests/*.yaml of every blueprint in or below each PATH. A PATH can also be one test."""
    files = list(dict.fromkeys(file for path in paths for file in _test_files(path)))
    if not files:
        raise BadInput(f"there is no blueprint with tests/*.yaml in {', '.join(map(str, paths))}")
    results = []
    with worker_calls() as call:
        for file in files:
            started = time.monotonic()
            try:
                failures = failures_of(_test_in(file), packed_folder(file.absolute().parents[1]), call)
            except BadInput as error:
                failures = [str(error)]
            results.append(_Result(file, time.monotonic() - started, list(map(printable, failures))))
            click.echo(
                "\n".join(
                    [
                        f"{'FAIL' if failures else 'ok  '} {file}",
                        *(indent(each, "     ") for each in results[-1].failures),
                    ]
                )
            )
    failed = sum(bool(each.failures) for each in results)
    click.echo(f"{counted(len(results), 'test')}, {failed} failed")
    if junit:
        _as_junit(results).write(junit, "utf-8", xml_declaration=True)
    return 1 if failed else 0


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
    try:
        documents = list(yaml.documents(text, unique_keys=True))
    except yaml.YamlError as error:
        raise BadInput(f"{name}:{error.line}: {error.problem}") from None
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


def _as_junit(results: list[_Result]) -> ElementTree.ElementTree:
    counts = {"tests": str(len(results)), "failures": str(sum(bool(each.failures) for each in results))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts | {"name": "landscaper", "errors": "0"})
    for file, seconds, failures in results:
        names = {"classname": str(file.parent.parent), "name": file.stem, "file": str(file)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds:.3f}")
        if failures:
            ElementTree.SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
    return ElementTree.ElementTree(root)
