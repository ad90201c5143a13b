"""Choosing a host for each instance of a reservation in turn. It only reads the cell."""

from collections.abc import Iterator, Sequence

import numpy as np

from hostfold.engine.placement.filters import live_filters
from hostfold.engine.placement.filters.affinity import AFFINITY, Rules
from hostfold.engine.placement.filters.filter import LiveFilter
from hostfold.engine.placement.index import kernels
from hostfold.engine.placement.index.host_index import HostIndex
from hostfold.engine.placement.index.kernels import Integers, Mask
from hostfold.engine.placement.index.ranking import Ranking
from hostfold.engine.placement.model import Allocation, Request
from hostfold.engine.placement.scan import HostScan, has_slow_refusals
from hostfold.events import limits
from hostfold.events.rejection import Rejection
from hostfold.projections.reservations.state import Reservation


def plan(
    index: HostIndex, request: Request, reservation: Reservation, count: int, within: Mask | None = None
) -> Iterator[Allocation | None]:
    """An allocation for each instance, or None where the next does not fit. Book each before asking for the next."""
    if request.scorer.keys is None and within is None and not (request.choosers and has_slow_refusals(index, request)):
        while allocation := _from_ranking(index, request, reservation):
            yield allocation
            if not (count := count - 1):
                return
        if index.ranking(request).best < 0:
            yield None
            return
    scan = HostScan(index, request, reservation, within)
    if scan.rules.together:
        scan.open &= _best_domain(scan, wanted_together(scan, count))
    else:
        scan.shortlist(count)
    yield from (_by_shares if request.scorer.shares else _by_keys)(scan, count)


def _from_ranking(index: HostIndex, request: Request, reservation: Reservation) -> Allocation | None:
    """On the best host of the cached ranking. If a live filter rejects that one, it takes a scan to find another.

    Fewer rankings are cheaper to keep, so the request gets its own only once a host has refused it.
    """
    ranking, filters = index.ranking(request, loose=True), live_filters(index.cell, reservation.demand)
    has_rules = filters or (index.cell.workloads and reservation.key in index.cell.workloads)
    while (slot := _best_allowed(index, ranking, reservation, filters) if has_rules else ranking.best) >= 0:
        outcome = index.allocate_at(ranking, slot, request, has_room=True)
        if isinstance(outcome, Allocation):
            return outcome
        ranking = index.ranking(request)
        ranking.turn_down([slot], outcome.causes[0])
    return None


def _best_allowed(index: HostIndex, ranking: Ranking, reservation: Reservation, filters: Sequence[LiveFilter]) -> int:
    slot = ranking.best
    if AFFINITY in filters or reservation.key in index.cell.workloads:  # In a busy cell, mostly there are only claims.
        rules = Rules(index, reservation)
        slot = -1 if rules.together else rules.best_by_one_rule(ranking)
    return -1 if slot < 0 or any(each.rejects(index, reservation, slot) for each in filters) else slot


def wanted_together(scan: HostScan, count: int) -> int:
    """How many instances the chosen domain should hold. A workload's first replica chooses for them all."""
    cell, key = scan.index.cell, scan.reservation.key
    is_first = key in cell.workloads and key not in cell.reservations and scan.rules.together
    return max(count, cell.workloads[key].replicas) if is_first else count


def _best_domain(scan: HostScan, count: int) -> Mask:
    """That of the best host among those with room for all, or else among those that come closest.

    Replicas may follow as room comes free, so for them a domain that is too small even when empty comes last.
    """
    domains, fits = scan.rules.shared_domains(), scan.fits
    merit = np.minimum(scan.rules.capacities(fits, domains), count)
    if count > scan.reservation.count and merit.max() < count:
        merit += count * ((merit > 0) & (scan.rules.capacities(fits_when_empty(scan, count), domains) >= count))
    slots = scan.in_order(np.flatnonzero((merit[domains] == merit.max()) & (fits > 0)))
    chosen: Mask = domains == (domains[slots[0]] if len(slots) else -1)
    return chosen


def fits_when_empty(scan: HostScan, most: int) -> Integers:
    """By their amounts, how many instances the hosts that it may use could hold."""
    fits: Integers = scan.eligible() * most
    for name, amount in scan.request.amounts.items():
        fits = np.minimum(fits, scan.columns.capacity_of(name) // amount)
    return fits


def _by_keys(scan: HostScan, count: int) -> Iterator[Allocation | None]:
    order = _Order(scan)
    while (slot := order.first()) >= 0:
        if allocation := scan.allocate_at(slot):
            yield allocation
            if not (count := count - 1):
                return
            order.note_booked(slot)
        else:
            order.open[slot] = False
    yield None


class _Order:
    """The hosts' keys, kept up to date through one reservation's bookings."""

    def __init__(self, scan: HostScan) -> None:
        self._scan = scan
        self._keys = scan.keys()
        self._exclusive = scan.rules.exclusive
        self._spread = scan.index.domains(label) if (label := scan.request.demand.spread_by) else None
        self._table = np.array([key.values for key in self._keys], np.float64)
        self.open = scan.open.copy()
        for key in self._keys:
            if key.bound < np.inf:
                self.open &= key.values < key.bound

    def first(self) -> int:
        return kernels.for_size(len(self.open)).find_first(self._table, self.open)

    def note_booked(self, slot: int) -> None:
        scan = self._scan
        for row, key in enumerate(self._keys):
            if key.step:
                self._table[row, slot] += key.step
                self.open[slot] &= self._table[row, slot] < key.bound
        if scan.scorer.keys is None:
            scan.ranking = scan.index.ranking(scan.request)
            self._table[-2, slot] = scan.ranking.scores[slot]
            self.open[slot] &= self._table[-2, slot] < np.inf
        if self._spread is not None:
            self._table[0] += self._spread == self._spread[slot]
        for domains in self._exclusive:
            if domains[slot]:
                self.open &= domains != domains[slot]


def _by_shares(scan: HostScan, count: int) -> Iterator[Allocation | None]:
    """`limit` is how many hosts get their share. By default it is all that pass the filters, full ones too."""
    assert scan.scorer.shares
    shares, screened = scan.scorer.shares(scan, count), scan.ranking.screened
    wanted = scan.request.demand.limit or max(1, int(screened.sum()))
    slots = scan.in_order(np.flatnonzero(screened & (scan.fits * scan.open >= shares)))[:wanted]
    taking = slots[shares[slots] > 0]
    clash = any(np.bincount(domains[taking])[1:].max(initial=0) > 1 for domains in scan.rules.exclusive)
    if len(slots) < wanted or clash:
        yield None
        return
    if shares[slots].sum() > limits.INSTANCES:
        raise Rejection("too_large", f"that is {shares[slots].sum():,} instances; the limit is {limits.INSTANCES:,}")
    for slot in np.repeat(slots, shares[slots]).tolist():
        yield scan.allocate_at(slot)
