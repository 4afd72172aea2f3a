"""The addresses of the pages. An address holds all that a page shows, so it can be shared and reloaded."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.source import Source
from landscaper.describe.graph import id_of
from landscaper.describe.hierarchy import Subject, lineage_of
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, View

MODELS: dict[str, type[Subject]] = {
    model.kind.plural: model for model in (*TOP_LEVEL_KINDS, Source, DeployItem)
}
SUBJECT = f"{{plural:{'|'.join(MODELS)}}}/{{namespace}}/{{name}}"
"""The route of an object's page."""

Parameter = str | int | Iterable[str] | None


def address(path: str, **query: Parameter) -> str:
    """Parameters that are empty are left out."""
    encoded = urlencode({name: value for name, value in query.items() if value}, doseq=True, safe="/*")
    return f"{path}?{encoded}" if encoded else path


def page_of(subject: Subject, tab: str = "", **query: Parameter) -> str:
    path = quote(f"/{subject.kind.plural}/{subject.key.namespace}/{subject.name}")
    return address(f"{path}/{tab}" if tab else path, **query)


def graph_of(view: View, subject: Subject) -> str:
    """Returns the graph around the subject, unfolded as far as the subject and with it selected."""
    lineage = [id_of(owner) for owner in lineage_of(view, subject)]
    return address(
        "/graph", namespace=subject.key.namespace, focus=lineage[0], open=lineage, select=lineage[-1]
    )
