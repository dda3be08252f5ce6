"""Archives, Mach-O, PE and COFF files, held to llvm-objdump and to the ELF build of the same source."""

import random
import re
from functools import cache

import pytest
from pasting import blocks, callees, outline, refused
from toolchain import ARM_TARGETS, build, run

from cyclecast.corpus.programs import find_binaries
from cyclecast.errors import CyclecastError
from cyclecast.inputs.containers import load_image
from cyclecast.isa import backend
from cyclecast.prediction.sources import read_source

SYSTEMS = ["x86_64-apple-macos12", "arm64-apple-macos12", "x86_64-windows-msvc", "aarch64-windows-msvc"]
SCALE = "int scale = 2; int sum(int *, int); int entry(void) { return sum(&scale, 1) + 1; }"


def read(path, function=None, isa=None):
    return read_source(path, function, isa, None)


def compiled(system, source="portable.c"):
    return build(source, "-O1", "-c", f"--target={system}", compiler="clang-22")


@cache
def second_object(*command):
    folder = build("portable.c", "-c").parent
    (folder / "a_member_with_a_long_name.c").write_text(SCALE)
    return build(folder / "a_member_with_a_long_name.c", "-O1", "-c", *command[1:], compiler=command[0])


@cache
def linked(system, is_library):
    objects = [compiled(system), second_object("clang-22", f"--target={system}")]
    output = objects[0].with_name("library" if is_library else "program")
    if "apple" in system:
        kind = ["-dylib"] if is_library else ["-e", "_entry"]
        options = ["-arch", system.split("-")[0], "-platform_version", "macos", "12", "12", *kind]
        run("ld64.lld-22", *options, "-undefined", "dynamic_lookup", *objects, "-o", output)
        return output
    (exports := output.with_name("c.def")).write_text("LIBRARY c.dll\nEXPORTS\nputs\nabort\n")
    machine, imports = "/machine:" + ("x64" if "x86" in system else "arm64"), output.with_name("c.lib")
    run("lld-link-22", machine, f"/def:{exports}", f"/out:{imports}")
    kind = ["/dll", "/noentry", "/export:sum", "/export:pick", "/export:counted"]
    kind = kind if is_library else ["/entry:entry", "/subsystem:console", "/debug:symtab", "/opt:noref"]
    run("lld-link-22", machine, *kind, *objects, imports, f"/out:{output}")
    return output


def check_against_objdump(path, program):
    listing = run("llvm-objdump-22", "-d", "--no-show-raw-insn", path)
    shown = {int(address, 16) for address in re.findall(r"^ *([0-9a-f]+): ", listing, re.M)}
    lines = backend(program.isa, "listing").listing
    assert {at for block in blocks(program) for at, _, _ in lines(block.code, block.address)} <= shown
    named = {name: int(at, 16) for at, name in re.findall(r"^([0-9a-f]+) <_?(\w+)>:", listing, re.M)}
    assert next(f.address for f in program.functions if f.name == "pick") == named["pick"]


def check_flow(program):
    found = outline(program)
    (helper,) = found["sum"][1]
    assert (found["sum"][0], found["counted"]) == ([(1, 0)], ([(1, 1000)], [helper]))
    assert found["pick"] == ([], sorted(["abort", "puts", helper]))
    assert helper in found
    pick = next(function for function in program.functions if function.name == "pick")
    assert not pick.notes
    assert not next(block for block in pick.blocks if block.callee == "abort").successors
    return pick


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("kind", ["object", "program", "library"])
def test_functions_loops_and_callees_come_out_as_for_elf(system, kind):
    path = compiled(system) if kind == "object" else linked(system, kind == "library")
    program = read(path)
    assert program.isa == ("x86-64" if "x86" in system else "aarch64")
    pick = check_flow(program)
    elf = check_flow(read(compiled(f"{system.split('-')[0]}-linux-gnu")))
    assert max(len(block.successors) for block in pick.blocks) >= min(
        6, max(len(b.successors) for b in elf.blocks)
    )
    check_against_objdump(path, program)
    assert len(read(path.read_bytes(), "sum").selected) == 1


def test_a_stripped_mach_o_keeps_its_function_starts(tmp_path):
    path = linked(SYSTEMS[1], False)
    run("llvm-strip-22", path, "-o", tmp_path / "stripped")
    assert [f.address for f in read(tmp_path / "stripped").functions] == [
        f.address for f in read(path).functions
    ]


def test_the_instruction_set_chooses_from_a_universal_binary(tmp_path):
    parts = [linked(system, True) for system in SYSTEMS[:2]]
    run("llvm-lipo-22", "-create", *parts, "-output", tmp_path / "both")
    for isa, part in zip(("x86-64", "aarch64"), parts, strict=True):
        assert read(tmp_path / "both", isa=isa).functions == read(part).functions
    assert "holds x86-64 and aarch64 code, not thumb" in refused((tmp_path / "both").read_bytes(), "thumb")


ARCHIVES = [
    ("gnu", ("gcc", "-fPIC")),
    ("bsd", ("gcc",)),
    ("gnu", ARM_TARGETS["gcc-aarch64"]),
    ("gnu", ARM_TARGETS["gcc-m4"]),
    ("darwin", ("clang-22", f"--target={SYSTEMS[0]}")),
    ("darwin", ("clang-22", f"--target={SYSTEMS[1]}")),
    ("coff", ("clang-22", f"--target={SYSTEMS[2]}")),
    ("coff", ("clang-22", f"--target={SYSTEMS[3]}")),
]


def archive(folder, style, command, *more):
    first = build("portable.c", "-O1", "-c", *command[1:], compiler=command[0])
    run("llvm-ar-22", f"--format={style}", "rcs", folder / "lib.a", second_object(*command), first, *more)
    return folder / "lib.a", first


@pytest.mark.parametrize(("style", "command"), ARCHIVES)
def test_an_archives_members_call_each_other(style, command, tmp_path):
    path, member = archive(tmp_path, style, command)
    program, alone = read(path), read(member)
    assert outline(program) == {"entry": ([], ["sum"]), **outline(alone)}
    assert (program.isa, program.cpu) == (alone.isa, alone.cpu)
    by_name = {function.name: function for function in program.functions}
    assert by_name["sum"].address in [block.callee_address for block in by_name["entry"].blocks]
    assert by_name["entry"].notes == ["in a_member_with_a_long_name.o"]
    assert by_name["pick"].notes == ["in portable.o"]
    assert "helper" in callees(read(path, "entry"))


def test_members_that_cannot_be_read_are_named(tmp_path, capsys):
    bitcode = build("calls.c", "-c", "-flto", compiler="clang-22")
    assert "sum" in outline(read(archive(tmp_path, "gnu", ("gcc",), bitcode)[0]))
    assert "(calls.o) is LLVM bitcode" in capsys.readouterr().err
    run("llvm-ar-22", "rc", "--thin", tmp_path / "thin.a", build("portable.c", "-c"))
    assert "thin archive" in refused((tmp_path / "thin.a").read_bytes())
    assert "no machine code" in refused(b"!<arch>\n")
    assert "damaged" in refused(b"!<arch>\n" + b"/".ljust(48) + b"-60".ljust(10) + b"`\n")
    assert "32-bit" in refused(compiled("i386-apple-macos10.10").read_bytes())


def test_damaged_files_get_one_line_or_an_image(tmp_path, monkeypatch):
    monkeypatch.setattr("cyclecast.inputs.containers.contained", lambda read, _: read())  # much quicker
    chance = random.Random(2)
    paths = [
        *map(compiled, SYSTEMS),
        *(linked(system, True) for system in SYSTEMS),
        archive(tmp_path, *ARCHIVES[0])[0],
    ]
    for data in (path.read_bytes() for path in paths):
        assert "truncated" in refused(data[: len(data) // 2 | 1])
        for _ in range(40):
            damaged = bytearray(data)
            for _ in range(3):
                damaged[chance.randrange(min(len(data), 1500))] = chance.choice([0, 1, 0x7F, 0xFF])
            try:
                assert load_image(bytes(damaged), "FILE").code
            except CyclecastError as error:
                assert str(error).startswith("FILE")


def test_a_corpus_takes_what_it_can_read_from_a_folder(tmp_path):
    library, _ = archive(tmp_path, *ARCHIVES[0])
    assert find_binaries([tmp_path], []) == [library]
    files = {
        "elf": "x86_64-linux",
        "mach": SYSTEMS[0],
        "coff": SYSTEMS[3],
        "riscv": "riscv64",
        "wasm": "wasm32",
    }
    for name, system in files.items():
        (tmp_path / name).write_bytes(compiled(system).read_bytes())
    assert {path.name for path in find_binaries([tmp_path], [])} == {"elf", "mach", "coff"}
    assert {path.name for path in find_binaries([tmp_path], [], "x86-64")} == {"elf", "mach"}
