"""What a template needs from outside. It stops with a question, and runs again once that is answered."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from landscaper.api.files.components import Blob, Components
from landscaper.api.meta.base import Json, Key
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import Compute, CreateKubeconfig, ReadBlob
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, located

_MAX_REQUESTS = 100


class TemplateRequest(BaseException):
    """No Exception, so that no template engine takes it for a failure."""

    def __init__(self, question: Json) -> None:
        super().__init__(question)
        self.question = question


@dataclass(frozen=True)
class TemplateResponses:
    blobs: dict[str, bytes] = field(default_factory=dict)
    credentials: dict[str, Json] = field(default_factory=dict)
    planning: bool = False
    """Values that are known only after apply then fit any schema."""

    def blob(self, blob: Blob) -> bytes:
        if blob.key not in self.blobs:
            raise TemplateRequest({"blob": blob.key})
        return self.blobs[blob.key]

    def credential(self, **question: Any) -> Json:
        if digest(question) not in self.credentials:
            raise TemplateRequest(question)
        return self.credentials[digest(question)]

    @property
    def secrets(self) -> list[str]:
        return [
            each[name]
            for each in self.credentials.values()
            for name in ("kubeconfig", "token")
            if each.get(name)
        ]


@dataclass(frozen=True)
class TemplateCall:
    function: Callable[[Any, TemplateResponses], Any]
    order: Any
    responses: TemplateResponses = field(default_factory=TemplateResponses)


def _call_in_worker(call: TemplateCall) -> Any:
    try:
        return call.function(call.order, call.responses)
    except TemplateRequest as unanswered:
        return unanswered


def run_templates(
    view: View, identity: str, call: TemplateCall, reader: Key, components: Components | None
) -> Any:
    for _ in range(_MAX_REQUESTS + 1):
        responses = call.responses
        result = view.request(
            Compute(digest([identity, list(responses.blobs), responses.credentials]), _call_in_worker, call)
        )
        if not isinstance(result, TemplateRequest):
            return result
        question = result.question
        if key := question.get("blob"):
            blob = Blob.from_key(key)
            with located(f'resource "{blob.name}"'):
                content = view.request(
                    ReadBlob("", reader, blob, components.pull_secrets if components else ())
                )
            responses = replace(responses, blobs=responses.blobs | {key: content})
        else:
            with located(question["function"]):
                minted = view.request(CreateKubeconfig(digest(question), reader, question))
            responses = replace(responses, credentials=responses.credentials | {digest(question): minted})
        call = replace(call, responses=responses)
    raise BadInput(f"its templates ask for more than {_MAX_REQUESTS} resources and credentials")
