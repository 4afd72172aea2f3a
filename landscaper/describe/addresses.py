"""The addresses of the pages. An address holds all that a page shows, so it can be shared and reloaded."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, urlencode

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Cause, Reason
from landscaper.base.errors import Unreadable
from landscaper.describe.hierarchy import Subject, awaiting_approval, id_of, lineage_of, shown_as
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TopLevel, View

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


def page_of_cause(view: View, subject: TopLevel | Source, cause: Cause | None) -> str:
    """Returns the page of the request for approval, or of the object in which the cause lies.

    That object is in the subject's namespace. If there is none, the subject's own page takes its place.
    """
    with suppress(Unreadable):
        if cause and cause.reason == Reason.WAITING_FOR_APPROVAL:
            asking = awaiting_approval(view, subject)
            for own in sorted(asking, key=lambda own: own.name != cause.path.partition("/")[0]):
                if asked := own.status.pending_approval:
                    return page_of(own, "approve", id=asked.id)
        if cause and (place := cause.object):
            model = next((model for model in MODELS.values() if model.kind.name == place.kind), None)
            if origin := model and view.get(model, Key(subject.key.namespace, place.name)):
                return page_of(shown_as(view, origin))
    return page_of(subject)


def graph_of(view: View, subject: Subject) -> str:
    """Returns the graph around the subject, unfolded as far as the subject and with it selected."""
    lineage = [id_of(owner) for owner in lineage_of(view, subject)]
    return address(
        "/graph", namespace=subject.key.namespace, focus=lineage[0], open=lineage, select=lineage[-1]
    )
