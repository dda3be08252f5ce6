import pytest

from cyclecast.measure.host.cores import choose_cores, cpu_name


def sysfs(root, **per_core):
    names = {
        "siblings": "topology/thread_siblings_list",
        "khz": "cpufreq/cpuinfo_max_freq",
        "capacity": "cpu_capacity",
        "midr": "regs/identification/midr_el1",
    }
    for key, values in per_core.items():
        for core, value in enumerate(values):
            path = root / f"devices/system/cpu/cpu{core}" / names[key]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
    return root


@pytest.mark.parametrize(
    ("allowed", "chosen"),
    [(range(8), [0, 2]), ([1, 4, 5], [1]), ([5, 6], [5, 6])],
    ids=["all", "mixed", "small"],
)
def test_an_intel_hybrid_gives_one_thread_of_each_core_of_one_kind(tmp_path, allowed, chosen):
    sysfs(tmp_path, siblings=["0-1", "0-1", "2,3", "2,3", 4, 5, 6, 7])
    (tmp_path / "devices/cpu_core").mkdir()
    (tmp_path / "devices/cpu_core/cpus").write_text("0-3\n")
    assert choose_cores(set(allowed), tmp_path) == chosen


def test_kinds_are_told_apart_by_speed_but_favoured_cores_are_not(tmp_path):
    assert choose_cores({0, 1, 2, 3}, sysfs(tmp_path / "a", khz=[5100, 3300, 4900, 3300])) == [0, 2]
    assert choose_cores({0, 1, 2}, sysfs(tmp_path / "b", capacity=[400, 1024, 1024])) == [1, 2]


def test_without_topology_every_allowed_core_is_used(tmp_path):
    assert choose_cores({3, 1}, tmp_path) == [1, 3]


def test_arm_cores_of_much_the_same_speed_are_told_apart_and_named_by_design(tmp_path):
    a55, a78, x1 = "0x00000000412fd050", "0x00000000411fd410", "0x00000000411fd440"
    sysfs(tmp_path, capacity=[300, 900, 900, 1024], midr=[a55, a78, a78, x1])
    assert choose_cores({0, 1, 2, 3}, tmp_path) == [3]
    assert choose_cores({0, 1, 2}, tmp_path) == [1, 2]
    assert [cpu_name(core, tmp_path) for core in (0, 1, 3)] == ["cortex-a55", "cortex-a78", "cortex-x1"]
