"""The host index: derived from a cell, and caught up with it only when a request needs it.

The index is told of each event that is applied or undone, and reads the hosts that they touched again. The columns log
which slots have changed, and each shape's ranking rescores only those logged since it was last used.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, get_args

import numpy as np

from hostfold.engine.budget import Budget
from hostfold.engine.placement.allocators import amounts, gpus, ports
from hostfold.engine.placement.filters import HOST_FILTERS, STATUS_OF
from hostfold.engine.placement.fit import allocate
from hostfold.engine.placement.index.columns import Columns
from hostfold.engine.placement.index.counts import (
    DomainCounts,
    InstanceCounts,
    InstanceGroups,
    KeyFunction,
    by_namespace,
)
from hostfold.engine.placement.index.kernels import ABSENT, NO_PROFILE, OPEN, Integers, Profile, Statuses
from hostfold.engine.placement.index.labels import LabelIndex
from hostfold.engine.placement.index.ranking import Ranking
from hostfold.engine.placement.model import Allocation, Allocator, Request, Shortage
from hostfold.engine.placement.scorers.stranding import Stranding, choose_gpu
from hostfold.events import limits
from hostfold.events.base import HostEvent, InstanceEvent
from hostfold.events.placement import MixLearned
from hostfold.events.reservations import PortEvent
from hostfold.events.unions import AnyEvent
from hostfold.events.values.selectors import terms_met_by
from hostfold.projections.cell import Cell
from hostfold.projections.hosts.state import Host
from hostfold.projections.reservations.state import Instance

_MOST_SHAPES = 1024
_MOST_SCORES = 24_000_000  # Over all shapes, at 10 bytes each.
_MOST_UNREAD = 1000
_MOST_ROWS = 3 * limits.RESOURCE_NAMES  # Past this, most are of resources that have gone.
_WITHOUT_COLUMNS = amounts, ports
_OF_HOSTS = frozenset(kind for kind in get_args(AnyEvent) if issubclass(kind, HostEvent))
_OF_INSTANCES = frozenset(kind for kind in get_args(AnyEvent) if issubclass(kind, InstanceEvent))


class HostIndex:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.budget = Budget()
        self.now = 0.0
        """That of the decision, which the cell learns only with its first event."""
        self.reset()

    def reset(self) -> None:
        self.columns = Columns()
        self.labels = LabelIndex()
        self._stranding: Stranding | None = None
        self._hosts_differ = False
        self._counts: dict[KeyFunction, InstanceCounts] = {}
        self._rankings: OrderedDict[Hashable, Ranking] = OrderedDict()
        self.when_empty: dict[Hashable, tuple[object, int]] = {}
        """The cache of `empty_cell.py`."""
        self._rebooked: set[str] = set()  # Hosts on which only instances have changed.
        self._stale = set(self.cell.hosts)
        self._stale_ports: set[tuple[str, str, int]] = set()

    def touch(self, event: Any) -> None:
        if type(event) in _OF_INSTANCES:
            self._rebooked.add(event.host)
            if self._counts or self.labels.follows_ports:
                self._touch_details(event)
            if len(self._rebooked) > _MOST_UNREAD:
                self.catch_up()
        elif type(event) in _OF_HOSTS:
            self._stale.add(event.host)
            if len(self._stale) > _MOST_UNREAD:
                self.catch_up()
        elif type(event) is MixLearned:
            self._rankings.clear()

    def catch_up(self) -> None:
        if self._stale or self._stale_ports:
            self._read_stale()
        for name in self._rebooked:
            self.columns.update(self.cell.hosts[name])
        self._rebooked.clear()

    def ranking(self, request: Request, *, loose: bool = False) -> Ranking:
        """A `loose` one is shared with requests that have no dynamic ports, so it must not learn of a lack of those."""
        self.catch_up()
        shape = request.loose_shape if loose else request.shape
        key = self.key_of(shape, request) if self.labels.required_terms else shape
        ranking = self._rankings.get(key)
        if ranking is None or self.columns.changed - ranking.seen > self.columns.changes_kept:
            return self._new_ranking(key, request)
        self._rankings.move_to_end(key)
        ranking.follow_changes()
        return ranking

    def key_of(self, shape: bytes, request: Request) -> Hashable:
        """Equal for requests of that shape that fit and rank hosts alike."""
        if required := self.labels.required_terms:
            return shape, frozenset(required.keys() & terms_met_by(request.demand.labels))
        return shape

    def allocate_at(
        self, ranking: Ranking, slot: int, request: Request, *, has_room: bool = False
    ) -> Allocation | Shortage:
        """On the host as it is now. It `has_room` for the amounts if the ranking has just said so."""
        outcome = allocate(self.cell.hosts[self.columns.hosts[slot].name], request, force=has_room)
        if request.choosers and type(outcome) is Allocation and outcome.gpus:
            choose_gpu(ranking.profile, self.columns, slot, outcome)
        return outcome

    def include(self, allocator: Allocator) -> None:
        if allocator not in _WITHOUT_COLUMNS and allocator not in self.columns.allocators:
            self.columns.include(allocator)
            self._rankings.clear()  # They hold arrays that may have been replaced.

    def by_domain(self, keys_of: KeyFunction, key: Hashable, label: str) -> DomainCounts:
        """What the instances in each domain count towards this tag. It is valid until the next change."""
        return self.instance_counts(keys_of).by_domain(key, label, self.labels)

    def by_slot(self, keys_of: KeyFunction, key: Hashable) -> Integers:
        """Likewise for each host."""
        return self.by_domain(keys_of, key, "host").counts[1:]

    def domains(self, label: str) -> Integers:
        """A number for each slot's value of the label, or 0 where it has none. By `host`, each has its own."""
        self.catch_up()
        return self.labels.domains(label, self.columns.size)[0]

    def instance_counts(self, keys_of: KeyFunction) -> InstanceCounts:
        self.catch_up()
        if keys_of not in self._counts:
            self._counts[keys_of] = InstanceCounts(keys_of, self.columns)
        return self._counts[keys_of]

    def instances_in(self, namespace: str) -> list[Instance]:
        """In no order."""
        self.catch_up()
        if not isinstance(groups := self._counts.get(by_namespace), InstanceGroups):
            groups = self._counts[by_namespace] = InstanceGroups(by_namespace, self.columns)
        return [self.cell.hosts[host].instances[key] for host, key in groups.members(namespace)]

    def _new_ranking(self, key: Hashable, request: Request) -> Ranking:
        for allocator in request.allocators:
            self.include(allocator)
        profile = self._profile_for(request)
        ranking = self._rankings[key] = Ranking(request, self.columns, self.screen(request), profile)
        if any(spec.static_port for spec in request.ports):
            self.labels.follow_ports(self.columns.hosts)
            barred = ranking.screened & self.labels.lacking_ports(request, self.columns.size)
            ranking.turn_down(np.flatnonzero(barred), "ports")
        while len(self._rankings) > min(_MOST_SHAPES, _MOST_SCORES // self.columns.size):
            self._rankings.popitem(last=False)
        return ranking

    def screen(self, request: Request) -> Statuses:
        """Each host's status apart from cordons: open, or the first filter that rejects it."""
        columns, named = self.columns, request.demand.hosts
        screen = np.full(columns.size, ABSENT, np.int8)
        slots = columns.status != ABSENT if named is None else [columns.slots[n] for n in named if n in columns.slots]
        screen[slots] = OPEN
        for each in HOST_FILTERS:
            if (rejected := each.rejects(self, request)) is not None:
                screen[rejected & (screen == OPEN)] = STATUS_OF[each]
        return screen

    def _profile_for(self, request: Request) -> Profile:
        lesson = self.cell.requests.lesson
        if not (lesson.shapes and request.scorer.learns):
            return NO_PROFILE
        if self._stranding is None or self._stranding.lesson is not lesson:
            if lesson.resource == "gpu":
                self.include(gpus)
            self._stranding = Stranding(lesson, self.columns, self.labels)
            self._rankings.clear()
        elif self._hosts_differ:
            self._stranding.read_filters(self.labels)
        self._hosts_differ = False
        return self._stranding.profile_for(request)

    def _touch_details(self, event: InstanceEvent) -> None:
        if isinstance(event, PortEvent):
            if self.labels.follows_ports:
                self._stale_ports.add((event.host, event.protocol, event.port))
            return
        for keys_of, counts in list(self._counts.items()):
            counts.unread.add((event.host, (event.namespace, event.reservation, event.instance)))
            if counts.is_neglected:
                del self._counts[keys_of]

    def _read_stale(self) -> None:
        if len(self.columns.rows) > _MOST_ROWS:
            self.reset()
        columns, hosts = self.columns, self.cell.hosts
        for name in self._stale:
            slot, host = columns.slots.get(name), hosts.get(name)
            if slot is not None and host is not None and host.description is columns.hosts[slot].description:
                columns.restate(host)
            else:
                self._replace_host(slot, host)
        self._rebooked -= self._stale
        self._stale.clear()
        for name, protocol, port in self._stale_ports:
            if host := hosts.get(name):
                self.labels.recheck_port(columns.slots[name], host, (protocol, port))
        self._stale_ports.clear()

    def _replace_host(self, slot: int | None, host: Host | None) -> None:
        if slot is not None:
            self.labels.remove(slot, self.columns.hosts[slot])
            self.columns.remove(slot)
        if host is not None:
            if host.capacity.get("gpu"):  # Reading a whole fleet at the first request for a GPU would be a long pause.
                self.include(gpus)
            self.labels.add(self.columns.add(host), host)
        self._hosts_differ = True
        self.when_empty.clear()
        self._rankings.clear()
