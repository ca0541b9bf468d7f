"""The runtime's side of Temporal: it puts tickets on task queues, and tells it nothing else."""

import asyncio
import hashlib
import socket
from collections.abc import Iterable
from datetime import timedelta

from temporalio.client import ActivityExecutionStatus
from temporalio.common import ActivityIDConflictPolicy, RetryPolicy

from agent_runtime.core.config import Config
from agent_runtime.machines.temporal.client import ACTIVITY, FAULTS, RPC_TIMEOUT, Access, Temporal

# A retry only finds another machine for a ticket that none has taken.
_UNTIL_TAKEN = RetryPolicy(timedelta(milliseconds=100), maximum_interval=timedelta(seconds=1))
_LONGEST_WAIT = timedelta(hours=6)
"""After it, Temporal drops a ticket. If its job still waits, that gets a new one."""
_LONGEST_HOLD = timedelta(days=30)
_RECHECK_SECONDS = 5
_BEATS_MISSED = 3
"""Few, since a ticket that went to a frozen machine waits that long, and a retry costs no work."""


class Queues:
    def __init__(self, config: Config) -> None:
        """Each runtime has queues of its own, so that several can share a namespace."""
        assert config.machines
        place = f"{socket.gethostname()}:{config.data_dir}".encode(errors="replace")
        self._prefix = f"simdeong-{hashlib.sha256(place).hexdigest()[:8]}"
        self.temporal, self.local = Temporal(Access.of(config), self._prefix), config.machines.local

    def own(self, machine: str) -> str:
        return f"{self._prefix}/machine/{machine}"

    def shared(self, labels: Iterable[str]) -> str:
        return "+".join([f"{self._prefix}/any", *sorted(labels)])

    async def offer(self, queue: str, ticket: str) -> None:
        """Keeps the ticket on the queue. Returns if its activity has ended."""
        temporal = self.temporal
        while True:
            await temporal.up.wait()
            try:
                # Started again after a fault, since Temporal may have come back without it.
                activity = await temporal.client.start_activity(
                    ACTIVITY,
                    ticket,
                    id=ticket,
                    task_queue=queue,
                    schedule_to_start_timeout=_LONGEST_WAIT,
                    start_to_close_timeout=_LONGEST_HOLD,
                    heartbeat_timeout=timedelta(
                        seconds=_BEATS_MISSED * temporal.access.beat_seconds
                    ),
                    retry_policy=_UNTIL_TAKEN,
                    id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
                    rpc_timeout=RPC_TIMEOUT,
                )
                while True:
                    await asyncio.sleep(_RECHECK_SECONDS)
                    found = await activity.describe(rpc_timeout=RPC_TIMEOUT)
                    if found.status != ActivityExecutionStatus.RUNNING:
                        return
            except FAULTS as error:
                temporal.failed(error)
