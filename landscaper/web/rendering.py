"""Renders a page's template to HTML. Every value is escaped, and no template turns that off."""

import json
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from landscaper.api import names
from landscaper.api.kinds.source import short_commit
from landscaper.base.errors import counted, printable, shortened
from landscaper.describe import addresses, approvals, hierarchy, stages, states
from landscaper.web.visit import Page
from landscaper.web.watched import is_forbidden

_VALUE_SHOWN = 2000


def _value(value: Any) -> str:
    return shortened(json.dumps(value, indent=2, ensure_ascii=False), _VALUE_SHOWN)


def _prose(text: str) -> Markup:
    """Sets what a message has in backticks as code, as the commands that it advises are."""
    pieces = re.split(r"`([^`\n]+)`", printable(text.expandtabs()))
    return Markup().join(
        Markup("<code>%s</code>") % piece if index % 2 else piece for index, piece in enumerate(pieces)
    )


_TEMPLATES = Environment(
    loader=PackageLoader("landscaper.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "commit": short_commit,
    "counted": counted,
    "printable": lambda text: printable(text.expandtabs()),
    "prose": _prose,
    "slug": lambda state: state.lower().replace(" ", "-"),
    "value": _value,
    "without_credentials": lambda url: re.sub(r"(?<=://)[^/]*@", "", url),
}
_TEMPLATES.globals |= {"names": names, "State": states.State} | {
    function.__name__: function
    for function in (
        *(addresses.address, addresses.graph_of, addresses.page_of, hierarchy.id_of, is_forbidden),
        *(approvals.approver_of, approvals.obstacle_to_approval, approvals.pinned_by, approvals.root_of),
        *(hierarchy.path_of, hierarchy.short_name_of),
        *(stages.contents_of, stages.in_stage, stages.newer_revisions, stages.preview_of),
        *(stages.versions_of, stages.whereabouts),
        *(
            states.is_suspended,
            states.health_of,
            states.health_word,
            states.message_of,
            states.result_of,
            states.state_of,
            states.summary_of,
            states.version_of,
        ),
    )
}


def with_account(html: str, user: str) -> str:
    """Puts in who is signed in. That comes last, so that people can share the rest of a rendering."""
    account = _TEMPLATES.get_template("account.html").render(user=user) if user else ""
    return html.replace("<!--account-->", account, 1)


def render(page: Page, **common: Any) -> str:
    return _TEMPLATES.get_template(page.template).render(common | page.values)


def render_macro(template: str, name: str, *arguments: object) -> Markup:
    rendered: Markup = getattr(_TEMPLATES.get_template(template).module, name)(*arguments)
    return rendered
