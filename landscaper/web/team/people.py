"""Turns the claims of an ID token into a Kubernetes user with groups, by the API server's own rules."""

from dataclasses import dataclass
from typing import NamedTuple

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput

# What the provider and the API server have said of a person is asked again after the first of these times,
# and is not used after the second. An open page looks every four seconds, so a withdrawal takes less than a
# minute.
RENEW_SECONDS, VALID_SECONDS = 40, 55

# Kubernetes, kubeadm and EKS bind powerful roles to names that start like this.
_RESERVED = ("system:", "kubeadm:", "eks:")


class Person(NamedTuple):
    user: str
    groups: tuple[str, ...]


@dataclass(frozen=True)
class ClaimRules:
    username_claim: str = "email"
    username_prefix: str = ""
    """If it is empty, a name that is no email address gets the issuer and a #. With "-", none does."""
    groups_claim: str = "groups"
    groups_prefix: str = ""
    groups: tuple[str, ...] = ()
    """If there are any, only these groups are passed on."""

    def person_of(self, claims: Json) -> Person:
        claim, name = self.username_claim, claims.get(self.username_claim)
        if not isinstance(name, str) or not name:
            raise BadInput(f'the ID token has no claim "{claim}"; check the scopes and the username claim')
        if claim == "email" and ("@" not in name or claims.get("email_verified", True) not in (True, "true")):
            raise BadInput(f'the provider has not verified "{name}" as your email address')
        prefix = self.username_prefix or ("" if claim == "email" else f"{claims['iss']}#")
        user = name if prefix == "-" else prefix + name
        if not _is_allowed(user):
            raise BadInput(f'"{user}" cannot be the name of a person in Kubernetes')
        listed = claims.get(self.groups_claim)
        given = listed if isinstance(listed, list) else [listed]
        groups = {self.groups_prefix + group for group in given if isinstance(group, str) and group}
        passed_on = groups.intersection(self.groups) if self.groups else groups
        return Person(user, tuple(sorted(filter(_is_allowed, passed_on))))


def _is_allowed(name: str) -> bool:
    # A name travels in a header, which loses the spaces around it.
    return name.isprintable() and name == name.strip() and not name.startswith(_RESERVED)
