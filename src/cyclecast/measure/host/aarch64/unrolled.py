"""The unrolled definition: cycles per copy of a block, without its final branch."""

from cyclecast.measure.host.aarch64.body import read_body
from cyclecast.measure.host.aarch64.frame import INITIAL_REGISTERS, closed, opened, packed
from cyclecast.measure.host.job import ROUNDS, Job, Plan, Stub
from cyclecast.measure.lengths import unrolled_copies


def plan_unrolled(block: bytes) -> Plan:
    body, code, stubs = read_body(block), b"", []
    copies = unrolled_copies(len(body.steps))
    for count in (copies, 2 * copies):
        code, entry = opened(code)
        stubs.append(Stub(entry, packed(INITIAL_REGISTERS)))
        code = closed(code + body.copies(count, len(code)))
    return Plan([Job(code, stubs[0], stubs[1], extra_executions=copies, entries=ROUNDS)])
