"""Placement's short cuts give the right counts, and its work is bounded in a way that no cache changes."""

import random

import msgspec
import pytest

from hostfold.engine import budget
from hostfold.engine.deciding.cell_engine import CellEngine
from hostfold.engine.deciding.registry import handle
from hostfold.engine.placement import scan
from hostfold.engine.placement.allocators.ports import Chooser
from hostfold.events.codec.decoding import decode_command
from hostfold.events.reservations import Candidates
from tests.engine.driver import Driver

WIDE_RANGES = [f"{port}-{port + 30_000}:80" for port in range(1, 1025)]


def spent(engine, **command):
    """The steps and the reply of a command that is then taken back."""
    decision = engine.begin("probe", 0)
    reply = handle(decision, decode_command(msgspec.json.encode({"id": "probe", **command})))
    decision.rollback_to(decision.start)
    return budget.STEPS - decision.budget.left, reply


def engine_of(cell):
    return cell.simulation.decider.engines["default"]


def put_uneven(cell, chance, hosts, nodes):
    for number in range(hosts):
        numa = [
            {"cores": f"{4 * at}-{4 * at + chance.randint(0, 3)}", "resources": {"memory": chance.randint(4, 24)}}
            for at in range(nodes)
        ]
        cell.granted("put_host", host=f"h{number}", numa=numa, dynamic_ports="100-119")


def any_aligned(chance):
    numa = chance.choice(["best-effort", "restricted", "single-numa-node"])
    if chance.random() < 0.5:
        resources = {"cpu": chance.choice([0.5, 1, 1, 2, 5]), "memory": chance.randint(1, 6)}
        return {"resources": resources, "pin": True, "numa": chance.choice([numa, "none"])}
    roles = chance.choices(["app", "app", "init", "sidecar"], k=chance.randint(1, 4))
    sizes = chance.choices([1, 1, 2, 3, 15], k=4)
    containers = [{"name": f"c{n}", "role": role, "resources": {"memory": sizes[n]}} for n, role in enumerate(roles)]
    return {"containers": containers, "scope": "container", "numa": numa}


def assert_total_is_what_fits(cell, demand):
    total = cell.granted("candidates", **demand)["total"]
    assert cell.send("reserve", reservation="all", count=1000, dry_run=True, **demand)["fits"] == total, demand


def test_runs_of_pods_and_whole_cores_count_as_one_by_one():
    chance = random.Random(1)
    for _ in range(60):
        cell = Driver()
        put_uneven(cell, chance, 1, chance.randint(1, 5))
        for number in range(3):
            assert_total_is_what_fits(cell, any_aligned(chance))
            cell.send("reserve", reservation=f"r{number}", **any_aligned(chance))


def test_ports_count_as_one_by_one():
    chance = random.Random(2)
    specs = [
        "80",
        "81/udp",
        "1-9:80",
        "5-14:80",
        "20-24:80",
        "7:80",
        "10.0.0.1:1-30:80",
        "0.0.0.0:8-22:80",
        "[::1]::80",
    ]
    for _ in range(150):
        cell = Driver()
        ips = chance.sample(["10.0.0.1", "10.0.0.2", "10.0.0.3", "::1", "0.0.0.0"], chance.randint(0, 3))
        reserved = chance.sample(["3-4", "12", "13-15/udp"], chance.randint(0, 2))
        cell.granted("put_host", host="h", ips=ips, dynamic_ports="10-21", reserved_ports=reserved)
        for number in range(3):
            assert_total_is_what_fits(cell, {"ports": chance.sample(specs, chance.randint(1, 3))})
            cell.send("reserve", reservation=f"r{number}", ports=chance.sample(specs, 2))


def test_a_host_without_dynamic_ports_is_passed_over_only_by_requests_for_one():
    cell = Driver()
    cell.granted("put_host", host="small", resources={"cpu": 8}, dynamic_ports="100")
    cell.granted("put_host", host="large", resources={"cpu": 64})
    replies = [
        cell.granted("reserve", reservation=f"r{number}", resources={"cpu": 1}, ports=ports)
        for number, ports in enumerate([["80"], ["80"], [], ["80"], ["80/udp"], []])
    ]
    hosts = [reply["placements"][0]["host"] for reply in replies]
    assert hosts == ["small", "large", "small", "large", "small", "small"]


def test_wide_ranges_are_counted_once_for_hosts_with_addresses_of_their_own():
    cell = Driver()
    for number in range(40):
        cell.granted("put_host", host=f"h{number}", ips=[f"10.0.{number}.1", f"10.0.{number}.2"])
    steps, reply = spent(engine_of(cell), type="candidates", ports=WIDE_RANGES)
    assert reply.total == 40 * 2 * (31_024 // 1024)
    assert steps < 20_000


def test_a_run_of_held_ports_is_not_walked_for_each_new_one(monkeypatch):
    cell = Driver()
    cell.granted("put_host", host="h")
    cell.granted("reserve", reservation="a", count=2000, ports=["80"])
    cell.granted("release", reservation="a", instances=list(range(1000)))
    asked, is_free = [], Chooser._is_free
    monkeypatch.setattr(Chooser, "_is_free", lambda *port: asked.append(port) or is_free(*port))
    cell.granted("reserve", reservation="b", count=500, ports=["80"])
    assert len(asked) < 20 * 500


def test_auto_asks_few_hosts_and_takes_the_same(monkeypatch):
    chance, cell = random.Random(3), Driver()
    put_uneven(cell, chance, 30, 4)
    small = {"resources": {"memory": 1}, "numa": "best-effort"}
    auto = {"type": "reserve", "reservation": "a", "workload": "w", "strategy": "auto"}
    few, _ = spent(engine_of(cell), **auto, **small)
    assert 10 * few < spent(engine_of(cell), type="candidates", **small)[0]
    for number in range(20):
        command = auto | any_aligned(chance) | {"count": chance.randint(1, 6), "limit": chance.choice([0, 2])}
        with monkeypatch.context() as patched:
            patched.setattr(scan.HostScan, "shortlist", lambda *_: None)
            _, expected = spent(engine_of(cell), **command)
        assert spent(engine_of(cell), **command)[1] == expected
        cell.send(**command | {"reservation": f"r{number}"})


@pytest.mark.parametrize("nodes", [2, 10], ids=["ordinary", "demanding"])
@pytest.mark.slow
def test_a_restarted_decider_charges_the_same(nodes):
    chance, cell = random.Random(nodes), Driver()
    put_uneven(cell, chance, 6, nodes)
    ports = [[], [], ["80"], ["80:80"], ["1-17:1-17"], ["1-17"]]
    demands = [
        any_aligned(chance) | {"ports": chance.choice(ports), "strategy": chance.choice(["pack", "auto"])}
        for _ in range(10)
    ]
    for number in range(100):
        demand = chance.choice(demands)
        for command in ({"type": "reserve", "reservation": "a", "count": 2}, {"type": "candidates"}):
            assert spent(engine_of(cell), **command, **demand) == spent(CellEngine(cell.cell), **command, **demand)
        cell.send("reserve", reservation=f"r{number}", **demand)
        cell.send("release", reservation=f"r{chance.randint(0, number)}")


def test_a_reader_of_a_projection_is_bounded_and_gets_a_new_budget_each_time():
    cell = Driver()
    for number in range(3):
        cell.granted("put_host", host=f"h{number}", cores=dict.fromkeys(range(4096), 100))
    engine = CellEngine(cell.cell)
    assert engine.answer(Candidates(id="q", resources={"cpu": 1}, pin=True)).error == "too_large"
    assert engine.answer(Candidates(id="q", resources={"cpu": 1})).total == 3 * 409_600


def test_an_atomic_of_reads_is_bounded():
    cell = Driver()
    for number in range(100):
        cell.granted("put_host", host=f"h{number}", resources={"cpu": 1})
    assert cell.error("atomic", commands=[{"type": "idlest_host"}] * 2000) == "too_large"


def test_a_workload_cannot_want_too_many_ports_or_events():
    cell = Driver()
    ten_ports = {"workload": "w", "template": {"ports": ["1-10"]}}
    cell.granted("put_workload", replicas=10_000, dry_run=True, **ten_ports)
    eleven_ports = {"workload": "w", "template": {"ports": ["1-11"]}}
    assert cell.error("put_workload", replicas=10_000, **eleven_ports) == "too_large"
    assert (
        cell.error("put_workload", workload="w", replicas=10_000, template={"selector": "k=" + "v" * 7000})
        == "too_large"
    )
    cell.granted("put_workload", replicas=1, **eleven_ports)
    assert cell.error("put_autoscaler", autoscaler="a", workload="w", max=10_000) == "too_large"
    cell.granted("put_workload", **ten_ports)
    cell.granted("put_autoscaler", autoscaler="a", workload="w", max=10_000)
    assert cell.error("put_workload", **eleven_ports) == "too_large"


def test_an_atomic_cannot_order_replicas_without_end():
    workloads = [{"type": "put_workload", "workload": f"w{n}", "replicas": 10_000, "template": {}} for n in range(10)]
    assert Driver().error("atomic", commands=workloads) == "too_large"
