"""The bundled Arm models against the simulators that labelled their training data."""

import numpy as np
import pytest

import cyclecast
from cyclecast.cli.main import main
from cyclecast.core.lookup import named_model
from cyclecast.measure.simulation.energy import SUPPLIED, read_energy_costs
from cyclecast.measure.simulation.simulate import CPUS, Simulator

BLOCKS = {
    "thumb": [
        "0b68 0431 5b43 c018 013a f9d1",  # a sum of squares
        "f0b5 0446 0d46 0020 fff7feff",  # a prologue and a call
        "2846 2168 4018 2060 f0bd",  # an epilogue
        "0b78 0370 0131 0130 002b 00bf 9042 f7d1",  # a string copy with a branch not taken
    ],
    "aarch64": [
        "234440b8 6000038b 420400f1 a1ffff54",  # a sum
        "2004c13c 4104c13c 02cc214e 630400f1 81ffff54",  # a dot product
        "fd7bbea9 fd030091 f30b00f9 f30300aa 00000094",  # a prologue and a call
        "000040f9 01084039 4200018b a0ffffb5",  # a walk along a list
    ],
}


@pytest.mark.parametrize("definition", ["unrolled", "loop"])
@pytest.mark.parametrize("cpu", CPUS)
def test_a_model_is_still_near_its_simulator(cpu, definition):
    simulator = Simulator(cpu)
    codes = list(map(bytes.fromhex, BLOCKS[simulator.isa]))
    predicted = [block.cycles for block in cyclecast.predict_blocks(codes, cpu, definition=definition)]
    assert np.abs(predicted / simulator.blocks(codes, definition).values - 1).mean() < 0.1


def test_the_m0_predicts_its_modelled_energy():
    codes = list(map(bytes.fromhex, BLOCKS["thumb"]))
    simulator = Simulator("cortex-m0", energy_costs=read_energy_costs(SUPPLIED["cortex-m0"]))
    predicted = [block.energy_nj for block in cyclecast.predict_blocks(codes, "cortex-m0")]
    assert predicted == pytest.approx(simulator.blocks(codes).values, rel=0.02)


def test_nothing_simulated_passes_for_measured(capsys):
    assert {n.label_source for cpu in CPUS for n in named_model(cpu).card.networks} == {
        "simulated",
        "modelled",
    }
    assert main(["cpus"]) == main(["predict", "--hex", "0130", "--cpu", "cortex-m0"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    for words in ("error against the simulator", "cortex-a53: never checked", "second-hand", "AES functions"):
        assert words in said
