from pathlib import Path

import pytest
from profiled import native

from cyclecast.core.memory import BRANCH, NAMES, geometry, limits, missing
from cyclecast.errors import CyclecastError
from cyclecast.tracing.machine import large_core
from cyclecast.training.calibration.memory import Timings, memory_figures, page_cost, read_memory, time_memory
from cyclecast.training.core.memories import ICE_LAKE_SERVER

ZEN_5 = Path(__file__).parents[3] / "measurements" / "znver5" / "memory.json"


@pytest.mark.parametrize("memory", [read_memory(ZEN_5), ICE_LAKE_SERVER], ids=["znver5", "icelake-server"])
def test_a_table_can_hold_the_figures(memory):
    assert memory.keys() <= set(NAMES) and not missing(memory)
    assert all(limits(name)[0] <= value <= limits(name)[1] for name, value in memory.items())
    latencies = [memory[f"random latency past cache {level}"] for level in (1, 2, 3, 4)]
    assert latencies == sorted(latencies)


def test_the_saved_timings_give_the_known_latency_of_the_second_cache():
    memory = read_memory(ZEN_5)
    assert geometry(memory).caches[:2] == ((48, 12), (1024, 16))
    assert 4 + memory["random latency past cache 1"] == pytest.approx(14, abs=0.5)


@pytest.mark.parametrize(
    ("kibibytes", "level", "cycles"), [(192, 1, 14), (768, 1, 18.5), (4096, 2, 81), (1 << 18, 4, 400)]
)
def test_ice_lakes_figures_add_up_to_its_pointer_chases(kibibytes, level, cycles):
    memory = ICE_LAKE_SERVER
    paging = page_cost(
        geometry(memory), [memory[f"page latency past TLB {n}"] for n in (1, 2)], kibibytes << 10
    )
    assert 5 + memory[f"random latency past cache {level}"] + paging == pytest.approx(cycles, abs=0.5)


def test_timings_that_are_not_whole_are_refused(tmp_path):
    with pytest.raises(CyclecastError, match="no timing of 'random latency in 8 KiB'"):
        memory_figures(Timings(large_core([(32, 8)], (32, 8)), {}))
    (tmp_path / "memory.json").write_bytes(ZEN_5.read_bytes()[:200])
    with pytest.raises(CyclecastError, match="holds no timings"):
        read_memory(tmp_path / "memory.json")


@native
def test_the_kernels_run_here():
    """A small machine keeps it quick. Any core mispredicts a coin, and misses its first cache in 256 KiB."""
    memory = memory_figures(time_memory(machine=large_core([(64, 8)], (32, 8), pages=(64,))))
    assert not missing(memory)
    assert memory[BRANCH] > 4 and memory["random latency past cache 1"] > 2
