"""The keys of labels and annotations, and the rules that derive object names.

All of them are stored in clusters, so none may change.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from landscaper.base.digests import digest

GROUP = "landscaper.gardener.cloud"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
FINALIZER = f"finalizer.{GROUP}"
# Kubernetes requires a slash in the name of a finalizer on a built-in kind.
SECRET_FINALIZER = f"{GROUP}/needed-for-uninstall"
# On the Targets that Installations use, and on their Secrets. The annotation is written together with it.
IN_USE_FINALIZER = f"{GROUP}/target-in-use"
CREDENTIALS_VERSION = f"{GROUP}/credentials-version"
OUR_FINALIZERS = (FINALIZER, SECRET_FINALIZER, IN_USE_FINALIZER)

# Annotations that users set.
OPERATION = f"{GROUP}/operation"
APPROVE = f"{GROUP}/approve"
# The ID of an approval, a space, and the name of the user who gave it.
APPROVED_BY = f"{GROUP}/approved-by"
PINNED_BY = f"{GROUP}/pinned-by"
# A label on the root that keeps a cluster equal to a folder in git, and on its item.
BOOTSTRAP = f"{GROUP}/bootstrap"
BOOTSTRAP_NAME = "bootstrap"
ROOT_KINDS = ("Installation", "Fleet", "Module")
# A new value has a Source polled. Unlike an operation, it does not hold up the Source's users meanwhile.
POLL_REQUESTED = f"{GROUP}/poll-requested-at"
# With "true" on a ServiceAccount, objects of its namespace may name it in an `identity`.
ALLOW_IDENTITY = f"{GROUP}/allow-identity"
PAUSED = f"{GROUP}/paused"
DELETE_WITHOUT_UNINSTALL = f"{GROUP}/delete-without-uninstall"
DELETE_IGNORE_SUCCESSORS = f"{GROUP}/delete-ignore-successors"
DELETE_WITHOUT_HOOKS = f"{GROUP}/delete-without-hooks"
ALLOW_BREAKING = f"{GROUP}/allow-breaking-importers"
IGNORE_OTHER_ROOTS = f"{GROUP}/ignore-other-roots"

# `landscaper apply` keeps a ConfigMap of this name while it writes, with the time at which it expires as an
# annotation. No root of the namespace starts to prune meanwhile.
APPLY_MARKER = "landscaper-apply"
EXPIRES = f"{GROUP}/expires"

# `landscaper move` sets this annotation on the objects that it pauses. The value names the move,
# and ends in "+paused" if a person had already paused the object.
MOVING = f"{GROUP}/moving"
# On a root that is handing all it holds to the root of this name.
MOVED_TO = f"{GROUP}/moved-to"

# On a deleted root, Fleet or Module that has been applied again. It goes without an uninstall.
RESTORE = f"{GROUP}/restore"
# On a root that its Fleet or Module has deleted.
REMOVED = f"{GROUP}/removed"

# Labels and annotations of sub-Installations.
PARENT = f"{GROUP}/encompassed-by"
SUBINSTALLATION_NAME = f"{GROUP}/subinstallation-name"
PATH = f"{GROUP}/path"
DROPPED = f"{GROUP}/dropped"

# A Module's Installations have their Target as a label. The annotations say what each one installs.
MODULE_TARGET = f"{GROUP}/module-target"
MODULE_PART = f"{GROUP}/module-part"
MODULE_VERSION = f"{GROUP}/module-version"
MODULE_CATALOG = f"{GROUP}/module-catalog"
# On a dry-run Module, this annotation lists the dry-run Modules that are resolved together with it.
DRY_RUN_GROUP = f"{GROUP}/tried-with"

# FLEET is a label of a Fleet's members and snapshots. The others are annotations of members.
FLEET = f"{GROUP}/fleet"
FLEET_MEMBER = f"{GROUP}/fleet-member"
FLEET_CONTENT = f"{GROUP}/fleet-content"
FLEET_ROLLOUT = f"{GROUP}/fleet-rollout"
FLEET_REVISION = f"{GROUP}/fleet-revision"
FLEET_COMMIT = f"{GROUP}/fleet-commit"
# What a generated member came from, as in "folder apps/shop" or "pull request 7", and a line with its Target.
FLEET_ORIGIN = f"{GROUP}/fleet-origin"
FLEET_PREVIOUS = f"{GROUP}/fleet-previous-revision"

# A leader that gives up its Lease leaves the newest resource version of each kind in this annotation.
NEWEST_SEEN = f"{GROUP}/newest-seen"
# On the Lease of a deployer that serves only some namespaces: its name without them, and then those.
SERVES = f"{GROUP}/serves"

# This marks the Targets and Secrets that a TargetSync creates.
TARGET_SYNC = f"{GROUP}/targetsync"
RENEW_AT = f"{GROUP}/renew-at"

# Labels and annotations of DeployItems. INSTALLATION also labels the Secrets that an Installation owns.
INSTALLATION = f"{GROUP}/installation"
ITEM_NAME = f"execution.{GROUP}/name"
ITEM_DEPENDS_ON = f"execution.{GROUP}/dependsOn"
ITEM_DIGEST = f"{GROUP}/digest"
# On an item that has moved: the digest of its last job, a space, and one that would deploy the same.
SAME_AS = f"{GROUP}/same-as"
DEPLOYER_TYPE = f"{GROUP}/deployer-type"
DEPLOYER_TARGET = f"{GROUP}/deployer-target-name"
NO_TARGET = ".noTargetName"
RESTORED = f"{GROUP}/restored"
JOB = f"{GROUP}/job"
INTERRUPT_JOB = f"{GROUP}/interrupt-job"
HOOK = f"{GROUP}/hook"
HOLD_REPAIR = f"{GROUP}/hold-repair"
ACCEPTED_INPUTS = f"{GROUP}/accepted-inputs"

# Annotates a pod template with a checksum of the ConfigMaps and Secrets that it reads.
CONFIG_CHECKSUM = f"{GROUP}/config-checksum"

# Annotates a Secret with the names of those that it refers to, separated by commas.
NEEDS_SECRETS = f"{GROUP}/needs-secrets"

# Labels of the Secrets that a deployer keeps for an item. ITEM also annotates the objects that it applied.
ITEM = f"{GROUP}/item"
RETAIN = f"{GROUP}/retain"
# LOGS labels the Secret with the output of an item's last jobs. Its value is the item's Installation.
LOGS = f"{GROUP}/logs"
# ARCHIVE_PART marks the Secrets with a container's state and inputs.
ARCHIVE_PART = f"{GROUP}/archive-part"
# These label the Jobs and pods that a deployer starts, with the name of their item.
JOB_POD = f"{GROUP}/job-of"
PREVIEW_POD = f"{GROUP}/preview-of"
# STATE_PART labels the parts of a Terraform state. STATE_VERSIONS annotates its main Secret.
STATE_PART = f"{GROUP}/state-part"
STATE_VERSIONS = f"{GROUP}/state-versions"
# This label marks the objects that an item applied. Its value is the item's namespace, so that a watch
# for one tenant does not see the objects of another.
MANAGED = f"{GROUP}/managed"
# This annotation is on objects with `policy: keep`, so that no item deletes their Namespace or CRD.
KEPT = f"{GROUP}/kept"
# Each annotation with this prefix names an item that needs the object without managing it.
SHARED_BY = f"shared-by.{GROUP}/"

# Labels and annotations of exported DataObjects and Targets.
DATA_CONTEXT = f"data.{GROUP}/context"
DATA_KEY = f"data.{GROUP}/key"
DATA_SOURCE = f"data.{GROUP}/source"
DATA_SOURCE_TYPE = f"data.{GROUP}/sourceType"
DATA_SEALED = f"data.{GROUP}/sealed"

# kubectl keeps a second copy of an object in this annotation.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# The name of the webhook's registration, and of the Secret with its certificate.
WEBHOOK_NAME = "landscaper-webhook"
# The reason in the Status that the webhook returns when it denies a request.
REFUSED = "BreaksLandscape"

KUBERNETES_CLUSTER = f"{GROUP}/kubernetes-cluster"
# The import through which a blueprint gets its Target, where nothing names another.
CLUSTER_IMPORT = "cluster"
# The name of the one item of a part.
PART_ITEM = "main"
DEFAULT_TARGET = "default"
# The label on the Target of that name if a command has made it unasked.
IMPLICIT = f"{GROUP}/implicit"
BUILT_IN_TYPES = tuple(f"{GROUP}/{name}" for name in ("kubernetes-manifest", "helm", "terraform", "mock"))

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


def is_object_name(name: str) -> bool:
    return len(name) <= 253 and bool(_OBJECT_NAME.fullmatch(name))


def is_short_name(name: str) -> bool:
    return len(name) <= 63 and "." not in name and is_object_name(name)


def scope_of(parent: str | None) -> str:
    """Returns the scope in which the children of `parent` share export keys. Roots share the empty scope."""
    return f"Inst.{parent}" if parent else ""


@lru_cache(4096)
def data_object_name(scope: str, key: str) -> str:
    """Returns the name of the DataObject or Target that holds `key`, by Gardener Landscaper's rule."""
    if key.startswith("#"):
        return key[1:]
    if not scope and is_object_name(key):
        return key
    return base64.b32encode(hashlib.sha1(f"{scope}/{key}".encode()).digest()).decode().lower()


@lru_cache(4096)
def part_name(owner: str, name: str) -> str:
    """Returns the object name for a part of `owner`, that is, for a DeployItem or a sub-Installation.

    The hash keeps "a-b"/"c" apart from "a"/"b-c".
    """
    return f"{_readable(f'{owner}-{name}', 54)}-{digest([owner, name], 8)}"


def short_name(text: str, identity: object, length: int = 63) -> str:
    """Returns the text if it is a valid name without dots, and otherwise a readable prefix with a hash."""
    return text if len(text) <= length and is_short_name(text) else hashed_name(text, identity, length)


def hashed_name(text: str, identity: object, length: int = 63) -> str:
    return f"{_readable(text, length - 9)}-{digest(identity, 8)}"


def unchosen_name(steps: Sequence[str]) -> str:
    """Returns a name that no choice of steps makes equal to one that a person or `part_name` has given.

    So its hash is longer than that of a part, and comes early enough to be in the names of its own parts.
    """
    return f"{_readable('-'.join(steps), 24)}-{digest(list(steps), 10)}"


def label_value(text: str) -> str:
    """Returns the text if it is a valid label value, and otherwise a readable prefix with a hash."""
    return text if _LABEL_VALUE.fullmatch(text) else f"{_readable(text, 54)}-{digest(text, 8)}"


def qualified_type(name: str) -> str:
    return name if "/" in name else f"{GROUP}/{name}"


def _readable(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "x"
