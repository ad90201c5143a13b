"""A command or a timer that kills its decider does not kill every successor."""

import asyncio
import json
import subprocess
import sys

import pytest

from hostfold.engine.deciding.partition import Checkpoint
from hostfold.events.codec.formats import FORMAT
from hostfold.events.log import Topic, read_through
from hostfold.events.log.kafka.options import Layout
from hostfold.events.log.opening import open_log

_DECIDER = """
import asyncio, os, sys
from hostfold.engine.deciding.registry import HANDLERS, TIMERS
from hostfold.engine.server.roles import Role
from hostfold.engine.server.service import Service
from hostfold.events import Cordon
from hostfold.events.log import Topic
from hostfold.events.log.opening import open_log
from hostfold.events.reservations import LeaseTimer

HANDLERS[Cordon] = TIMERS[LeaseTimer] = lambda *_: os.kill(os.getpid(), 9)

async def decide_until(last):
    async with open_log(sys.argv[1]) as log, log.reader(Topic.REPLIES, {0: 0}) as replies:
        serving = asyncio.create_task(Service(log, [Role.DECIDER], one_shot=True).run())  # So the lease is not renewed.
        while not any(record.key == last for record in await replies.read(1)):
            pass
        os._exit(0)

asyncio.run(decide_until(sys.argv[2].encode()))
"""


async def send(path, *commands):
    async with open_log(path, create=Layout()) as log:
        await log.append(0, [(b"default", json.dumps(command).encode()) for command in commands])


def deaths_until(path, id_):
    for deaths in range(8):
        if (status := subprocess.run([sys.executable, "-c", _DECIDER, path, id_], timeout=100).returncode) != -9:
            assert status == 0
            return deaths
    pytest.fail("every decider dies")


async def stored(path, topic):
    async with open_log(path) as log, log.reader(topic, {0: 0}) as reader:
        batches = read_through(reader, {0: await log.end(topic, 0)})
        return [json.loads(record.value) async for records in batches for record in records]


async def test_only_the_command_that_kills_is_refused(tmp_path):
    path = str(tmp_path / "hostfold.db")
    kinds = ["put_host", "uncordon", "cordon", "remove_host"]
    await send(path, *({"type": kind, "id": kind, "host": "h1"} for kind in kinds))
    assert deaths_until(path, "remove_host") == 4
    assert [reply.get("error") for reply in await stored(path, Topic.REPLIES)] == [None, None, "internal", None]


async def test_a_command_deep_in_a_backlog_is_found(tmp_path):
    path = str(tmp_path / "hostfold.db")
    kinds = ["put_host", *["uncordon"] * 249, "cordon", *["uncordon"] * 200]
    await send(path, *({"type": kind, "id": str(at), "host": "h1"} for at, kind in enumerate(kinds)))
    deaths_until(path, "450")
    assert [reply.get("error") for reply in await stored(path, Topic.REPLIES)] == [None] * 250 + ["internal"] + [
        None
    ] * 200


@pytest.mark.parametrize("stopped", [1, 2, 3])
async def test_deciders_that_were_stopped_from_outside_cost_few_commits(tmp_path, stopped):
    path = str(tmp_path / "hostfold.db")
    await send(path, *({"type": "tick", "id": str(at)} for at in range(7000)))
    async with open_log(path) as log, log.writer("decider", 0) as writer:
        await writer.commit({(Topic.RECEIPTS, 0): [Checkpoint(FORMAT, 0, 0, starts=stopped).as_message()]})
    assert deaths_until(path, "6999") == 0
    assert [reply["ok"] for reply in await stored(path, Topic.REPLIES)] == [True] * 7000
    async with open_log(path) as log:
        assert await log.end(Topic.RECEIPTS, 0) < 1000  # Each commit writes some.


async def test_a_timer_that_kills_is_put_off(tmp_path):
    path = str(tmp_path / "hostfold.db")
    lease = {"type": "reserve", "id": "lease", "reservation": "a", "ttl": 0.001}
    await send(path, {"type": "put_host", "id": "host", "host": "h1"}, lease)
    await asyncio.sleep(0.01)
    await send(path, {"type": "tick", "id": "first"})
    await send(path, {"type": "tick", "id": "second"})
    assert deaths_until(path, "second") >= 4
    assert (await stored(path, Topic.EVENTS))[-1]["type"] == "timer_failed"
