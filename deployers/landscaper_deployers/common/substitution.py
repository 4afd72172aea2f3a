"""The fields with which an item substitutes variables, as Flux's `postBuild` does."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from landscaper.api.meta.base import Config, GuardsData, Json
from landscaper.base.errors import located
from landscaper.base.values import as_text
from landscaper.formats.envsubst import Strings, checked_variables, on_one_line, opts_out, substituted_value
from landscaper.formats.folders import decoded
from landscaper.formats.manifests import members_of
from landscaper_deployers.common.references import Reference, References

# Helm reads numbers as floats, and prints a million as 1e+06.
_PRINTED_WHOLE_BELOW = 10**6


class Substitution(Config):
    substitute: GuardsData[dict[str, str | int | float | bool]] = Field(default_factory=dict)
    """The values of variables such as `${NAME}`. They take precedence over those of `substituteFrom`."""
    substitute_from: GuardsData[tuple[Reference, ...]] = ()
    """ConfigMaps and Secrets whose keys are variables. A later one takes precedence."""
    substitute_strategy: Literal["WithVariables", "Always"] = "WithVariables"
    """With `Always`, defaults and escapes take effect even if no variable has a value."""
    substitute_unset: Literal["fail", "empty"] = "fail"
    """What a variable without a value or a default does."""

    substitute_as: GuardsData[Literal["text", "yaml"]] = "text"
    """With `text`, each value arrives whole. With `yaml`, it loses its line breaks and is read as YAML, as in
    Flux. That is the default for an item with `takeOverFrom`."""

    def as_in_flux(self) -> Self:
        is_chosen = "substitute_as" in self.model_fields_set
        return self if is_chosen else self.model_copy(update={"substitute_as": "yaml"})

    def variables(self, references: References) -> dict[str, str]:
        found: dict[str, str] = {}
        for reference in self.substitute_from:
            with located(str(reference)):
                content = (references[reference] or {}).items()
                found |= checked_variables({key: decoded(value, key) for key, value in content})
        return found | checked_variables({name: as_text(value) for name, value in self.substitute.items()})

    def in_value(self, value: Any, variables: Mapping[str, str]) -> Any:
        """Substitutes in what a chart gets."""
        return self._substituted(value, variables, numbers_below=_PRINTED_WHOLE_BELOW)

    def in_objects(self, objects: list[Json], variables: Mapping[str, str]) -> list[Json]:
        """Leaves an object alone if it has Flux's label or annotation for that."""
        substituted: list[Json] = []
        for obj in objects:
            with located(f'{obj["kind"]} "{obj["metadata"]["name"]}"'):
                is_text = obj["kind"] in ("ConfigMap", "Secret")
                text_maps = ("data", "stringData", "binaryData") if is_text else ()
                if opts_out(obj):
                    substituted.append(obj)
                else:
                    substituted += members_of(self._substituted(obj, variables, text_maps=text_maps))
        return substituted

    def _substituted(self, value: Any, variables: Mapping[str, str], **typing: Any) -> Any:
        if not variables and self.substitute_strategy != "Always":
            return value
        strict = self.substitute_unset == "fail"
        if self.substitute_as == "yaml":
            return substituted_value(value, on_one_line(variables), strict)
        return Strings(variables, strict, **typing).substituted(value)
