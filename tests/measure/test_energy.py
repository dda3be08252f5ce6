import os
import threading
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
from measure.measuring import ADD, IMUL, needs_x86_linux, table_of

from cyclecast.cli.main import main
from cyclecast.errors import CyclecastError
from cyclecast.labels.table import read_table
from cyclecast.measure.campaign import Settings, measure_table
from cyclecast.measure.host import rapl
from cyclecast.measure.host.energy import EnergyMeter, EnergySettings
from cyclecast.measure.host.job import Job, Stub
from cyclecast.measure.host.rapl import Rapl
from cyclecast.measure.host.runner import Runner

IDLE_WATTS, PERIOD = 0.5, 0.001


def zone(root, folder, name, microjoules=0, wraps_at=10**9):
    path = root / folder
    path.mkdir()
    for file, text in {"name": name, "max_energy_range_uj": wraps_at, "energy_uj": microjoules}.items():
        (path / file).write_text(f"{text}\n")
    return path / "energy_uj"


class Machine:
    """The law: idle power all the time, and so many nanojoules for each execution of the block."""

    def __init__(self, nanojoules):
        self.nanojoules, self.work_joules = nanojoules, 0.0

    def joules(self, now):
        return IDLE_WATTS * now + self.work_joules

    def repeat(self, job, repeats, cpu_seconds):
        executions = 2 * 8 * job.fewer.offset  # two calls of eight rounds
        self.work_joules += repeats * (executions * self.nanojoules + 7000) / 1e9  # the harness draws too
        time.sleep(0.01)


@contextmanager
def live(counter, joules, wraps_at):
    """Make `counter` a pipe that moves once a period and wraps, like RAPL. Yields the readings."""
    readings, stop, fresh = [], threading.Event(), counter.with_name("next")

    def renew():
        os.mkfifo(fresh)
        fresh.replace(counter)

    def serve():
        tick, value = 0, 0
        while not stop.is_set():
            with counter.open("w") as pipe:
                renew()  # so that each reader gets exactly one answer
                if (now := time.perf_counter() // PERIOD) != tick:
                    tick, value = now, int(1e6 * joules(now * PERIOD)) % wraps_at
                readings.append(value)
                pipe.write(f"{value}\n")

    renew()
    server = threading.Thread(target=serve, daemon=True)
    server.start()
    try:
        yield readings
    finally:
        stop.set()
        last_reader = os.open(counter, os.O_RDONLY | os.O_NONBLOCK)
        server.join(10)
        os.close(last_reader)


def test_energy_follows_the_law_across_wraps(tmp_path):
    machine, wraps_at = Machine(nanojoules=40), 15_000_000
    zone(tmp_path, "intel-rapl:0", "package-0")
    zone(tmp_path, "intel-rapl:0:0", "core")
    zone(tmp_path, "intel-rapl:1", "package-1")
    counter = zone(tmp_path, "intel-rapl:1:0", "core", wraps_at=wraps_at)
    job = Job(b"", Stub(100, b""), Stub(200, b""), extra_executions=100, entries=1)
    with live(counter, machine.joules, wraps_at) as readings:
        meter = EnergyMeter(EnergySettings("core", repeats=5, seconds=0.3, powercap=tmp_path), package=1)
        energy = meter.measure(machine, job, cycles=15)
    assert sum(later < earlier for earlier, later in pairwise(readings)) >= 3
    assert energy.nj == pytest.approx(40, rel=0.02)
    assert energy.idle_w == pytest.approx(IDLE_WATTS, rel=0.2)
    assert 0.3 < energy.period_ms < 15
    assert (energy.source, energy.domain, energy.idle_policy, energy.repeats) == (
        "rapl",
        "core",
        "subtracted",
        5,
    )


@needs_x86_linux
def test_a_campaign_records_energy_beside_cycles(tmp_path, monkeypatch):
    """Here real blocks run, and the law is 20 W for each second of CPU time that the runner's forks use."""
    spent, real_repeat = [0.0], Runner.repeat

    def metered(runner, *given, **named):
        real_repeat(runner, *given, **named)
        ticks = Path(f"/proc/{runner._process.pid}/stat").read_text().split()[15:17]
        spent[0] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    monkeypatch.setattr(Runner, "repeat", metered)
    monkeypatch.setattr("cyclecast.measure.host.pool.package_of", lambda core: 0)
    counter = zone(tmp_path, "intel-rapl:0", "package-0")
    settings = Settings(energy=EnergySettings(repeats=3, seconds=0.05, powercap=tmp_path))
    with live(counter, lambda now: IDLE_WATTS * now + 20 * spent[0], 10**9):
        columns = measure_table(table_of(f"{IMUL}; {ADD}", "ret"), settings).columns
    gigahertz = 20 * 4 / columns["energy_nj"][0]
    assert 0.8 < gigahertz < 9
    assert columns["energy_nj"][1] is None
    assert columns["energy_reason"] == [None, "is only a branch"]
    assert (columns["energy_domain"][0], columns["energy_repeats"][0]) == ("package", 3)


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    with pytest.raises(CyclecastError, match=r"no RAPL energy counters.*modprobe"):
        Rapl(tmp_path, "package", 0)
    zone(tmp_path, "intel-rapl:0", "package-0")
    zone(tmp_path, "intel-rapl:1", "psys")
    with pytest.raises(CyclecastError, match=r"no 'dram' domain.*package, psys"):
        Rapl(tmp_path, "dram", 0)
    monkeypatch.setattr(rapl, "_STUCK_SECONDS", 0.01)
    with pytest.raises(CyclecastError, match="never changes"):
        Rapl(tmp_path, "psys", 0)

    def denied(path):  # file modes would not stop root
        raise PermissionError

    monkeypatch.setattr(Path, "read_bytes", denied)
    with pytest.raises(CyclecastError, match=r"no permission to read .*intel-rapl:0"):
        Rapl(tmp_path, "package", 0)


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("blocks.csv").write_text("hex,cycles,cpu,energy_period_ms\n90,1,skylake,1\n4801d8,2,skylake,1\n")

    def run(readings):
        Path("meter.csv").write_text(readings)
        status = main(["measure", "blocks.csv", "--energy-from", "meter.csv", "-o", "out.parquet"])
        return read_table(Path("out.parquet")).columns if status == 0 else None

    return run


@pytest.mark.parametrize(
    ("readings", "policy"),
    [
        ("hex,energy_nj\n48 01 D8,2.5\n", "as read"),
        ("hex,energy_nj\n4801d8,2.4\n4801d8,9\n4801d8,2.5\nc3,1\n", "as read"),
        ("hex,joules,executions\n4801d8,5,2e9\n", "as read"),
        ("hex,joules,seconds,idle_watts,executions\n4801d8,8,2,1.5,2e9\n", "subtracted"),
        ("hex;watts;seconds;idle_watts;executions;cpu\n4801d8;3,5;2;1;2000000000;skylake\n", "subtracted"),
    ],
)
def test_a_meters_readings_become_labels(imported, readings, policy):
    columns = imported(readings)
    assert columns["energy_nj"] == [None, 2.5]
    assert columns["energy_reason"] == ["has no reading", None]
    assert (columns["energy_source"][1], columns["energy_idle_policy"][1]) == ("meter:meter.csv", policy)
    assert (columns["cycles"], columns["energy_period_ms"]) == (["1", "2"], [None, None])


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ("hex,watts\n90,3\n", "needs the column energy_nj"),
        ("hex,energy_nj\n90,1\n90,nan\n", "row 3: energy_nj must be a positive number"),
        ("hex,joules,executions\n90,1,0\n", "executions must be a positive number"),
        ("hex,joules,executions,idle_watts\n90,1,1,1\n", "needs a seconds column"),
        ("hex,energy_nj,idle_watts\n90,1,1\n", "cannot be taken off"),
        ("hex,energy_nj\nc3,1\n", "no block of meter.csv"),
        ("hex,energy_nj,cpu\n90,1,znver5\n", "is for cpu znver5"),
        ("hex,energy_nj,domain\n90,1,core\n90,1,board\n", "more than one domain"),
    ],
)
def test_bad_readings_are_refused(imported, capsys, readings, message):
    assert imported(readings) is None
    assert message in capsys.readouterr().err
    assert not Path("out.parquet").exists()
