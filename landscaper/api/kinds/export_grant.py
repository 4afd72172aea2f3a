"""ExportGrant: lets Installations in other namespaces import values from its own."""

from functools import cached_property

from pydantic import Field

from landscaper.api import names
from landscaper.api.meta.base import Model, Name, Resource, our_kind
from landscaper.api.meta.selectors import Selector


class Grantees(Model):
    namespace_selector: Selector
    """The namespaces that may import. An empty selector matches all."""


class ExportGrantSpec(Model):
    keys: tuple[Name, ...] = Field(max_length=1000)
    """The keys of the root Installations' data exports, or the names of DataObjects, that may be imported."""
    to: Grantees
    """Who may import them."""

    @cached_property
    def object_names(self) -> frozenset[str]:
        return frozenset(names.data_object_name("", key) for key in self.keys)


class ExportGrant(Resource):
    """Lets root Installations in other namespaces import values from this namespace."""

    kind = our_kind("ExportGrant", "exportgrants")

    spec: ExportGrantSpec
    """What is granted, and to whom."""
