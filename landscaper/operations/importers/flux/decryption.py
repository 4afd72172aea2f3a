"""Finds out, without any key, what the manifest deployer will do with the encrypted files of a folder."""

import hashlib
from dataclasses import dataclass, field

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.formats.encrypted import SOPS_VALUE, refuse_ciphertext
from landscaper.sources.build import sops
from landscaper.sources.build.checkouts import Use


@dataclass
class DryRun:
    """Takes the place of a Source's keys in a build. It lets the build go on, and collects the problems."""

    has_keys: bool
    problems: list[str] = field(default_factory=list)
    opened: list[str] = field(default_factory=list)
    values: set[str] = field(default_factory=set)

    async def plain(self, content: bytes, use: Use) -> bytes:
        self.opened.append(use.name)
        if not self.has_keys:
            self.problems.append(
                f"{use.name} is encrypted with SOPS, and is refused without `decryption`; "
                "Flux would have deployed the ciphertext, or failed"
            )
        elif use.is_for_config_map:
            self.problems.append(
                f"{use.name} would be decrypted into a ConfigMap, where Flux leaves the ciphertext; "
                "read it with a secretGenerator"
            )
        try:
            parts = sops.parts_of(content, use.name, use.key)
        except BadInput as error:
            self.problems.append(str(error))
            return self._placeholders(content)
        return b"".join(self._placeholders(part.content) if part.stored else part.content for part in parts)

    def check(self, obj: Json, what: str) -> None:
        try:
            refuse_ciphertext(obj, what)
        except BadInput as error:
            self.problems.append(str(error))

    def _placeholders(self, content: bytes) -> bytes:
        def placeholder(ciphertext: bytes) -> bytes:
            self.values.add(text := f"encrypted-{hashlib.sha256(ciphertext).hexdigest()[:12]}")
            return text.encode()

        return SOPS_VALUE.sub(lambda found: placeholder(found[0]), content)
