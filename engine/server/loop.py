"""The loop that runs a partition's decider against the log.

Commands are decided as they come, with no linger. Whatever has been decided when one commit ends goes into the next,
so batches grow with the load. Nothing is visible before its commit, and any failure drops the state with the writer.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from hostfold.engine.deciding.batch import Batch
from hostfold.engine.deciding.parsing import parse_records
from hostfold.engine.deciding.partition import PartitionEngine
from hostfold.engine.server.clock import Clocks, DeciderClock
from hostfold.engine.server.gateway import Gateway
from hostfold.engine.server.metrics import Meter
from hostfold.engine.server.snapshotting import Snapshotter
from hostfold.events.codec.cloudevents import as_cloudevent
from hostfold.events.log import Address, Log, LogUnavailable, Message, Reader, Record, Topic, Writer, read_through

logger = logging.getLogger(__name__)

_SLICE_SECONDS = 0.002  # Commits and other partitions share the event loop, and each of their steps may wait this long.
_TURNS_BETWEEN_SLICES = 3  # A commit takes about 40 turns of the event loop, most of which need not wait for a slice.
_SLOW_COMMIT_SECONDS = 1  # Deciding then waits: on a starved machine, slices could make every commit time out.
_SECONDS_BETWEEN_TICKS = 0.1
_SECONDS_BETWEEN_PROBES = 1
_BATCH_COMMANDS = 3000
_BATCH_BYTES = 4_000_000
_MOST_UNCOMMITTED = 2 * _BATCH_COMMANDS  # One batch is being committed, and the next decided.
_GROUP = 100
_STARTS_FOR_GROUPS = 2
_STARTS_FOR_SINGLES = 3
_STARTS_TO_GIVE_UP = 5


class Pipeline:
    def __init__(
        self,
        log: Log,
        decider: PartitionEngine,
        snapshotter: Snapshotter,
        clocks: Clocks,
        meter: Meter,
        cloudevents: bool,
        one_shot: bool,
    ) -> None:
        self._log = log
        self._decider = decider
        self._snapshotter = snapshotter
        self._clock = clocks.wall
        latest = max((engine.cell.time for engine in decider.engines.values()), default=0)
        self._time = DeciderClock(clocks, latest, decider.checkpoint.lead if one_shot else 0)
        self._one_shot = one_shot
        self._meter = meter
        self._cloudevents = cloudevents
        self._next_ticks = 0.0
        self._slice = 0.0, 0  # When it began, and how many commands the batch had then.
        self._has_work = asyncio.Event()
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._gateway = Gateway(log, decider, self._time.now, self._has_work.set)

    async def run(self, writer: Writer, starts: int) -> None:
        start = {self._decider.partition: self._decider.checkpoint.position}
        async with self._log.reader(Topic.COMMANDS, start) as reader, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._snapshotter.keep_saving())
            tasks.create_task(self._keep_probing())
            backlog = await self._begin_with_care(reader, writer, starts)
            tasks.create_task(self._gateway.run())
            tasks.create_task(self._keep_deciding(reader, backlog))
            with self._meter.watching(self._decider):
                await self._keep_committing(writer)

    async def _begin_with_care(self, reader: Reader, writer: Writer, starts: int) -> Sequence[Record]:
        """A command that killed the last decider must not kill every one. Returns what was read and not yet decided.

        So each start on a backlog is counted in the log. If deciders keep dying there, the commands that they can have
        reached are committed in groups, then those of the fatal group singly, and the one that still kills is refused.
        Most deciders are killed or fenced from outside, so no start may spend more than about a hundred commits on it.
        """
        partition = self._decider.partition
        suspects, at_once = (_MOST_UNCOMMITTED, _GROUP) if starts < _STARTS_FOR_SINGLES else (_GROUP, 1)
        if starts >= _STARTS_FOR_GROUPS:
            logger.warning("decider: partition %d begins in small steps, as its last decider got nowhere", partition)
        records: Sequence[Record] = ()
        async for backlog in read_through(reader, {partition: await self._log.end(Topic.COMMANDS, partition)}):
            await self._commit(writer, starts)
            records = self._take(backlog)
            if starts < _STARTS_FOR_GROUPS:
                return records
            while records and suspects > 0:
                group, records = records[:at_once], records[at_once:]
                await self._decide_apart(group, writer, starts)
                suspects, starts = suspects - len(group), self._decider.checkpoint.starts
            if suspects <= 0:
                break
        if self._decider.checkpoint.starts:
            await self._commit(writer)
        return records

    async def _decide_apart(self, records: Sequence[Record], writer: Writer, starts: int) -> None:
        for waiting in parse_records(records):
            if starts >= _STARTS_TO_GIVE_UP:
                logger.error("deciders keep stopping on the command at offset %d, so it is refused", waiting[0].offset)
                self._decider.give_up(waiting.pop())
            while waiting:
                if self._is_full():
                    await self._commit(writer, starts)
                self._decider.decide(waiting, self._clock())
                await asyncio.sleep(0)
        await self._commit(writer, min(starts, _STARTS_FOR_SINGLES))

    async def _keep_deciding(self, reader: Reader, records: Sequence[Record]) -> None:
        decider, clock = self._decider, self._clock
        while True:
            # Only the reader knows of the transaction markers that follow the last command.
            end = records[-1].offset + 1 if records else await reader.position(decider.partition)
            slice_end = self._begin_slice() + _SLICE_SECONDS
            for waiting in parse_records(records):
                while waiting:
                    if (now := clock()) > slice_end or self._is_full():
                        self._end_slice(waiting[0].offset)
                        await self._pause(_TURNS_BETWEEN_SLICES)
                        slice_end = (now := self._begin_slice()) + _SLICE_SECONDS
                    decider.decide(waiting, now)
            self._end_slice(end)
            records = await self._read(reader, await self._send_ticks())

    async def _read(self, reader: Reader, timeout: float) -> Sequence[Record]:
        began = self._time.now()
        if not (records := await reader.read(timeout)):
            self._time.found_nothing(since=began)
        return self._take(records)

    def _take(self, records: Sequence[Record]) -> Sequence[Record]:
        records = records and self._time.retime(records)
        if not self._one_shot:
            self._decider.resumed = self._time.resumed()
        return records

    async def _keep_probing(self) -> None:
        """A read that finds nothing does not tell an idle log from one that is out of reach."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_PROBES)
            with suppress(LogUnavailable):
                await self._log.end(Topic.COMMANDS, self._decider.partition)
                self._time.reached_log()

    def _begin_slice(self) -> float:
        self._slice = (now := self._clock()), self._decider.batch.commands
        return now

    def _end_slice(self, position: int) -> None:
        began, commands_before = self._slice
        self._meter.decided(self._decider.batch.commands - commands_before, self._clock() - began)
        self._meter.reached(self._decider.partition, position)

    async def _send_ticks(self) -> float:
        """How long to wait for commands before looking again."""
        now = self._time.now()
        due = self._next_ticks if now < self._next_ticks else self._decider.send_ticks(now)
        if due <= now:
            due = self._next_ticks = now + _SECONDS_BETWEEN_TICKS
        await self._pause()
        return min(1, max(0.001, due - now))

    async def _pause(self, turns: int = 1) -> None:
        if self._decider.batch.size:
            self._has_work.set()
        if self._is_full() or self._time.in_commit() > _SLOW_COMMIT_SECONDS:
            self._has_room.clear()
            await self._has_room.wait()
        for _ in range(turns):
            await asyncio.sleep(0)

    def _is_full(self) -> bool:
        batch = self._decider.batch
        return batch.commands >= _BATCH_COMMANDS or batch.size >= _BATCH_BYTES

    async def _keep_committing(self, writer: Writer) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            await self._commit(writer)

    async def _commit(self, writer: Writer, starts: int = 0) -> None:
        self._gateway.forward()
        batch = self._decider.seal(starts, self._time.lead)
        self._snapshotter.sealed(batch)
        self._has_room.set()
        began = self._clock()
        with self._time.committing():
            self._snapshotter.committed(await writer.commit(await self._address(batch)))
        self._has_room.set()
        self._meter.committed(batch, self._clock() - began)

    async def _address(self, batch: Batch) -> dict[Address, list[Message]]:
        partition = self._decider.partition
        events = [as_cloudevent(each, self._log.id) for each in batch.events] if self._cloudevents else batch.events
        outbox: dict[Address, list[Message]] = {
            (Topic.EVENTS, partition): events,
            (Topic.RECEIPTS, partition): batch.receipts,
            (Topic.DEAD_LETTERS, partition): batch.dead_letters,
            **{(Topic.COMMANDS, home): commands for home, commands in batch.forwarded.items()},
        }
        for reply_to, replies in batch.replies.items():
            address = await self._log.reply_address(reply_to, partition) if reply_to else (Topic.REPLIES, partition)
            outbox.setdefault(address, []).extend(replies)
        return {address: messages for address, messages in outbox.items() if messages}
