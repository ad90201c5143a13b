import asyncio

from hostfold.cli.server.reopening import reopened_log
from hostfold.events.log.kafka.options import Layout
from hostfold.events.log.opening import open_log
from tools.proxy import CUT, Network


async def test_it_waits_for_a_broker_that_is_out_of_reach(kafka, kafka_url, caplog):
    async with open_log(kafka_url, create=Layout(partitions=1)) as first:
        log_id = first.id

    async def reopen(port):
        async with reopened_log(kafka_url.replace(kafka, f"127.0.0.1:{port}")) as log:
            return log.id

    with Network() as network:
        with network.delayed("server", "broker", CUT):
            reopening = asyncio.create_task(reopen(network.route("server", "broker", int(kafka.split(":")[1]))))
            while "is tried again" not in caplog.text and not reopening.done():
                network.reset("server", "broker")
                await asyncio.sleep(0.02)
        assert "is tried again" in caplog.text
        assert await reopening == log_id
