import numpy as np
import pytest
from assembling import assemble

from cyclecast.analysis.joined import join, with_forwarding
from cyclecast.analysis.paths import MISPREDICTED, BlockPaths
from cyclecast.isa.blocks import decode_blocks
from cyclecast.networks.path import encode_paths
from cyclecast.networks.timeline import (
    DELAYS,
    FROM_REDIRECT,
    FROM_STORE,
    TO_COMPLETE,
    WRITTEN,
    Core,
    Timeline,
)
from cyclecast.networks.vocabulary import Vocabulary

WIDE, IN_ORDER = Core(64, 16, 1e-6), Core(0, 8, 1e-6)


def encoded(*paths, events=()):
    """Each path is a list of blocks, as text."""
    paths = BlockPaths.of([[(0, assemble(text)) for text in path] for path in paths])
    joined = with_forwarding(join(paths, decode_blocks(paths.codes, "x86-64", with_branch=True)))
    if events:
        joined = joined._replace(
            paths=BlockPaths(paths.codes, paths.addresses, paths.block, paths.starts, np.array(events))
        )
    return joined, encode_paths(joined, Vocabulary(["<unknown>"], "<unknown>"))


def steps(*paths, core=WIDE, events=()):
    """Every instruction takes a quarter of one resource, and 3 cycles to give its result."""
    joined, batch = encoded(*paths, events=events)
    use, delay = np.full((len(batch["record"]), 1), 0.25), np.zeros((len(batch["record"]), DELAYS))
    delay[:, WRITTEN : WRITTEN + 4] = delay[:, TO_COMPLETE] = 3
    delay[:, FROM_STORE], delay[:, FROM_REDIRECT] = 2, 15
    return joined.by_step(Timeline(batch, use, delay, core).cycles)


def test_a_chain_through_several_blocks_sets_the_pace():
    assert steps(["imul rax, rbx", "imul rbx, rax"] * 20)[-4:] == pytest.approx(3)


def test_independent_work_goes_at_the_pace_of_the_resource():
    assert steps(["mov rax, rbx; mov rcx, rbx"] * 40)[-4:] == pytest.approx(0.5)


def test_a_chain_goes_through_memory():
    assert steps(["mov rax, [rdi]", "mov [rdi], rax"] * 20)[-2:].sum() == pytest.approx(3 + 3 + 2)


def test_a_misprediction_waits_for_the_branch_and_then_refills():
    path = ["mov rax, rbx"] * 10
    assert steps(path, events=[(5, 0, MISPREDICTED, 1)]).sum() - steps(path).sum() == pytest.approx(
        3 + 15 - 0.25
    )


def test_a_full_window_stops_the_overlap():
    path = ["mov eax, 1", *["imul rax, rax"] * 8] * 30
    assert (
        steps(path, core=Core(4, 16, 1e-6))[-9:].sum() > 5 * steps(path, core=Core(400, 16, 1e-6))[-9:].sum()
    )


def test_a_core_in_order_cannot_run_past_a_wait():
    path = ["mov eax, 1; imul rax, rax"] * 30
    assert (steps(path, core=IN_ORDER)[-1], steps(path)[-1]) == pytest.approx((3.25, 0.5))


def test_no_path_leaks_into_the_next():
    slow, other = ["imul rax, rax; mov [rdi], rax"] * 9, ["add rax, [rdi]", "mov rcx, rax"]
    assert steps(slow, other)[9:] == pytest.approx(steps(other))


@pytest.mark.parametrize("core", [Core(12, 8, 0.5), Core(0, 4, 0.2)])
def test_gradients_equal_finite_differences(core):
    path = [
        "add rax, [rdi]; mov [rdi], rax; cmp rax, rbx",
        "imul rcx, rax; adc rdx, 1",
        "lea rsi, [rcx+8]",
    ] * 5
    _, batch = encoded(path, path[1:6], events=[(4, 0, MISPREDICTED, 1)])
    random = np.random.default_rng(0)
    rates = [random.uniform(0.1, 1.5, (len(batch["record"]), width)) for width in (3, DELAYS)]
    weights = random.normal(size=len(batch["node"]))
    gradients = Timeline(batch, *rates, core).gradients(weights)
    for _ in range(5):
        nudges = [1e-6 * random.normal(size=rate.shape) for rate in rates]
        ahead, behind = (
            weights
            @ Timeline(
                batch, *(rate + sign * nudge for rate, nudge in zip(rates, nudges, strict=True)), core
            ).cycles
            for sign in (1, -1)
        )
        expected = sum((gradient * nudge).sum() for gradient, nudge in zip(gradients, nudges, strict=True))
        assert (ahead - behind) / 2 == pytest.approx(expected, rel=1e-4)
