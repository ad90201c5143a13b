"""A request, and the terms in which placement talks to the allocator of each kind of resource."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from hostfold.events.values import ContainerPlacement, Demand, Placement, Port
from hostfold.events.values.ports import PortSpec
from hostfold.events.values.quantities import Units
from hostfold.events.values.selectors import Selector
from hostfold.projections.hosts.state import Host
from hostfold.projections.reservations.holdings import Draws, Holding, Shares
from hostfold.projections.reservations.views import placed_as

if TYPE_CHECKING:
    from hostfold.engine.placement.scorers.scorer import Scorer

Column = str | tuple[str, str]
"""A number that the index keeps for each host: what is free of a resource, or an allocator's own summary."""


class Need(NamedTuple):
    """A host can serve a request only if it has `amount` in `column`. If not, it is short of `cause`.

    A `late` need belongs to a stage after the amounts, and counts in a refusal only where those suffice.
    """

    column: Column
    amount: int
    cause: str
    late: bool = False


class Request(Struct, frozen=True):
    """A demand, parsed. Requests of one `shape` fit and rank hosts alike. `allocators` has those that it needs."""

    demand: Demand
    amounts: Units
    selector: Selector
    ports: tuple[PortSpec, ...]
    shape: bytes
    loose_shape: bytes
    """Without its dynamic ports, which hardly any host lacks."""
    scorer: "Scorer"
    allocators: tuple["Allocator", ...] = ()
    choosers: tuple["Allocator", ...] = ()
    """Those of the allocators that have something to choose, such as a GPU or a port."""


class Allocation(Struct, gc=False):
    """What one instance would take on a host. In a resize, what it has `held` counts as its own."""

    host: Host
    held: Holding | None = None
    gpus: Shares | None = None
    cores: Shares | None = None
    numa: Draws | None = None
    numa_node: int | None = None
    containers: dict[str, ContainerPlacement] | None = None
    ports: tuple[Port, ...] = ()

    def placement(self, number: int, request: Request, copy: int) -> Placement:
        """As a reply gives it: without resources, so that the most instances fit in one."""
        if self.gpus or self.cores or self.numa or request.demand.containers:
            return replace(placed_as(number, self.host.name, self.ports, self.holding(request), None, {}), copy=copy)
        return Placement(number, self.host.name, self.ports, copy=copy)

    def holding(self, request: Request) -> Holding:
        containers = self.containers
        if containers is None and request.demand.containers:
            containers = {container.name: ContainerPlacement([], {}) for container in request.demand.containers}
        return Holding(request.amounts, self.gpus, self.cores, self.numa, self.numa_node, containers)


class Shortage(NamedTuple):
    """Why a host cannot serve a request: the keys for `reasons`, and a sentence."""

    causes: tuple[str, ...]
    detail: str
    holder: tuple[str, str, int] | None = None
    """The instance that holds what is lacking. `detail` ends in "another reservation" in its place."""

    def told_to(self, namespace: str) -> str:
        """The sentence, which names a holder only to its own namespace."""
        if not self.holder or self.holder[0] != namespace:
            return self.detail
        return self.detail.removesuffix("another reservation") + "{}/{}, instance {}".format(*self.holder)


class Allocator(Protocol):
    """An allocator chooses what an instance gets of one kind of resource. It is a module with these members."""

    @property
    def SHORTAGE(self) -> tuple[str, str] | None:
        """If a host can lack this although the amounts suffice: the key for `reasons`, and "3 hosts <words>"."""

    def reads(self, host: Host, request: Request) -> Hashable:
        """All that `take` looks at of the host, by value. Hosts that are equal in this are asked once."""

    def is_used_by(self, request: Request) -> bool: ...

    def columns(self, host: Host) -> Iterable[tuple[Column, int]]:
        """The numbers that the index should keep for a host, from the first request that uses this kind."""

    def needs(self, request: Request) -> Iterable[Need]:
        """Conditions on those numbers, by which the index drops hosts that cannot fit."""

    def needs_tell_fits(self, request: Request) -> bool:
        """Whether dividing columns by needs gives `fits` exactly, so that no host has to be asked."""

    def repeats(self, allocation: Allocation, request: Request, most: int) -> int:
        """How many instances in a row, from 1 up to `most`, are sure to make the very choice of this allocation."""

    def take(self, allocation: Allocation, request: Request) -> Shortage | None:
        """Write the choice for one instance into the allocation, or say why there is none."""
