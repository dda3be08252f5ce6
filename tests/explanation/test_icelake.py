"""The bundled Ice Lake table against Intel's published figures."""

import pytest
from assembling import assemble

import cyclecast
from cyclecast.explanation.summaries import headroom

END = "dec rsi; jne 1b"


def loop(body):
    return assemble(f"1: {body}; {END}")


def account(body):
    return cyclecast.explain(loop(body), "icelake-server").explained[0]


def hash_lanes():
    lane = "imul edx, [rdi+{at}], 0x5ebca77; add edx, {r}; rol edx, 13; imul {r}, edx, 0x1e3779b1;"
    return "".join(lane.format(at=4 * i, r=f"r{8 + i}d") for i in range(4)) + "add rdi, 16"


def dot(sums):
    step = "vmovups ymm15, [rdi+{at}]; vfmadd231ps ymm{i}, ymm15, [rdx+{at}];"
    return (
        "".join(step.format(i=i, at=32 * i) for i in range(sums))
        + f"add rdi, {32 * sums}; add rdx, {32 * sums}"
    )


@pytest.mark.parametrize(("text", "latency"), [("imul rax, rax", 3), ("vpmulld ymm0, ymm0, ymm1", 10)])
def test_latencies(text, latency):
    found = account(text)
    assert found.bottleneck.cause == "chain"
    assert [found.links[0].cycles, found.instructions[0].timing.latency] == pytest.approx(
        [latency] * 2, rel=0.05
    )


def test_four_hash_lanes_are_bound_by_the_one_multiplier():
    found = account(hash_lanes())
    assert (found.bottleneck.name, found.bottleneck.cycles, len(found.bottleneck.ports)) == (
        "multiplies",
        8,
        2,
    )
    assert found.cost.cycles == pytest.approx(8, rel=0.1) and headroom(found).startswith("No headroom")


def test_more_sums_do_not_help_a_dot_product_that_is_bound_by_loads():
    four, eight = account(dot(4)), account(dot(8))
    assert [(each.bottleneck.name, each.bottleneck.cycles) for each in (four, eight)] == [
        ("loads", 4),
        ("loads", 8),
    ]
    assert headroom(four).startswith("No headroom")
    (change,) = cyclecast.diff(loop(dot(4)), loop(dot(8)), "icelake-server").pairs[0].functions
    assert abs(change.percent) < 5


def test_hash_lanes_in_one_vector_wait_for_its_slow_multiply():
    vector = "movdqu xmm0, [rdi]; pmulld xmm0, xmm3; paddd xmm1, xmm0; movdqa xmm0, xmm1; psrld xmm0, 19;"
    vector += "pslld xmm1, 13; por xmm1, xmm0; pmulld xmm1, xmm2; add rdi, 16"
    (change,) = cyclecast.diff(loop(hash_lanes()), loop(vector), "icelake-server").pairs[0].functions
    assert account(vector).bottleneck.cause == "chain" and 60 < change.percent < 110  # measured: 89
