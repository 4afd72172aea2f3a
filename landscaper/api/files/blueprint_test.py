"""The format of a blueprint's tests, which are the files tests/*.yaml in its folder."""

from typing import Any, Self

from pydantic import Field, model_validator

from landscaper.api.meta.base import Json, Model


class Expectation(Model):
    item: str = ""
    """The name of an item, or a path such as database/main for one of a sub-Installation."""
    export: str = ""
    """The name of an export, in place of `item`."""
    json_path: str = ""
    """The part of the item's spec or of the export to look at. The default is all of it."""
    equals: Any = None
    """The value that it must have."""
    absent: bool = False
    """If true, it must not exist. This takes the place of `equals`."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.item) == bool(self.export) or self.absent == (self.equals is not None):
            raise ValueError("give one of item and export, and one of equals and absent")
        return self


class BlueprintTest(Model):
    values: Json = Field(default_factory=dict)
    """The values of the blueprint's data imports."""
    item_exports: dict[str, Json] = Field(default_factory=dict)
    """What each item would export, by its name or path."""
    expect: tuple[Expectation, ...] = ()
    """What must hold. Without any, the blueprint only has to render."""
    fails: str = ""
    """A part of the message with which the blueprint must fail, in place of `expect`."""

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        if self.fails and self.expect:
            raise ValueError("give only one of expect and fails")
        return self
