"""Read-your-writes: waits until this process serves what a request has written."""

import asyncio

from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.consumer.offset_guard import has_counted
from unbait.stream.log.interface import EventLog, Offsets
from unbait.stream.repositories.editorial import audit

WAIT_TIMEOUT_SECONDS = 30


class ConsistencyWaiter:
    """Each method returns whether its condition became true before the timeout."""

    def __init__(self, synchronizer: StateSynchronizer, log: EventLog) -> None:
        self._synchronizer, self._log = synchronizer, log

    async def wait_until_counted(
        self, offsets: Offsets | None = None, timeout_seconds: float = WAIT_TIMEOUT_SECONDS
    ) -> bool:
        """Wait until the serving state includes the log up to `offsets`, by default its current end."""
        end_offsets = await asyncio.to_thread(self._log.get_end_offsets) if offsets is None else offsets
        return await self._synchronizer.wait_until(
            lambda: has_counted(self._synchronizer.checkpoint, end_offsets),
            timeout_seconds,
            expedite_rebuild=True,
        )

    async def wait_until_served(self, offsets: Offsets | None = None) -> bool:
        """Wait as `wait_until_counted` and then as `wait_for_final_scores`, under one timeout."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + WAIT_TIMEOUT_SECONDS
        return await self.wait_until_counted(offsets) and await self.wait_for_final_scores(deadline - clock())

    async def wait_for_final_scores(self, timeout_seconds: float = WAIT_TIMEOUT_SECONDS) -> bool:
        """Wait until the model's vectors and the feed averages include all that is in the serving state."""
        synchronizer, clock = self._synchronizer, asyncio.get_running_loop().time
        deadline, edit_count = clock() + timeout_seconds, synchronizer.checkpoint.profiles.edit_count

        def are_vectors_current() -> bool:
            model = synchronizer.checkpoint.served_model
            return model.version is None or model.encoded_edit_count >= edit_count

        return await synchronizer.wait_until(
            are_vectors_current, timeout_seconds, expedite_rebuild=True
        ) and await synchronizer.wait_until_rebuilt(deadline - clock())

    async def wait_for_audited_change(self, audit_offset: int) -> bool:
        """Wait until the serving state includes the commit whose audit entry ends at `audit_offset`."""
        return await self._synchronizer.wait_until(
            lambda: audit.get_end_offset(self._synchronizer.checkpoint) >= audit_offset,
            WAIT_TIMEOUT_SECONDS,
            expedite_rebuild=True,
        )
