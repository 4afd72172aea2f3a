"""What a template needs from outside. It stops with a question, and runs again once that is answered."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from landscaper.api.files.components import Blob, Components
from landscaper.api.meta.base import Json, Key
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import Compute, Mint, ReadBlob
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, located

_MAX_QUESTIONS = 100


class Unanswered(BaseException):
    """No Exception, so that no template engine takes it for a failure."""

    def __init__(self, question: Json) -> None:
        super().__init__(question)
        self.question = question


@dataclass(frozen=True)
class Replies:
    blobs: dict[str, bytes] = field(default_factory=dict)
    credentials: dict[str, Json] = field(default_factory=dict)
    planning: bool = False
    """Values that are known only after apply then fit any schema."""

    def blob(self, blob: Blob) -> bytes:
        if blob.key not in self.blobs:
            raise Unanswered({"blob": blob.key})
        return self.blobs[blob.key]

    def credential(self, **question: Any) -> Json:
        if digest(question) not in self.credentials:
            raise Unanswered(question)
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
class Call:
    function: Callable[[Any, Replies], Any]
    order: Any
    replies: Replies = field(default_factory=Replies)


def _call_in_worker(call: Call) -> Any:
    try:
        return call.function(call.order, call.replies)
    except Unanswered as unanswered:
        return unanswered


def computed(view: View, identity: str, call: Call, reader: Key, components: Components | None) -> Any:
    for _ in range(_MAX_QUESTIONS + 1):
        replies = call.replies
        result = view.ask(
            Compute(digest([identity, list(replies.blobs), replies.credentials]), _call_in_worker, call)
        )
        if not isinstance(result, Unanswered):
            return result
        question = result.question
        if key := question.get("blob"):
            blob = Blob.from_key(key)
            with located(f'resource "{blob.name}"'):
                content = view.ask(ReadBlob("", reader, blob, components.pull_secrets if components else ()))
            replies = replace(replies, blobs=replies.blobs | {key: content})
        else:
            with located(question["function"]):
                minted = view.ask(Mint(digest(question), reader, question))
            replies = replace(replies, credentials=replies.credentials | {digest(question): minted})
        call = replace(call, replies=replies)
    raise BadInput(f"its templates ask for more than {_MAX_QUESTIONS} resources and credentials")
