"""Tools for testing a deployer: a real control plane, and a check of the deployer contract.

Start a control plane, keep the deployer `running` on it, and call `check_conformance`.

Only the names in `__all__` and the pytest plugin are public. With `pytest_plugins =
["landscaper.testing.fixtures"]`, tests get the fixtures `control_plane` and `namespace`. The public
attributes of a ControlPlane are `kubeconfig`, `folder` and `tools`.
"""

from landscaper.sandbox.control_plane import ControlPlane
from landscaper.testing.conformance import Samples, check_conformance, running

__all__ = ["ControlPlane", "Samples", "check_conformance", "running"]
