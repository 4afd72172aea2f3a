"""Gives templates the component resources and the credentials that they ask for.

A template cannot do I/O. When it calls a function that needs some, it stops with a `TemplateRequest`.
`run_templates` then gets the response and runs the template again from the start.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from landscaper.api.files.components import Blob, Components
from landscaper.api.meta.base import Json, Key
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import Compute, CreateKubeconfig, ReadBlob

_MAX_REQUESTS = 100


class TemplateRequest(BaseException):
    """Stops a template that needs a response. It is not an Exception, so no template engine catches it."""

    def __init__(self, parameters: Json) -> None:
        super().__init__(parameters)
        self.parameters = parameters


@dataclass(frozen=True)
class TemplateResponses:
    """The responses so far. Asking for one that is missing raises a TemplateRequest."""

    blobs: dict[str, bytes] = field(default_factory=dict)
    credentials: dict[str, Json] = field(default_factory=dict)
    planning: bool = False
    """True during a plan, where a value that is known only after apply fits any schema."""

    def blob(self, blob: Blob) -> bytes:
        if blob.key not in self.blobs:
            raise TemplateRequest({"blob": blob.key})
        return self.blobs[blob.key]

    def credential(self, **parameters: Any) -> Json:
        if digest(parameters) not in self.credentials:
            raise TemplateRequest(parameters)
        return self.credentials[digest(parameters)]

    @property
    def secrets(self) -> list[str]:
        """The kubeconfigs and tokens that must be masked in messages."""
        return [
            each[name]
            for each in self.credentials.values()
            for name in ("kubeconfig", "token")
            if each.get(name)
        ]


@dataclass(frozen=True)
class TemplateCall:
    """A function that runs templates, with what the worker process passes to it."""

    function: Callable[[Any, TemplateResponses], Any]
    arguments: Any
    responses: TemplateResponses = field(default_factory=TemplateResponses)


def _call_in_worker(call: TemplateCall) -> Any:
    try:
        return call.function(call.arguments, call.responses)
    except TemplateRequest as request:
        return request


def run_templates(
    view: View, identity: str, call: TemplateCall, reader: Key, components: Components | None
) -> Any:
    """Repeats the call until all its requests have responses, and returns its result.

    `identity` is the key under which the result is cached, so it must change when the result could.
    """
    for _ in range(_MAX_REQUESTS + 1):
        responses = call.responses
        result = view.request(
            Compute(digest([identity, list(responses.blobs), responses.credentials]), _call_in_worker, call)
        )
        if not isinstance(result, TemplateRequest):
            return result
        parameters = result.parameters
        if key := parameters.get("blob"):
            blob = Blob.from_key(key)
            with located(f'resource "{blob.name}"'):
                content = view.request(
                    ReadBlob("", reader, blob, components.pull_secrets if components else ())
                )
            responses = replace(responses, blobs=responses.blobs | {key: content})
        else:
            with located(parameters["function"]):
                credential = view.request(CreateKubeconfig(digest(parameters), reader, parameters))
            responses = replace(
                responses, credentials=responses.credentials | {digest(parameters): credential}
            )
        call = replace(call, responses=responses)
    raise BadInput(f"its templates ask for more than {_MAX_REQUESTS} resources and credentials")
