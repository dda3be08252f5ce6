import shutil
import subprocess
from collections import Counter
from random import Random

import pytest
from toolchain import build, build_arm, firmware

import cyclecast
from cyclecast.analysis.joining import plain_loops
from cyclecast.analysis.recover import recover_program
from cyclecast.corpus.collecting import Wanted, collect_corpus
from cyclecast.corpus.programs import read_image, sampled_image
from cyclecast.corpus.sweeping import swept_loops
from cyclecast.inputs.image import Image, Region
from cyclecast.isa.blocks import decode_blocks
from cyclecast.labels.table import read_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    shutil.copy(build("flow.c", "-O3", "-static"), folder / "whole.1.2")
    shutil.copy(build("shapes.cpp", "-O0"), folder / "shapes")
    (folder / "again").symlink_to("shapes")
    (folder / "cut").write_bytes((folder / "shapes").read_bytes()[:300])
    (folder / "notes.txt").write_text("not a program")
    return folder


def test_blocks_are_distinct_tagged_and_sound(command, folder, tmp_path):
    command("corpus", folder, "-o", tmp_path / "corpus.csv", "--blocks", 2000)
    table = read_table(tmp_path / "corpus.csv")
    codes, blocks = table.blocks(), decode_blocks(table.blocks(), "x86-64")
    assert 1900 < len(set(codes)) == len(codes) <= 2000
    assert not blocks.faults
    assert blocks.lengths.tolist() == list(map(int, table.column("instructions")))
    assert set(table.column("program")) == {"whole", "shapes", "generated"}
    assert Counter(table.column("origin"))["generated"] == pytest.approx(600, abs=60)
    content = (folder / "whole.1.2").read_bytes() + (folder / "shapes").read_bytes()
    assert all(
        code in content
        for code, origin in zip(codes, table.column("origin"), strict=True)
        if origin == "real"
    )


def test_long_blocks_and_rare_forms_get_more_than_their_natural_share(folder):
    natural = [bytes.fromhex(block.hex) for block in cyclecast.predict(folder / "whole.1.2").blocks]
    chosen = decode_blocks(
        collect_corpus([folder / "whole.1.2"], Wanted(1500, generated=0)).blocks(), "x86-64"
    )
    usual = decode_blocks(natural[:: len(natural) // 1500], "x86-64")
    assert (chosen.lengths >= 20).mean() > 4 * (usual.lengths >= 20).mean()
    assert len({i.form for i in chosen.instructions}) > 1.3 * len({i.form for i in usual.instructions})


def test_the_seed_fixes_the_corpus_and_exclusion_holds(folder):
    first, again, other = (
        collect_corpus([folder], Wanted(100, 0, excluded=["who*"], seed=s)) for s in (1, 1, 2)
    )
    assert first.columns == again.columns != other.columns
    assert set(first.columns["program"]) == {"shapes"}


def test_a_loop_corpus_holds_blocks_that_branch_to_themselves(folder):
    for code in collect_corpus([folder], Wanted(40, 0, "loop")).blocks():
        (loop,) = cyclecast.predict(code).loops
        assert loop.blocks == (0,)


def test_generated_instructions_are_those_of_the_cpu():
    table = collect_corpus([firmware("gcc-m0")], Wanted(300, 0.6, cpu="cortex-m0"))
    assert "generated" in table.columns["program"]
    assert not any(block.unpriced for block in cyclecast.predict_blocks(table.blocks(), "cortex-m0"))


def test_bad_input_gets_a_last_line_that_names_it(folder, tmp_path):
    for path, message in (
        (tmp_path, "found no binary"),
        (folder / "cut", "truncated"),
        (folder / "notes.txt", "ELF"),
    ):
        with pytest.raises(cyclecast.CyclecastError, match=message):
            collect_corpus([path], Wanted())


def test_files_of_another_instruction_set_are_dropped_before_any_are_picked(tmp_path):
    for number in range(8):
        (tmp_path / f"native{number}").write_bytes(build("flow.c", "-O2").read_bytes())
    (tmp_path / "arm.o").write_bytes(build_arm("portable.c", "gcc-aarch64", "-O1", "-c").read_bytes())
    table = collect_corpus(
        [tmp_path], Wanted(blocks=10, generated=0, isa="aarch64", cpu="cortex-a53", most_files=1)
    )
    assert set(table.columns["program"]) == {"arm"}


@pytest.mark.parametrize(
    "binary",
    [
        lambda: build("flow.c", "-O3", "-static"),
        lambda: build_arm("flow.c", "gcc-aarch64", "-O3", "-c"),
        lambda: firmware("gcc-m0"),
    ],
    ids=["x86-64", "aarch64", "thumb"],
)
def test_the_sweep_finds_the_loops_that_recovery_finds(binary):
    image = read_image(binary())
    loops = [
        (function, loop) for function, loop in plain_loops(recover_program(image)) if len(loop.blocks) == 1
    ]
    swept = swept_loops(image)
    assert swept
    missed = {function.blocks[loop.header].code for function, loop in loops} - {loop[0] for loop in swept}
    # Only a jump table makes a loop of `jmp rax` or `br xN`.
    assert all(code.endswith((b"\xff\xe0", b"\x1f\xd6")) for code in missed)
    assert not decode_blocks([block for loop in swept for block in loop], image.isa).faults


def test_the_sweep_follows_a_loop_round_and_passes_over_what_is_not_one():
    def swept(text):
        region = Region(0x1000, bytes.fromhex(text))
        return [
            [block.hex() for block in loop] for loop in swept_loops(Image("", "x86-64", [region], [region]))
        ]

    # test; je out; jmp over a call; dec; jne top
    assert swept("85c0 740b eb05 e800100000 ffc9 75f1 c3") == [["85c0740b", "eb05", "ffc975f1"]]
    assert swept("e800100000 ffc9 75f7 c3") == []  # it makes a call
    assert swept("31c0 c3 ffc0 ebf9") == []  # cold code that jumps back
    assert swept("89d1 ffc9 75fc ffca 75f6 c3") == [["ffc975fc"]]  # only the inner one of a nest


def test_a_program_with_no_unwind_table_is_sampled_too(folder, tmp_path):
    sections = ["-R", ".eh_frame", "-R", ".eh_frame_hdr"]
    subprocess.run(["objcopy", *sections, folder / "whole.1.2", tmp_path / "bare"], check=True)
    assert not read_image(tmp_path / "bare").frames
    sample = sampled_image(tmp_path / "bare", 50_000, Random(0))
    assert 50_000 <= sum(len(region.data) for region in sample.code) < 200_000
    assert len(recover_program(sample).functions) > 10
