"""From timings to a table, on cores whose true table is known because the pipeline stands in for them."""

from functools import cache
from itertools import compress

import numpy as np
import pytest

from cyclecast.core.machine import Machine
from cyclecast.core.pipeline import TOTAL
from cyclecast.core.table import NO_WAIT, Core, CoreTable, Row, parse_port_set, parse_ports
from cyclecast.errors import CyclecastError
from cyclecast.isa.x86.cpus import extensions
from cyclecast.isa.x86.variants import variants
from cyclecast.labels.table import Table
from cyclecast.measure.host.outcome import Outcome
from cyclecast.training.calibration.forms import Campaign
from cyclecast.training.core.direct import measured_table
from cyclecast.training.core.examples import loop_examples

# A form: its ports on a core like Ice Lake and on one like Zen 3, and its latency.
FORMS = {
    "test r64, r64": ("p0156", "p0123", 1),
    "rorx r64, r64, imm": ("p06", "p12", 1),
    "imul r64, r64, imm": ("p1", "p1", 3),
    "vpor xmm, xmm, xmm": ("p015", "p4567", 1),
    "vpslld xmm, xmm, imm": ("p01", "p56", 1),
    "vperm2f128 ymm, ymm, ymm, imm": ("p5", "p5", 3),
    "vaddps xmm, xmm, xmm": ("p01", "p67", 4),
    "vmulps xmm, xmm, xmm": ("p01", "p45", 4),
    # These block no unit, so their rows come from their conflicts.
    "add r64, r64": ("p0156", "p0123", 1),
    "sarx r64, r64, r64": ("p06", "p12", 1),
    "lzcnt r64, r64": ("p1", "p1", 3),
    "vfmadd231pd ymm, ymm, ymm": ("p01", "p45", 4),
    "vpermq ymm, ymm, imm": ("p5", "p5", 3),
    "vpmulld ymm, ymm, ymm": ("2*p01", "2*p45", 10),
    "vdivps ymm, ymm, ymm": ("p0", "p5", 11),
}
MOVES = ("mov r64, m64", "mov m64, r64", "vmovups xmm, m128", "vmovups m128, xmm", "vaddps xmm, xmm, m128")
PORTS = {
    "load_ports": ("p23", "p89A"),
    "vector_load_ports": ("p23", "p89"),
    "store_address_ports": ("p78", "p89A"),
    "store_data_ports": ("p49", "pBC"),
    "vector_store_data_ports": ("p49", "pBC"),
    "taken_branch_ports": ("p6", "p1"),
}
INTEL, AMD = 0, 1


@cache
def true_table(vendor):
    rows = {name: Row(1, parse_ports(each[vendor]), latency=each[2]) for name, each in FORMS.items()}
    rows["vdivps ymm, ymm, ymm"] = rows["vdivps ymm, ymm, ymm"]._replace(busy=5)
    rows["vpmulld ymm, ymm, ymm"] = rows["vpmulld ymm, ymm, ymm"]._replace(slots=2)
    rows["lzcnt r64, r64"] = rows["lzcnt r64, r64"]._replace(inputs=(("unneeded", (3, NO_WAIT)[vendor]),))
    rows |= dict.fromkeys(("nop", "xor r32, r32 [same]", "mov r64, m64", "mov m64, r64"), Row())
    rows |= {"jne other": rows["rorx r64, r64, imm"], "vpaddd xmm, xmm, xmm": rows["vpor xmm, xmm, xmm"]}
    ports = {name: parse_port_set(each[vendor]) for name, each in PORTS.items()}
    core = Core(width=(5, 6)[vendor], load_latency=(5, 4)[vendor], window=(352, 256)[vendor], **ports)
    return CoreTable(core, {}, {}, rows | {"xor r64, r64": rows["add r64, r64"]})


@cache
def labels(vendor):
    machine = Machine(true_table(vendor), "x86-64")

    def timer(codes):
        if not codes:
            return {}
        examples = loop_examples(codes, np.ones(len(codes)), np.arange(len(codes)), "x86-64")
        cycles = machine.totals(examples.executions)[:, TOTAL.cycles]
        return {int(row): Outcome(each, 0) for row, each in zip(examples.groups, cycles, strict=True)}

    campaign, known = Campaign(timer), variants(extensions("haswell"))
    campaign.run({name: known[name] for name in (*FORMS, *MOVES)})
    return campaign.labels()


@cache
def found_table(vendor):
    """The other vendor's table is the base, with one more row."""
    base = true_table(1 - vendor)
    untimed = {"vfnmsub132ps xmm, xmm, xmm": base.rows["vmulps xmm, xmm, xmm"]._replace(source="measured")}
    return measured_table(labels(vendor), CoreTable(base.core, {}, {}, base.rows | untimed))


def overlaps(table):
    """What a table says of ports, whatever their numbers are."""
    uses = [use for name in FORMS if "div" not in name for use in table.rows[name].ports]
    uses += [(getattr(table.core, name), 1) for name in PORTS if name != "taken_branch_ports"]
    return [(count, [(ports & other).bit_count() for other, _ in uses]) for ports, count in uses]


@pytest.mark.parametrize("vendor", [INTEL, AMD])
class TestKnownCores:
    def test_the_ports_are_found(self, vendor):
        assert overlaps(found_table(vendor)) == overlaps(true_table(vendor))

    def test_the_core_figures_are_found(self, vendor):
        found, true = found_table(vendor).core, true_table(vendor).core
        assert (found.width, found.load_latency) == (true.width, true.load_latency)
        assert (found.forwarding, found.failed_forwarding) == (true.forwarding, true.failed_forwarding)
        assert found.window == pytest.approx(true.window, rel=0.1)

    def test_each_timed_form_gets_its_slots_latencies_and_throughput(self, vendor):
        for name in FORMS:
            found, true = found_table(vendor).rows[name], true_table(vendor).rows[name]
            assert (name, found.source, found.slots) == (name, "measured", true.slots)
            assert found.throughput == pytest.approx(true.throughput, rel=0.05), name
            for way in ("second", "unneeded" if "lzcnt" in name else "destination"):
                assert found.latency_from(way) == true.latency_from(way), name

    def test_a_form_that_times_like_its_register_form_gets_no_row(self, vendor):
        assert "vaddps xmm, xmm, m128" not in found_table(vendor).rows

    def test_an_untimed_row_of_the_base_moves_to_the_ports_of_its_like(self, vendor):
        rows = found_table(vendor).rows
        carried = rows["vfnmsub132ps xmm, xmm, xmm"]
        assert (carried.source, carried.latency) == ("derived", 4)
        assert carried.ports == rows["vmulps xmm, xmm, xmm"].ports


def test_a_form_whose_conflicts_there_was_no_time_for_is_not_called_measured():
    name, columns = "vfmadd231pd ymm, ymm, ymm", labels(AMD).columns
    kept = [row != (name, "conflict") for row in zip(columns["subject"], columns["kind"], strict=True)]
    cut = Table({title: list(compress(cells, kept)) for title, cells in columns.items()})
    rows = measured_table(cut, true_table(INTEL)).rows
    assert (rows[name].source, rows["vmulps xmm, xmm, xmm"].source) == ("derived", "measured")


def test_running_out_of_time_before_the_ports_are_found_is_refused():
    with pytest.raises(CyclecastError, match="more time"):
        Campaign(lambda _: {}, lambda: True).run(variants(extensions("haswell")))


def test_other_labels_are_refused():
    with pytest.raises(CyclecastError, match="not a table of exercises"):
        measured_table(Table({"hex": ["90"], "cycles": [1.0]}), true_table(AMD))
