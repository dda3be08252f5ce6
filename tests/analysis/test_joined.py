import numpy as np
from assembling import assemble

from cyclecast.analysis.joined import join, with_forwarding
from cyclecast.analysis.paths import BlockPaths
from cyclecast.isa.blocks import decode_blocks


def test_part_of_a_program_is_joined_as_if_it_were_all():
    others = [(16 * n, assemble(f"imul rcx, rdx, {n + 2}; ret")) for n in range(8)]
    store, load = assemble("mov [rdi + 8], rax; add rsi, 3"), assemble("mov rbx, [rdi + 8]; ret")
    path = [(0x1000, store), (0x1000 + len(store), load)]
    whole, alone = BlockPaths.of([others, path]), BlockPaths.of([path])
    part, expected = (
        with_forwarding(join(paths, decode_blocks(paths.codes, "x86-64", with_branch=True)))
        for paths in (whole.take(np.array([1])), alone)
    )
    assert len(part.blocks) == 2
    assert len(part.blocks.instructions) == 4
    assert part.is_taken.tolist() == [False, True]
    assert len(part.paths.events) == 1
    assert part.paths.events.tolist() == expected.paths.events.tolist()
    assert list(map(part.blocks.described, part.rows)) == list(map(expected.blocks.described, expected.rows))
