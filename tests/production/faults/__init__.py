"""The parts of the fault test.

`chaos` runs a Landscaper and inflicts the faults, and `node` runs the pods of its Terraform deployer.
`scenarios` has the landscapes that change meanwhile.
`cloud` stands for the outside world in which Terraform creates resources, and `accounting` checks that
whatever exists is in exactly one inventory or state.
"""

import pytest

pytest.register_assert_rewrite(__name__ + ".accounting", __name__ + ".chaos", __name__ + ".scenarios")
