"""Limits how many jobs run at once without having reported their pickup.

If a thousand jobs started together, none would end quickly, and each would need a write for its pickup.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from landscaper.api.kinds.deployitem import DEFER_PICKUP_FOR
from landscaper.api.meta.base import utc_now
from landscaper.kube.fairness import FairSemaphore
from landscaper.sdk._protocol.status import Reporter

_AT_ONCE = 32


class QuickJobs:
    def __init__(self) -> None:
        self._slots = FairSemaphore(_AT_ONCE)

    @asynccontextmanager
    async def turn(self, reporter: Reporter) -> AsyncIterator[bool]:
        """Yields whether the job may defer its pickup. It gives up its slot with its first report."""
        status, held = reporter.item.status, False

        def release() -> None:
            nonlocal held
            if held:
                held = False
                self._slots.add_slot()

        if status.job_annotated and status.job_id_generation_time:
            left = min(status.job_id_generation_time + DEFER_PICKUP_FOR - utc_now(), DEFER_PICKUP_FOR)
            if left.total_seconds() > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left.total_seconds()):
                        await self._slots.__aenter__()
                        held = True
        reporter.on_write = release
        try:
            yield held and reporter.item.status.job_annotated
        finally:
            release()
