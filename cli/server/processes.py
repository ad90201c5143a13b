"""The processes of a server.

The first one only speaks for the server in the election, so that nothing delays its beats. Deciding is bound by one
core, so each of its children but one is a worker with some of the partitions. The last child runs HTTP and the other
roles, and is told of the workers' readiness and metrics. All end with the first, however that ends.
"""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from functools import partial
from typing import Any, NamedTuple

import msgspec

from hostfold.cli.exits import Failure
from hostfold.cli.running import STOP_SIGNALS, run, until_signalled
from hostfold.cli.server.child_process import ChildProcess, Link, lower_priority_once
from hostfold.cli.server.memory import keep_freed_buffers, keep_on_huge_pages
from hostfold.cli.server.own_agent import run_own_agent
from hostfold.cli.server.reopening import reopened_log
from hostfold.cli.server.workers import RemoteWorker, deal_partitions, run_worker
from hostfold.engine.placement.index import kernels
from hostfold.engine.server.coordinator import Coordinator, Report
from hostfold.engine.server.roles import Role
from hostfold.engine.server.service import Service
from hostfold.events.log import Log
from hostfold.events.log.kafka.options import Layout
from hostfold.events.log.opening import open_log
from hostfold.events.log.simulated import is_simulated
from hostfold.web.app import Site, listening

logger = logging.getLogger(__name__)

_SECONDS_UNTIL_FROZEN = 3


class Settings(NamedTuple):
    address: str
    layout: Layout
    roles: set[Role]
    site: Site
    cloudevents: bool
    agent_arguments: list[str] | None
    workers: int | None


def run_server(settings: Settings, verbose: bool) -> None:
    if settings.roles != {Role.PROJECTOR}:
        kernels.compiled()  # Before the forks, so that it is done once.
    keep_freed_buffers()
    gc.freeze()  # The libraries' objects need never be scanned again.
    if Role.DECIDER not in settings.roles:
        run(until_signalled(_serve(settings, open_log(settings.address, create=settings.layout))), verbose=verbose)
    elif (partitions := _prepare_log(settings, verbose)) == 0:
        run(until_signalled(_serve(settings, reopened_log(settings.address))), verbose=verbose)
    elif partitions:
        gc.freeze()  # Opening the log has loaded more of them.
        _run_processes(settings, partitions, verbose)
    logger.info("stopped")


def _prepare_log(settings: Settings, verbose: bool) -> int | None:
    """Create or check it. Returns how many partitions there are to decide, with signals blocked, or None after one."""
    partitions = 0

    async def prepare() -> None:
        nonlocal partitions
        async with open_log(settings.address, create=settings.layout) as log:
            partitions = 0 if is_simulated(log) else log.cell_partitions
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)

    return None if run(until_signalled(prepare()), verbose=verbose) else partitions


def _run_processes(settings: Settings, partitions: int, verbose: bool) -> None:
    def fork(name: str, work: Callable[[Link], Coroutine[Any, Any, None]]) -> ChildProcess:
        return children.enter_context(
            ChildProcess(name, lambda link: run(until_signalled(work(link)), verbose=verbose))
        )

    with ExitStack() as children:
        workers = {}
        for some in deal_partitions(partitions, settings.workers):
            child = fork("worker", partial(run_worker, settings.address, some, settings.cloudevents))
            workers[child] = RemoteWorker(child.link, some)
        web = fork("process for HTTP", partial(_serve_beside_workers, settings))
        run(until_signalled(_coordinate(settings.address, workers, web)), verbose=verbose)


async def _coordinate(address: str, workers: dict[ChildProcess, RemoteWorker], web: ChildProcess) -> None:
    async def stop_with(child: ChildProcess) -> None:
        await child.until_ended()
        signal.raise_signal(signal.SIGTERM)  # It was asked to stop, which goes for the whole server.

    listens = asyncio.Event()
    async with AsyncExitStack() as resources:
        coordinator = Coordinator(await resources.enter_async_context(reopened_log(address)), list(workers.values()))
        for child, worker in workers.items():
            await resources.enter_async_context(child.link.opened(worker.receive))
        await resources.enter_async_context(web.link.opened(lambda line: listens.set()))
        async with asyncio.TaskGroup() as tasks:
            for child in (*workers, web):
                tasks.create_task(stop_with(child))
            tasks.create_task(web.link.keep_sending(coordinator.report))
            await listens.wait()  # A server that is about to fail for its port must take nothing from another.
            await coordinator.run()


async def _serve_beside_workers(settings: Settings, link: Link) -> None:
    latest = silent = Report(ready=False)

    def receive(line: bytes) -> None:
        nonlocal latest
        latest = msgspec.json.decode(line, type=Report)

    def report() -> Report:
        return latest if link.silence < _SECONDS_UNTIL_FROZEN else silent

    async with link.opened(receive):
        await _serve(settings, reopened_log(settings.address), report, on_listening=lambda: link.send("listening"))


async def _serve(
    settings: Settings,
    opening: AbstractAsyncContextManager[Log],
    decider_report: Callable[[], Report] | None = None,
    on_listening: Callable[[], None] = lambda: None,
) -> None:
    address, roles, site, agent_arguments = settings.address, settings.roles, settings.site, settings.agent_arguments
    async with AsyncExitStack() as resources:
        log = await resources.enter_async_context(opening)
        service = Service(log, roles - {Role.DECIDER}, decider_report=decider_report)
        try:
            http = await resources.enter_async_context(listening(service, address, site))
        except OSError as error:
            raise Failure(
                f"cannot listen on {site.host}:{site.port} ({error.strerror}): choose another --listen"
            ) from None
        where = f"{'HTTPS' if site.tls else 'HTTP'} is on {site.host}:{http.port}"
        logger.info("serving %s as %s; %s", address, ", ".join(sorted(roles)), where)
        on_listening()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(service.run())
            tasks.create_task(keep_on_huge_pages())
            if agent_arguments is not None:
                tasks.create_task(run_own_agent(http.agent_environment, agent_arguments))
                await asyncio.sleep(0)  # It starts at the usual priority, which its jobs inherit.
            if decider_report:
                await lower_priority_once(lambda: service.ready)
