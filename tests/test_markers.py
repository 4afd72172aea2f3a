"""`make check` leaves out the tests with the marker `cluster`, so no other test may start a control plane."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.sandbox.control_plane import control_plane


async def test_a_test_without_the_marker_cannot_start_a_control_plane(tmp_path):
    with pytest.raises(BadInput, match="needs the fixture new_plane or the marker cluster"):
        async with control_plane(tmp_path):
            pass


def test_a_fixture_that_starts_a_control_plane_sets_the_marker(request, new_plane):
    assert request.node.get_closest_marker("cluster")
