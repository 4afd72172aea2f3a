"""The fields with which an item substitutes variables, as Flux's `postBuild` does."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from landscaper.api.meta.base import Config, GuardsData, Json
from landscaper.apply.model.desired import members_of
from landscaper.formats.envsubst import checked_variables, opts_out, substituted_value
from landscaper.formats.errors import located
from landscaper.formats.folders import decoded
from landscaper.formats.yaml import as_text
from landscaper.sdk.references import Reference, References


class Substitution(Config):
    substitute: GuardsData[dict[str, str | int | float | bool]] = Field(default_factory=dict)
    """The values of variables such as `${NAME}`. They take precedence over those of `substituteFrom`."""
    substitute_from: GuardsData[tuple[Reference, ...]] = ()
    """ConfigMaps and Secrets whose keys are variables. A later one takes precedence."""
    substitute_strategy: Literal["WithVariables", "Always"] = "WithVariables"
    """With `Always`, defaults and escapes take effect even if no variable has a value."""
    substitute_unset: Literal["fail", "empty"] = "fail"
    """What a variable without a value or a default does."""

    def variables(self, references: References) -> dict[str, str]:
        found: dict[str, str] = {}
        for reference in self.substitute_from:
            with located(str(reference)):
                content = (references[reference] or {}).items()
                found |= checked_variables({key: decoded(value, key) for key, value in content})
        return found | checked_variables({name: as_text(value) for name, value in self.substitute.items()})

    def in_value(self, value: Any, variables: Mapping[str, str]) -> Any:
        if not variables and self.substitute_strategy != "Always":
            return value
        return substituted_value(value, variables, self.substitute_unset == "fail")

    def in_objects(self, objects: list[Json], variables: Mapping[str, str]) -> list[Json]:
        """Leaves an object alone if it has Flux's label or annotation for that."""
        substituted: list[Json] = []
        for obj in objects:
            with located(f'{obj["kind"]} "{obj["metadata"]["name"]}"'):
                substituted += [obj] if opts_out(obj) else members_of(self.in_value(obj, variables))
        return substituted
