"""What the cell's hosts could hold if they were empty.

Cordons, lost hosts, claims and affinity to other workloads all pass, so they do not count. The answer then depends only
on the demand and on the hosts' descriptions, and is cached until one of those changes. Where it cannot be exact it errs
towards fitting: what is said never to fit never does.
"""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import numpy as np
from msgspec.structs import replace

from hostfold.engine.budget import STEPS, Budget, OverBudget
from hostfold.engine.placement.allocators.port_counts import PortCounts
from hostfold.engine.placement.effort import steps_of
from hostfold.engine.placement.filters.affinity import Rules
from hostfold.engine.placement.fit import allocate, count_fits
from hostfold.engine.placement.index.host_index import HostIndex
from hostfold.engine.placement.index.kernels import OPEN, Integers, Mask
from hostfold.engine.placement.model import Request, Shortage
from hostfold.projections.hosts.state import Host
from hostfold.projections.reservations.holdings import NO_PINNING
from hostfold.projections.reservations.state import Reservation

_MOST_CACHED = 4096
_MOST_STEPS = STEPS // 8


T = TypeVar("T")


def could_fit_empty(index: HostIndex, reservation: Reservation, request: Request) -> bool:
    return remembered(_most, index, reservation, request) == reservation.count


def remembered(
    work: Callable[[HostIndex, Reservation, Request], tuple[T, int]],
    index: HostIndex,
    reservation: Reservation,
    request: Request,
) -> T:
    """`work` also returns the steps that it took, which are charged each time."""
    index.catch_up()
    demand, known = request.demand, index.when_empty
    apart = [rule.by for rule in demand.anti_affinity if rule.workload == reservation.workload]
    fit = index.key_of(request.shape, request)
    key = work, fit, reservation.count, demand.together_by, demand.spread_by, demand.limit, *apart
    if key not in known:
        if len(known) > _MOST_CACHED:
            known.clear()
        known[key] = work(index, reservation, request)
    answer, steps = known[key]
    index.budget.spend(min(steps, _MOST_STEPS))
    return cast(T, answer)


def _most(index: HostIndex, reservation: Reservation, request: Request) -> tuple[int, int]:
    return EmptyHosts(index, reservation, request).answer()


class EmptyHosts:
    """`admitting` has the hosts that the demand may use, and `fits` what each could hold by its amounts."""

    def __init__(self, index: HostIndex, reservation: Reservation, request: Request) -> None:
        self._index, self._request, self._count = index, request, reservation.count
        self._rules = Rules(index, reservation)
        self._budget = Budget()
        self._budget.left = _MOST_STEPS
        self._port_counts = PortCounts(request.ports, self._budget)
        self._known: dict[Hashable, int] = {}
        demand = request.demand
        self.statuses = index.screen(request)
        self.admitting: Mask = self.statuses == OPEN
        for label in filter(None, (demand.together_by, demand.spread_by)):
            self.admitting &= index.domains(label) > 0
        on_one_host = min(self._count, demand.limit or self._count) if demand.strategy == "auto" else self._count
        self.fits: Integers = self.admitting * on_one_host
        for name, amount in request.amounts.items():
            self.fits = np.minimum(self.fits, index.columns.capacity_of(name) // amount)

    def answer(self) -> tuple[int, int]:
        """How many of its instances would fit, and the steps that it took to tell."""
        most = self._total(self.fits)
        if most and self._request.choosers:
            try:
                most = self._by_allocators(most)
            except OverBudget:
                self._budget.left = 0
        return most, _MOST_STEPS - self._budget.left + 10 + len(self._index.cell.hosts) // 50

    def _total(self, fits: Integers) -> int:
        demand, count = self._request.demand, self._count
        if self._request.scorer.shares:  # Its count is for each host.
            return count if (fits >= count).sum() >= (demand.limit or 1) else min(count - 1, int(fits.max()))
        domains = self._index.domains(demand.together_by) if demand.together_by else np.zeros(len(fits), np.int64)
        return min(count, int(self._rules.capacities(fits, domains).max()))

    def _by_allocators(self, at_most: int) -> int:
        """Devices, cores, nodes and ports can only lower the count. Mostly the first hosts settle that they do not."""
        columns, exact = self._index.columns, np.zeros_like(self.fits)
        slots = np.flatnonzero(self.fits)
        for asked, slot in enumerate(slots[np.argsort(columns.ranks[slots])].tolist(), 1):
            exact[slot] = min(self.fits[slot], self._fits_on(emptied(columns.hosts[slot])))
            if asked.bit_count() == 1 and self._total(exact) == at_most:
                break
        return self._total(exact)

    def _fits_on(self, host: Host) -> int:
        request = self._request
        self._budget.spend(10)
        ports = request.ports and self._port_counts.equivalence_key(host)
        if (key := (*(each.reads(host, request) for each in request.allocators), ports)) not in self._known:
            outcome = allocate(host, request)
            self._budget.spend(steps_of(host, request, outcome))
            if isinstance(outcome, Shortage) or self._count == 1:
                self._known[key] = int(not isinstance(outcome, Shortage))
            else:
                fits = count_fits(outcome, request, self._budget)
                self._known[key] = self._port_counts.fits(host, fits) if request.ports else fits
        return self._known[key]


def emptied(host: Host) -> Host:
    unbooked = replace(host, used=dict.fromkeys(host.capacity, 0), gpus_used={}, pinning=NO_PINNING, instances={})
    return replace(unbooked, unmanaged={}, ports={}, ports_bound=0, cordoned_gpus=())
