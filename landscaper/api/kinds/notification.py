"""Notification: tells a chat, a pager or a git host what happens in a namespace."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from landscaper.api.meta.base import LocalReference, Model, Resource, our_kind
from landscaper.api.meta.selectors import Selector
from landscaper.api.meta.status import READY_COLUMNS, ReadyStatus

Event = Literal[
    "Started", "Succeeded", "Failed", "Degraded", "Recovered", "RolledBack", "ApprovalNeeded", "Drifted"
]


class Receiver(Model):
    type: Literal["webhook", "slack", "teams", "alertmanager", "github", "gitlab", "gitea"]
    """The format of the messages. With `github`, `gitlab` and `gitea`, they are commit statuses."""
    secret_ref: LocalReference
    """A Secret with the key `url`. It may have `token`, or `username` and `password`, and certificates."""
    severity: str = Field("warning", min_length=1, max_length=63)
    """The label `severity` of the alerts, with the type `alertmanager`."""
    plain_http: bool = False
    """If true, HTTP without TLS is allowed to a host other than loopback."""


class NotificationSpec(Model):
    when: tuple[Event, ...] = ()
    """The events to send. By default, commit statuses are sent for all but Drifted, and other messages for
    all but Started and Succeeded.
    """
    selector: Selector = Selector()
    """The root Installations, Fleets, Modules and Sources to report on. The default is all of them."""
    to: Receiver
    """Where to send the messages."""


class Subject(Model):
    kind: str
    """The kind of the object that the message is about."""
    name: str
    """The name of that object."""
    page: str = ""
    """The path of the web view's page with the cause or the request, if the controller has `--ui-url`."""


class Message(Model):
    id: str
    """An ID that stays the same if the message is sent again."""
    event: Literal[Event, "Deleted"]
    """What has happened. Only Alertmanager is told of a deletion, which ends an alert."""
    time: datetime
    """When the controller noticed it."""
    subjects: tuple[Subject, ...]
    """The objects to which it has happened, for one and the same cause."""
    more_subjects: int = 0
    """How many further objects were left out for lack of room."""
    reason: str = ""
    """The reason of their Ready condition."""
    text: str = ""
    """The cause in words, with sensitive values masked."""
    commit: str = ""
    """The git commit from which the objects or their files come."""
    address: str = ""
    """Where a preview can be seen. Its commit status links to it."""


class Seen(Model):
    event: Event
    """The last event of the object."""
    digest: str
    """A digest of that event's cause, by which a repetition is recognized."""
    unrecovered: bool = False
    """Whether the object has failed, drifted or been Degraded, and has not recovered since."""
    degraded: bool = False
    """Whether the object has been Degraded, and has not recovered since."""


class NotificationStatus(ReadyStatus):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    pending: tuple[Message, ...] = ()
    """The messages that are still to be sent, oldest first."""
    dropped: int = 0
    """How many messages were given up, because too many were pending or the receiver refused them."""
    seen: dict[str, Seen] = Field(default_factory=dict)
    """What was last reported for each object, under KIND/NAME."""


class Notification(Resource):
    """Sends a message when objects in its namespace fail, degrade, recover, drift or wait for approval."""

    kind = our_kind("Notification", "notifications")
    columns = READY_COLUMNS

    spec: NotificationSpec
    """What to send, and where."""
    status: NotificationStatus = NotificationStatus()
    """Whether messages get through, and those that are pending."""
