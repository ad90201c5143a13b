"""Slots by label, taint and port, so that a filter visits distinct values and not hosts."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import chain
from typing import TypeVar

import numpy as np

from hostfold.engine.placement.allocators import ports
from hostfold.engine.placement.index.kernels import Integers, Mask
from hostfold.engine.placement.model import Request
from hostfold.events.values.selectors import Requirement, Selector, is_tolerated
from hostfold.projections.hosts.state import Host

K = TypeVar("K")
V = TypeVar("V")

_LABELS_KEPT = 32
_SELECTORS_KEPT = 64


class LabelIndex:
    def __init__(self) -> None:
        self.follows_ports = False
        """Whether held ports are followed. Only a request for a static one needs that."""
        self.required_terms: dict[str, set[int]] = {}
        """Those of any host's `require_any`."""
        self._labels: dict[str, dict[str, set[int]]] = {}
        self._taints: dict[str, set[int]] = {}
        self._domains: dict[str, tuple[Integers, int]] = {}
        self._unselected: dict[bytes, Mask] = {}
        self._reserved_ports: dict[tuple[str, range], set[int]] = {}
        self._by_barrier: dict[ports.Barrier, set[int]] = {}
        self._barriers: dict[int, dict[tuple[str, int], list[ports.Barrier]]] = {}

    def add(self, slot: int, host: Host) -> None:
        self._describe(slot, host, present=True)
        for port in host.ports if self.follows_ports else ():
            self.recheck_port(slot, host, port)

    def remove(self, slot: int, host: Host) -> None:
        self._describe(slot, host, present=False)
        for barrier in chain.from_iterable(self._barriers.pop(slot, {}).values()):
            _set_member(self._by_barrier, barrier, slot, present=False)

    def recheck_port(self, slot: int, host: Host, port: tuple[str, int]) -> None:
        known = self._barriers.setdefault(slot, {})
        for barrier in known.pop(port, ()):
            _set_member(self._by_barrier, barrier, slot, present=False)
        if port in host.ports:
            known[port] = ports.barriers_on(host, *port)
            for barrier in known[port]:
                _set_member(self._by_barrier, barrier, slot, present=True)

    def follow_ports(self, hosts: dict[int, Host]) -> None:
        if not self.follows_ports:
            self.follows_ports = True
            for slot, host in hosts.items():
                for port in host.ports:
                    self.recheck_port(slot, host, port)

    def unselected(self, selector: Selector, size: int) -> Mask:
        """Many shapes have one selector, so the mask is shared, and read-only."""
        digest = blake2b(repr(selector).encode()).digest()  # The selector itself can take megabytes.
        if digest not in self._unselected:
            if len(self._unselected) >= _SELECTORS_KEPT:
                self._unselected.clear()
            unselected = self._unselected[digest] = np.zeros(size, np.bool_)
            for requirement in selector:
                unselected |= self._passing(requirement, size) == requirement.negated
            unselected.flags.writeable = False
        return self._unselected[digest]

    def untolerated(self, tolerations: Iterable[str], size: int) -> Mask:
        accepted = set(tolerations)
        return _mask((slots for taint, slots in self._taints.items() if not is_tolerated(taint, accepted)), size)

    def domains(self, label: str, size: int) -> tuple[Integers, int]:
        """The number of each slot's domain, and one more than the highest."""
        if label not in self._domains:
            if len(self._domains) >= _LABELS_KEPT:
                self._domains.clear()
            numbers = np.arange(1, size + 1) if label == "host" else np.zeros(size, np.int64)
            for number, slots in enumerate(() if label == "host" else self._labels.get(label, {}).values(), 1):
                numbers[list(slots)] = number
            self._domains[label] = numbers, int(numbers.max()) + 1
        return self._domains[label]

    def lacking_ports(self, request: Request, size: int) -> Mask:
        """Hosts that the request's static ports plainly rule out. The check of fit finds any others."""
        held = (self._by_barrier.get(barrier, ()) for spec in request.ports for barrier in ports.barriers_to(spec))
        reserved = (
            slots
            for (protocol, numbers), slots in self._reserved_ports.items()
            if any(spec.protocol == protocol and (spec.static_port or 0) in numbers for spec in request.ports)
        )
        return _mask(chain(held, reserved), size)

    def _passing(self, requirement: Requirement, size: int) -> Mask:
        by_value = self._labels.get(requirement.key, {})
        values = requirement.values if requirement.test == "in" else filter(requirement.passes, by_value)
        return _mask((by_value.get(value, ()) for value in values), size)

    def _describe(self, slot: int, host: Host, present: bool) -> None:
        self._domains.clear()
        self._unselected.clear()
        for key, value in host.description.labels.items():
            _set_member(self._labels.setdefault(key, {}), value, slot, present)
            if not self._labels[key]:
                del self._labels[key]
        for taint in host.description.taints:
            _set_member(self._taints, taint, slot, present)
        for term in host.description.require_any:
            _set_member(self.required_terms, term, slot, present)
        for reserved in host.network.reserved:
            _set_member(self._reserved_ports, reserved, slot, present)


def _set_member(sets: dict[K, set[V]], key: K, member: V, present: bool) -> None:
    if present:
        sets.setdefault(key, set()).add(member)
    elif key in sets:
        sets[key].discard(member)
        if not sets[key]:
            del sets[key]


def _mask(groups: Iterable[Iterable[int]], size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[np.fromiter(chain.from_iterable(groups), np.int64)] = True
    return mask
