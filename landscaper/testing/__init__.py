"""For testing deployers: a real control plane, and a check of the contract.

What is not named here is not public, except the pytest plugin:
`pytest_plugins = ["landscaper.testing.fixtures"]` gives the fixtures `control_plane` and `namespace`.
Of a ControlPlane, `kubeconfig`, `folder` and `tools` are public.
"""

from landscaper.sandbox.control_plane import ControlPlane
from landscaper.testing.conformance import Samples, check_conformance
from landscaper.testing.processes import running

__all__ = ["ControlPlane", "Samples", "check_conformance", "running"]
