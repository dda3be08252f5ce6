import csv
import io
import random
import re

import numpy as np
import pytest
from msgspec.structs import replace
from safetensors.numpy import save
from toy_core import MACHINE, TABLE, toy_model

from cyclecast.core.folder import Model, file_name
from cyclecast.core.memory import geometry
from cyclecast.core.stored import read_correction, read_table
from cyclecast.errors import CyclecastError

MULTIPLY = "480fafc0"


@pytest.fixture
def model(tmp_path):
    return toy_model(tmp_path / "toy")


def path_of(model, part):
    return model.folder / getattr(model.card.core, part)


def edit(model, part, pattern, replacement):
    text, count = re.subn(pattern, replacement, path_of(model, part).read_text(), count=1, flags=re.MULTILINE)
    assert count
    path_of(model, part).write_text(text)


def contents(table):
    return table.core, table.units, table.bypasses, dict(table.rows), table.memory


def test_a_table_comes_back_as_it_was_saved(model, capsys):
    table = read_table(model)
    assert contents(table) == contents(TABLE)
    assert geometry(table.memory) == replace(MACHINE, marks_clashes=True)
    assert "\nrandom latency past cache 2,200," in path_of(model, "figures").read_text()
    assert not capsys.readouterr().err


def test_a_table_needs_no_memory(tmp_path):
    assert read_table(toy_model(tmp_path, memory={})).memory == {}


def resaved(rows, encoding="utf-8", **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue().encode(encoding)


def with_numbers(rows, spell):
    return [[spell(float(cell)) if re.fullmatch(r"-?[\d.]+", cell) else cell for cell in row] for row in rows]


SPREADSHEETS = {
    "Excel": lambda rows: resaved(rows, "utf-8-sig"),
    "Unicode text": lambda rows: resaved(rows, "utf-16", delimiter="\t"),
    "all quoted": lambda rows: resaved(rows, quoting=csv.QUOTE_ALL),
    "German": lambda rows: resaved(
        with_numbers(rows, lambda n: f"{n:.10g}".replace(".", ",")), delimiter=";"
    ),
    "grouped digits": lambda rows: resaved(with_numbers(rows, lambda n: f"{n:,.4f}")),
    "sorted": lambda rows: resaved([rows[0], *sorted(rows[1:], reverse=True)]),
    "a column of notes": lambda rows: resaved([[*row, "note"] for row in rows]),
    "titles retyped": lambda rows: resaved([[t.replace("_", " ").title() for t in rows[0]], *rows[1:]]),
    "a heading and gaps": lambda rows: resaved([["My table"], [], *rows[:3], [""] * 3, *rows[3:]]),
    "hard spaces": lambda rows: resaved([[cell.replace(" ", "\xa0") for cell in row] for row in rows]),
}


@pytest.mark.parametrize("way", SPREADSHEETS)
def test_saving_from_a_spreadsheet_changes_nothing(model, way, capsys):
    for path in (path_of(model, "forms"), path_of(model, "figures")):
        path.write_bytes(SPREADSHEETS[way](list(csv.reader(path.read_text().splitlines()))))
    assert contents(read_table(model)) == contents(TABLE)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("part", "pattern", "replacement", "name", "read", "value"),
    [
        ("forms", r"(imul.*p1,,)3", r"\g<1>5", "imul r64, r64", lambda t, name: t.rows[name].latency, 5),
        ("figures", "^width,6", "width,4", "width", lambda t, _: t.core.width, 4),
        (
            "figures",
            "(add),1",
            r"\1,0",
            "bypass from vector to add",
            lambda t, _: t.bypasses["vector", "add"],
            0,
        ),
        (
            "figures",
            "(2 KiB),1024",
            r"\1,2048",
            "cache 2 KiB",
            lambda t, _: geometry(t.memory).caches[1],
            (2048, 16),
        ),
        ("figures", "(branch),15", r"\1,9", "mispredicted branch", lambda t, name: t.memory[name], 9),
    ],
)
def test_a_sound_edit_is_obeyed_and_named(model, capsys, part, pattern, replacement, name, read, value):
    edit(model, part, pattern, replacement)
    assert read(read_table(model), name) == value
    (line,) = capsys.readouterr().err.splitlines()
    assert f"edited at '{name}', which" in line


@pytest.mark.parametrize(
    ("part", "pattern", "replacement", "said"),
    [
        ("forms", r"(imul.*p1,,)3", r"\1three", "line 4, 'imul r64, r64': latency is 'three'"),
        ("forms", r"(imul.*p1,,)3", r"\1-3", "line 4, 'imul r64, r64': latency is '-3'"),
        ("forms", r"(imul.*p1,,)3", r"\1nan", "line 4, 'imul r64, r64': latency is 'nan'"),
        ("forms", r"(imul.*)1\*p1", r"\1pZ", "line 4, 'imul r64, r64': 'pZ' is not a set of ports"),
        ("forms", "^mul r64", "cpuid", "line 8, 'cpuid': it is there twice"),
        ("forms", r"^wbinvd(.|\n)*", "", "8 of its 10 rows, and the last is 'rep stosb other, r8'"),
        ("forms", ",latency,", ",delay,", "no column 'latency'"),
        ("figures", "^width,6", "width,0", "'width': value is '0'"),
        ("figures", "^window,300", "window,5000", "'window': value is '5000'"),
        ("figures", "^op_cache,2304", 'op_cache,"2,304"', "'op_cache': value is '2,304'"),
        ("figures", "^load_ports,p45", "load_ports,", "'load_ports': it names no port"),
        ("figures", "^width,", "widht,", "'widht': no figure of a core has that name"),
        ("figures", "^width,.*\n", "", "no row 'width'"),
        ("figures", r"^unit for(.|\n)*", "", "figures, and the last is"),
        ("figures", "(cache 1 ways),8", r"\1,0", "'cache 1 ways': value is '0'"),
        ("figures", "(cache 1 ways),8", r"\1,7.5", "'cache 1 ways': value is 7.5, not a whole number"),
        ("figures", "(line bytes),64", r"\1,48", "'line bytes': a line has 16, 32, 64 or 128 bytes"),
        ("figures", "(fetch past cache 1),12", r"\1,1e9", "'fetch past cache 1': value is"),
        ("figures", "^fetch past cache 2,", "fetch past cache 9,", "'fetch past cache 9': no figure"),
        ("figures", "^fetch past cache 2,.*\n", "", "no row 'fetch past cache 2'"),
        ("figures", "^cache 2 KiB,.*\n", "", "no row 'cache 2 KiB'"),
        ("figures", r"\Z", "cache 3 KiB,8192\n", "no row 'cache 3 ways'"),
    ],
)
def test_a_bad_row_gets_one_line_that_names_it(model, refusal, part, pattern, replacement, said):
    edit(model, part, pattern, replacement)
    line = refusal("predict", "--hex", MULTIPLY, "--model", model.folder)
    assert said in line and getattr(model.card.core, part) in line


@pytest.mark.parametrize("part", ["forms", "figures"])
def test_no_damage_passes_in_silence(model, part, capsys):
    generator, whole = random.Random(0), path_of(model, part).read_bytes()
    for _ in range(150):
        at = generator.randrange(len(whole))
        rest = whole[at + generator.choice((0, 1, 1, 40, len(whole))) :]
        path_of(model, part).write_bytes(whole[:at] + generator.randbytes(generator.randrange(2)) + rest)
        try:
            is_same = contents(read_table(model)) == contents(TABLE)
        except CyclecastError as error:
            assert "\n" not in str(error)
        else:
            assert "was edited at" in capsys.readouterr().err or is_same


def with_file(model, part, suffix, content):
    """As if another program had written it, with a checksum to match."""
    name = file_name(part, suffix, content)
    (model.folder / name).write_bytes(content)
    return Model(model.folder, replace(model.card, core=replace(model.card.core, **{part: name})))


def test_a_bad_row_is_named_even_under_a_good_checksum(model):
    forms, figures = (path_of(model, part).read_bytes() for part in ("forms", "figures"))
    with pytest.raises(CyclecastError, match="line 3, 'cpuid': slots is 'x'"):
        read_table(with_file(model, "forms", "csv", forms.replace(b"cpuid,20", b"cpuid,x"))).rows["cpuid"]
    with pytest.raises(CyclecastError, match="'breadth': no figure"):
        read_table(with_file(model, "figures", "csv", figures.replace(b"\nwidth", b"\nbreadth")))


@pytest.mark.parametrize("part", ["forms", "figures", "correction"])
def test_a_lost_file_is_named(model, refusal, part):
    path_of(model, part).unlink()
    assert f"{path_of(model, part).name} is missing" in refusal(
        "predict", "--hex", MULTIPLY, "--model", model.folder
    )


def test_a_correction_must_be_whole_and_fit(model):
    with pytest.raises(CyclecastError, match="does not fit the pipeline"):
        read_correction(
            with_file(model, "correction", "safetensors", save({"0": np.zeros((3, 2), np.float32)}))
        )
    with pytest.raises(CyclecastError, match="is damaged"):
        read_correction(with_file(model, "correction", "safetensors", b"not weights"))
    path_of(model, "correction").write_bytes(path_of(model, "correction").read_bytes()[:-1])
    with pytest.raises(CyclecastError, match="does not match its checksum"):
        read_correction(model)


def test_saving_again_spares_a_table_that_was_edited(model):
    edit(model, "figures", "^width,6", "width,4")
    again = toy_model(model.folder, memory={}, rows={"cpuid": TABLE.rows["cpuid"]})
    assert "width,4" in path_of(model, "figures").read_text() and not path_of(model, "forms").exists()
    assert read_table(again).core.width == 6
