"""Generates charts with the sizes and the compressibility of two well-known ones."""

import bz2
import functools
import random

from landscaper.formats.folders import Folder
from tests.builders import blueprint, chart, config_map, typed_item, unplaced

_LETTERS = "etaoinshrdlcumwfgyp"


def _definitions(group, count, fields, distinct):
    """Returns CRDs that describe many fields in the same words, as those that embed a pod's spec do."""
    rng = random.Random(count)
    words = ["".join(rng.choices(_LETTERS, k=rng.randint(3, 9))) for _ in range(1500)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    texts = [" ".join(rng.choices(words, weights, k=20)) for _ in range(distinct)]
    indent = " " * 26
    for number in range(count):
        starts = [rng.randrange(distinct - 20) for _ in range(fields // 20)]
        described = (
            f"{indent}f{index}:\n{indent}  type: string\n{indent}  description: {text}\n"
            for index, text in enumerate(text for start in starts for text in texts[start : start + 10] * 2)
        )
        yield (
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
            f"metadata: {{name: kind{number}s.{group}}}\n"
            f"spec:\n  group: {group}\n  scope: Namespaced\n"
            f"  names: {{kind: Kind{number}, plural: kind{number}s}}\n"
            "  versions:\n  - name: v1\n    served: true\n    storage: true\n    schema:\n"
            f"      openAPIV3Schema:\n        type: object\n        properties:\n{''.join(described)}"
        )


def _binary(content):
    return Folder({"file": content}).to_inline()["file"]


@functools.cache
def large_chart(group):
    """1.4 MiB, and about 160 KiB gzipped. Its CRDs are templates."""
    templates = {f"crd{index}": text for index, text in enumerate(_definitions(group, 6, 1000, 400))}
    return chart(shown=_shown(), **templates)


@functools.cache
def huge_chart():
    """7 MiB, and about 850 KiB gzipped. Its CRDs are in crds/, and once more in an archive."""
    texts = list(_definitions("huge.example.com", 10, 2800, 2000))
    crds = {f"crd{index}.yaml": text for index, text in enumerate(texts)}
    archive = _binary(bz2.compress("".join(texts[:1]).encode()))
    return chart(files={"crds": crds, "files": {"crds.bz2": archive}}, shown=_shown())


def _shown():
    return unplaced(config_map("{{ .Release.Name }}", colour="{{ .Values.colour }}"))


def noise(size):
    """Returns an inline file that cannot be compressed."""
    return _binary(random.Random(size).randbytes(size))


def chart_blueprint(files, **config):
    values = {"colour": "{{ imports.colour }}"}
    release = {"name": "{{ installation.name }}", "namespace": "{{ installation.namespace }}"}
    main = typed_item("helm", source={"path": "chart"}) | {"config": release | {"values": values} | config}
    return blueprint(main, imports=["colour"], files={"chart": files})
