"""Agents that die, pause and are cut off, and a log that goes back in time."""

import json
import os
import shutil
import signal
import time

import pytest

from hostfold.agent.cgroups import Cgroups
from hostfold.events import Release
from tests.agent.helpers import cluster_on, free_port, is_alive, shell
from tests.servers import HOSTFOLD, running, serving, wait_for
from tools.kafka import LocalKafka


def gated(name, **fields):
    """It notes its pid, and exits with 3 once the test makes the file `name.go`."""
    return shell(f"echo $$ >> {name}; until [ -e {name}.go ]; do sleep 0.05; done; echo bye; exit 3", **fields)


def let_end(cluster, name):
    (cluster.folder / f"{name}.go").touch()
    wait_for(lambda: not is_alive(cluster.pid(name)), f"{name} to end")


def test_killing_the_agent_disturbs_nothing_and_loses_no_exit_code(cluster_on_each_log):
    cluster = cluster_on_each_log
    agent = cluster.agent()
    for name in ("short", "long"):
        cluster.submit(name, gated(name))
        cluster.until_running(name)
    agent.stop(signal.SIGKILL)
    let_end(cluster, "short")
    agent = cluster.agent()
    assert cluster.outcome("short").exits[0].exit_code == 3
    assert agent.stop() == 0
    cluster.agent()
    assert is_alive(cluster.pid("long"))
    let_end(cluster, "long")
    assert cluster.outcome("long").exits[0].exit_code == 3
    assert (len(cluster.lines("short")), len(cluster.lines("long")), cluster.output()) == (1, 1, "bye\n")


def test_a_start_that_was_cut_short_leaves_nothing(cluster):
    cluster.agent().stop()
    state = cluster.state_dir()
    cgroup = Cgroups(f"hostfold-{(state / 'id').read_text()}").named("half")
    cgroup.create()
    for folder in (folders := [state / "instances/half", state / "work/half"]):
        folder.mkdir()
    cluster.agent()
    assert not any(path.exists() for path in (*folders, *cgroup.paths))


def test_after_a_reboot_what_was_running_has_failed(cluster):
    agent = cluster.agent()
    cluster.submit("job", gated("job"))
    cluster.until_running("job")
    agent.stop(signal.SIGKILL)
    (path,) = cluster.state_dir().glob("instances/*/record")
    record = json.loads(path.read_text())
    os.kill(record["pid"], signal.SIGKILL)
    os.kill(cluster.pid("job"), signal.SIGKILL)
    with running("sleep", "60") as stranger:  # It has the supervisor's pid in the new boot.
        path.write_text(json.dumps(record | {"boot": "earlier", "pid": stranger.popen.pid}))
        cluster.agent()
        found = cluster.outcome("job")
        assert (found.outcome, found.exits[0].message) == ("failed", "its host was restarted")
        assert stranger.popen.poll() is None


def test_a_pause_past_the_ttl_and_then_past_replace_after(cluster):
    agent = cluster.agent("h1", "--ttl", "3")  # With less, two slow beats on a busy machine would stop "once" early.
    cluster.submit("kept", gated("kept"))
    cluster.submit("moved", gated("moved"), replace_after=2)
    cluster.submit("once", gated("once"), replace_after=2, stop_if_cut_off=True)
    kept, moved, once = map(cluster.pid, ("kept", "moved", "once"))
    cluster.until_running("once")
    cluster.agent("h2")

    agent.send_signal(signal.SIGSTOP)
    wait_for(lambda: cluster.host().lost, "the host to be lost")
    cluster.lines("once", 2)
    assert not is_alive(once)
    cluster.lines("moved", 2)
    assert is_alive(moved)

    agent.send_signal(signal.SIGCONT)
    wait_for(lambda: not is_alive(moved) and not cluster.host().lost, "the old copy to be stopped")
    assert is_alive(kept)
    assert [each.reservation for each in cluster.host().instances] == ["kept"]
    assert [each.host for each in cluster.placements("moved")] == ["h2"]


def test_an_outage_of_the_server_stops_nothing(log_url, cell):
    listen = "--listen", f"127.0.0.1:{free_port()}"
    with serving(log_url, *listen, "--partitions", "1") as server, cluster_on(server.url, cell) as cluster:
        cluster.agent("h1", "--ttl", "4")
        for name in ("short", "long"):
            cluster.submit(name, gated(name), replace_after=4)
            cluster.until_running(name)
        server.stop()
        let_end(cluster, "short")
        time.sleep(8.1)
        with serving(log_url, *listen):
            assert cluster.outcome("short").exits[0].exit_code == 3
            assert is_alive(cluster.pid("long"))
            let_end(cluster, "long")
            assert [each.exit_code for each in cluster.outcome("long").exits] == [3]


@pytest.fixture
def broker():
    with LocalKafka() as broker:
        yield broker


def test_an_outage_of_the_broker_stops_nothing(broker, cell):
    log = f"kafka://{broker.bootstrap}"
    with serving(log, "--partitions", "1"), cluster_on(log, cell) as cluster:
        cluster.agent("h1", "--ttl", "3")
        for name in ("short", "long"):
            cluster.submit(name, gated(name), replace_after=2)
            cluster.until_running(name)
        with broker.frozen(0):
            let_end(cluster, "short")
            time.sleep(6)
        assert [each.exit_code for each in cluster.outcome("short").exits] == [3]
        assert is_alive(cluster.pid("long"))
        let_end(cluster, "long")
        assert [each.exit_code for each in cluster.outcome("long").exits] == [3]


def test_after_a_restore_nothing_is_stopped_or_run_again(tmp_path, cell):
    log, backup, listen = tmp_path / "log.db", tmp_path / "backup.db", ("--listen", f"127.0.0.1:{free_port()}")
    with serving(log, *listen) as server, cluster_on(server.url, cell) as cluster:
        agent = cluster.agent("h1", "--ttl", "3")
        cluster.submit("done", gated("done"), resources={"cpu": 4})
        cluster.submit("queued", gated("queued"), wait=True)
        cluster.until_running("done")
        with running(HOSTFOLD, "backup", backup, "--log", log) as copying:
            assert copying.popen.wait(30) == 0
        let_end(cluster, "done")
        cluster.until_running("queued")
        cluster.submit("later", gated("later"))
        cluster.until_running("later")
        server.stop()
        shutil.copy(backup, restored := tmp_path / "restored.db")

        with serving(restored, *listen):
            assert cluster.outcome("done").exits[0].exit_code == 3
            cluster.until_running("queued")
            wait_for(lambda: cluster.host().unmanaged == {"cpu": 1}, "the difference to be shown")
            assert "default/later[0] runs on, but is not booked" in agent.output
            agent.stop()
            cluster.agent("h1", "--ttl", "3")
            let_end(cluster, "queued")
            assert cluster.outcome("queued").exits[0].exit_code == 3
            assert is_alive(cluster.pid("later"))
            assert [len(cluster.lines(name)) for name in ("done", "queued", "later")] == [1, 1, 1]
            let_end(cluster, "later")
            wait_for(lambda: not cluster.host().unmanaged, "its room to be free")


def test_a_gpu_is_not_used_until_its_last_holder_has_gone(cluster):
    cluster.agent("h1", "--resources", "gpu=1")
    cluster.submit("old", shell("trap '' TERM; echo $$ > old; sleep 60"), resources={"gpu": 1}, stop_grace=1)
    old = cluster.pid("old")
    cluster.send(Release(reservation="old", host="h1"))
    assert cluster.run("new", shell(f"! kill -0 {old}"), resources={"gpu": 1}).exit_code == 0


def test_two_agents_under_one_name(cluster):
    first = cluster.agent("h1", "--ttl", "2")
    for state, complaint in (("h1", "another agent is using the state directory"), ("b", "another agent serves")):
        second = cluster.agent("h1", state=state, ready=False)
        assert second.popen.wait(30) == 2
        assert complaint in second.output
    cluster.submit("job", gated("job"))
    cluster.until_running("job")

    first.send_signal(signal.SIGSTOP)
    wait_for(lambda: cluster.host().lost, "the host to be lost")
    cluster.agent("h1", state="b")
    assert "no record of it" in cluster.outcome("job").exits[0].message
    first.send_signal(signal.SIGCONT)
    assert first.popen.wait(30) == 2
    assert not is_alive(cluster.pid("job"))
    assert len(cluster.lines("job")) == 1
