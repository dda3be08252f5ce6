"""Collect the table that a bundled Arm model is trained on, under both definitions.

    python benchmarks/arm_corpus.py BINARIES... --isa ISA --bodies TABLE... -o TABLE

Every row ends in a branch. Real rows are stretches of a program: blocks that fall through to each other,
with a nop for each branch that is not taken. Rows of the --bodies tables, as from `cyclecast corpus`, are
closed with a branch drawn evenly from all the forms of branch.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from random import Random

from cyclecast.analysis.recover import recover_program
from cyclecast.corpus.programs import find_binaries, program_name, sampled_image
from cyclecast.isa import backend
from cyclecast.isa.blocks import decode_blocks
from cyclecast.labels.table import Table, read_table, write_table

LONGEST = 600
CODE_BYTES_PER_ROW = 40


def stretches(function, isa, random):
    """One for each block that a taken branch may lead to."""
    blocks = function.blocks
    decoded = decode_blocks([block.code for block in blocks], isa)
    bodies, has_branch = decoded.bodies(), (decoded.counts > decoded.lengths).tolist()
    nop = backend(isa, "decode").NOT_TAKEN
    for first in range(len(blocks)):
        code, length, persistence = b"", 0, random.choice((0, 0.5, 0.5, 0.9))
        for index in range(first, len(blocks)):
            block, length = blocks[index], length + blocks[index].instructions
            if index in decoded.faults or length > LONGEST:
                break
            falls = index + 1 in block.successors and not block.callee
            if not has_branch[index]:
                code += block.code
            elif falls and len(block.successors) == 2 and random.random() < persistence:
                code += bodies[index] + nop
            else:
                yield code + block.code
                break
            if not falls:
                break


def branches(codes, isa, random):
    """Examples of each form of branch that needs no IT before it."""
    blocks = decode_blocks(codes, isa, with_branch=True)
    found = {blocks.pieces(block)[-1] for block in range(len(blocks)) if blocks.lengths[block]}
    if isa == "thumb":  # returns by lists of every length, in both widths, and through a table
        found |= {bytes([2**n - 1, 0xBD]) for n in range(9)}
        found |= {b"\xbd\xe8" + (0x8000 | 2**n - 1).to_bytes(2, "little") for n in range(1, 14)}
        found |= set(map(bytes.fromhex, ("dfe801f0", "dfe811f0", "d0e801f0", "8746", "8744", "d0f804f0")))
    examples = sorted(found)
    random.shuffle(examples)
    alone, forms = decode_blocks(examples, isa, with_branch=True), defaultdict(list)
    for code, index in zip(examples, alone.instruction.tolist(), strict=True):
        if alone.instructions[index].is_branch:
            forms[alone.instructions[index].traits].append(code)
    return [codes[:8] for codes in forms.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binaries", type=Path, nargs="+")
    parser.add_argument("--isa", choices=("thumb", "aarch64"), required=True)
    parser.add_argument("--bodies", type=Path, nargs="+", default=[])
    parser.add_argument("--most", type=int, default=3000, help="stretches from one file")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    isa, random, rows = arguments.isa, Random(0), {}
    for path in find_binaries(arguments.binaries, ()):
        program = recover_program(sampled_image(path, arguments.most * CODE_BYTES_PER_ROW, random))
        functions = [function for function in program.functions if function.isa == isa]
        found = sorted({code for function in functions for code in stretches(function, isa, random)})
        # Long stretches are rare, and take most of a program's time.
        found.sort(key=lambda code: random.expovariate(len(code)))
        for code in found[: arguments.most]:
            rows.setdefault(code, (program_name(path), "real"))

    forms = branches(list(rows), isa, random)
    for code in (code for examples in forms for code in examples):
        rows.setdefault(code, ("generated", "generated"))
    for table in map(read_table, arguments.bodies):
        origins = table.column("origin") or ["real"] * len(table)
        bodies = decode_blocks(table.blocks(), isa).bodies()
        for body, program, origin in zip(bodies, table.column("program"), origins, strict=True):
            rows.setdefault(body + random.choice(random.choice(forms)), (program, origin))
    programs, origins = map(list, zip(*rows.values(), strict=True))
    columns = {"hex": [code.hex() for code in rows], "program": programs, "origin": origins}
    write_table(Table(columns | {"isa": [isa] * len(rows)}), arguments.output)
    print(
        f"{arguments.output}: {len(rows):,} rows, {sum(map(len, rows)):,} bytes, {len(forms)} forms of branch"
    )


if __name__ == "__main__":
    main()
