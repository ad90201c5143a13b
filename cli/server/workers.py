"""A worker in a process of its own, from both sides of its link."""

import asyncio
import logging
import os

import msgspec
from msgspec.structs import replace

from hostfold.cli.server.child_process import Link
from hostfold.cli.server.memory import keep_on_huge_pages
from hostfold.cli.server.reopening import reopened_log
from hostfold.engine.server.clock import SYSTEM_CLOCKS
from hostfold.engine.server.worker import Status, Worker, share_of
from hostfold.events.log.election import Assignment, Candidate
from hostfold.web.sockets import raise_file_limit

logger = logging.getLogger(__name__)

_LEAST_WORKERS = 8  # More than there are cores still keeps a slow cell from holding up another partition.
_SECONDS_UNTIL_STUCK = 5.0


def deal_partitions(partitions: int, workers: int | None) -> list[range]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(partitions, workers or max(cores, _LEAST_WORKERS))
    return [share_of(worker, workers) for worker in range(workers)]


async def run_worker(address: str, partitions: range, cloudevents: bool, link: Link) -> None:
    raise_file_limit()  # On Kafka, each partition has a few connections.
    async with reopened_log(address) as log:
        worker = Worker(log, partitions, SYSTEM_CLOCKS, cloudevents)
        async with (
            link.opened(lambda line: worker.assign(msgspec.json.decode(line, type=Assignment))),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(link.keep_sending(worker.status))
            tasks.create_task(keep_on_huge_pages())
            await worker.run()


class RemoteWorker:
    """One whose event loop has not turned for several seconds is stuck, and gives way to a standby."""

    def __init__(self, link: Link, partitions: range) -> None:
        self._link = link
        self._share = partitions
        self._partitions: frozenset[int] = frozenset()
        self._status = Status(Candidate())
        self._patience = _SECONDS_UNTIL_STUCK

    def assign(self, assignment: Assignment) -> None:
        self._partitions |= {partition for partition in assignment.follows if partition in self._share}
        self._link.send(assignment)

    def status(self) -> Status:
        if self._link.silence <= self._patience:
            return self._status
        return replace(self._status, candidate=Candidate(stalled=self._partitions, ended=self._status.candidate.ended))

    def receive(self, line: bytes) -> None:
        if (silence := self._link.silence) > self._patience:
            logger.warning(
                "decider: the worker for partitions %s stood still for %g s", sorted(self._partitions), silence
            )
            # It was only slow. Two servers must not take one slow command from each other for ever.
            self._patience *= 2
        self._status = msgspec.json.decode(line, type=Status)
