"""From the demand in a command to a `Request`.

Work that depends only on the demand is done once, and cached. The fields that tell one reservation of a kind from the
next need no parsing, and are no part of the cache's key.
"""

from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from hostfold.engine.placement.allocators import ALLOCATORS
from hostfold.engine.placement.allocators import amounts as plain_amounts
from hostfold.engine.placement.allocators.pods import pod_demand
from hostfold.engine.placement.filters import HOST_FILTERS
from hostfold.engine.placement.model import Request
from hostfold.engine.placement.scorers import SCORERS
from hostfold.events import limits
from hostfold.events.base import Reply
from hostfold.events.demands import AffinitySpec, ContainerSpec, Demanding, RunSpec
from hostfold.events.rejection import Rejection, quoted
from hostfold.events.values import Affinity, Container, Demand, Driver, Run
from hostfold.events.values.durations import parse_duration
from hostfold.events.values.ports import parse_ports
from hostfold.events.values.quantities import (
    WHOLE,
    Units,
    bound_of,
    from_thousandths,
    parse_quantities,
    to_number,
    to_numbers,
    to_units,
)
from hostfold.events.values.selectors import parse_selector

_FILTERED = [name for each in HOST_FILTERS for name in each.reads]
_SHAPING = attrgetter("resources", "hosts", "ports", "strategy", "pin", "numa", "containers", "scope", *_FILTERED)
_INDIVIDUAL = {"labels", "workload", "priority", "affinity", "anti_affinity", "run"}.difference(_FILTERED)
_COMMON = [name for name in Demand.__struct_fields__ if name not in _INDIVIDUAL and name in Demanding.__struct_fields__]
_DURATIONS = ("wait_timeout", "patience", "ttl", "time_limit", "stop_grace", "replace_after")
_DEFAULTS = Demand({})
_LONGEST_CACHED = 1024
_common_fields = attrgetter(*_COMMON)
_encode = msgspec.json.Encoder().encode


def prepare(command: Demanding[Reply]) -> Request:
    written = _encode(_common_fields(command))
    # A short range can stand for a thousand ports, which are too many to cache by the thousand.
    small = len(written) <= _LONGEST_CACHED and "-" not in "".join(command.ports)
    if command.run:
        request = (_prepare_cached if small else _prepare)(written, "container" if command.run.image else "process")
        demand = replace(request.demand, run=_run(command.run, request))
    else:
        request = _prepare_cached(written) if small else _prepare(written)
        demand = request.demand
    if command.labels or command.workload or command.priority:
        labels = command.labels or demand.labels
        demand = replace(demand, labels=labels, workload=command.workload, priority=command.priority)
    if command.affinity or command.anti_affinity:
        demand = replace(demand, affinity=_terms(command.affinity), anti_affinity=_terms(command.anti_affinity))
    return replace(request, demand=demand)


def request_of(demand: Demand) -> Request:
    """For a demand that has been recorded."""
    return request_for(demand, to_units(demand.resources))


def request_for(demand: Demand, amounts: Units) -> Request:
    """The demand's request, with these amounts in place of its own."""
    amounts = _checked(amounts)
    if demand.pin and "cpu" not in amounts:
        raise Rejection("invalid", "pin needs an amount of cpu")
    demand = replace(demand, resources=to_numbers(amounts))
    shape, selector, ports = _shape(demand), parse_selector(demand.selector), parse_ports(demand.ports)
    loose_shape = _shape(replace(demand, ports=[])) if ports and not any(port.choices for port in ports) else shape
    request = Request(demand, amounts, selector, ports, shape, loose_shape, SCORERS[demand.strategy])
    used = tuple(each for each in ALLOCATORS if each.is_used_by(request))
    return replace(request, allocators=used, choosers=tuple(each for each in used if each is not plain_amounts))


def _shape(demand: Demand) -> bytes:
    return blake2b(msgspec.json.encode(_SHAPING(demand), order="sorted"), digest_size=16).digest()


def _prepare(written: bytes, driver: Driver | None = None) -> Request:
    # Events leave out only the very object that is a field's default, so an equal one must not take its place.
    fields = zip(_COMMON, msgspec.json.decode(written), strict=True)
    stated = {name: _parsed(name, value) for name, value in fields if value != getattr(_DEFAULTS, name)}
    demand = replace(_DEFAULTS, driver=driver, **stated)
    if demand.stop_if_cut_off and (not driver or demand.replace_after == "never"):
        raise Rejection("invalid", "stop_if_cut_off needs run, and a replace_after other than never")
    if not demand.wait and (demand.wait_timeout is not None or demand.patience is not None):
        raise Rejection("invalid", "wait_timeout and patience need wait")
    if stated.get("patience") == "never":
        demand = replace(demand, patience=None, claims=False)
    if not demand.containers:
        return request_for(demand, parse_quantities(demand.resources))
    containers = _containers(demand)
    return request_for(replace(demand, containers=containers), pod_demand(containers))


def _parsed(field: str, written: Any) -> Any:
    if field in _DURATIONS and not (written == "never" and field in ("patience", "replace_after")):
        return parse_duration(written, field, positive=field in ("ttl", "time_limit"))
    return to_numbers(parse_quantities(written)) if field == "limits" else written


def _run(spec: RunSpec, request: Request) -> Run:
    if len(written := _encode(spec)) > limits.RUN_BYTES:
        raise Rejection("too_large", f"run can have at most {limits.RUN_BYTES:,} bytes of JSON")
    if not (spec.command[0] if spec.command else spec.image):
        raise Rejection("invalid", "run needs a command, or an image that has one")
    if twice := spec.env.keys() & spec.secrets:
        raise Rejection("invalid", f"{quoted(min(twice))} is in both env and secrets")
    if spec.ready and not any(port.target == spec.ready.port and port.protocol == "tcp" for port in request.ports):
        raise Rejection("invalid", f"ready checks {spec.ready.port}, the target of none of the TCP ports")
    return msgspec.json.decode(written, type=Run)


def _terms(written: list[AffinitySpec]) -> list[Affinity]:
    return [Affinity(each.workload) if each.by == "host" else Affinity(each.workload, each.by) for each in written]


def _containers(written: Demand) -> list[Container]:
    specs = msgspec.convert(written.containers, list[ContainerSpec])
    if written.resources:
        raise Rejection("invalid", "a demand has either containers or resources, not both")
    if len({spec.name for spec in specs}) < len(specs):
        raise Rejection("invalid", "two containers have the same name")
    return [Container(spec.name, to_numbers(_checked(parse_quantities(spec.resources))), spec.role) for spec in specs]


def _checked(amounts: Units) -> Units:
    """Without the zeros."""
    for name, amount in amounts.items():
        if amount >= bound_of(name):
            raise Rejection("invalid", f"the amount of {quoted(name)} is not below {to_number(name, bound_of(name))}")
    if amounts.get("gpu", 0) > WHOLE and amounts["gpu"] % WHOLE:
        gpus = from_thousandths(amounts["gpu"])
        raise Rejection("invalid", f"{gpus} of 'gpu' is neither a share below 1 nor a whole number of devices")
    return {name: amount for name, amount in amounts.items() if amount}


_prepare_cached = lru_cache(maxsize=4096)(_prepare)
