import csv
import gzip
import io
from random import Random

import pyarrow
import pyarrow.parquet
import pytest

from cyclecast import CyclecastError
from cyclecast.inputs.hex import parse_hex
from cyclecast.labels.labelled import read_labels
from cyclecast.labels.table import Table, read_table, read_tables, write_csv, write_table

CODES = [bytes.fromhex("4801d8"), bytes.fromhex("0090")]


def saved(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        "hex,cycles\n4801d8,1.5\n0090,2\n",
        "\ufeffHEX,Cycles\r\n4801D8,1.5\r\n0090,2",
        "hex,cycles\r4801d8,1.5\r0090,2\r",
        "hex;cycles\n4801d8;1,5\n0090;2\n",
        "cycles\thex\n1.5\t48 01 d8\n2\t0x00 0x90\n",
        'Measured on Tuesday, hex and all\n\n"hex", "cycles"\n\n"4801d8", "1.5"\n,\n0090 , 2 \n\n',
        "sep=;\nhex;cycles;;\n4801d8;1.5;;\nhex;cycles;;\n0090;2\n",
        "```csv\nhex,cycles\n4801d8,1.5\n0090,2\n```\n",
        '````csv title="a.csv"\nhex,cycles\n4801d8,1.5\n0090,2\n````\ngave\n```\nan error, sorry\n```',
        "| hex | cycles |\n|---|--:|\n| 4801d8 | 1.5 |\n| 0090 | 2 |\n",
        "Here they are, as asked:\n\n~~~\n4801d8,150\n0090,200\n~~~\nThanks, all.",
        "4801d8,150.000000\n,47.0\n0090,200\n",  # BHive: no header, and cycles per 100 iterations
        gzip.compress(b"hex,cycles\n4801d8,1.5\n0090,2\n"),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    labelled = read_labels(read_table(saved(tmp_path, content)))
    assert (labelled.codes, labelled.values.tolist()) == (CODES, [1.5, 2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nor a table with a 'hex' column"),
        ("hex,cycles\n", "no rows"),
        ("hex\n90\n", "no 'cycles' column"),
        ("hex,cycles,Hex\n90,1,90\n", "more than one column called hex"),
        ("hex,cycles\n90,1,5\n", "row 2: 3 cells"),
        ("hex,cycles\n90,1\n\n4.8E+05,1\n", "row 4: a spreadsheet made the number"),
        ("hex,cycles\n901,1\n", "row 2: the hex has an odd number"),
        (
            "hex,cycles\n90,1\n90,\n90,0\n90,-2\n90,fast\n",
            "rows 3, 4, 5, 6: 'cycles' is missing or zero or negative or not a",
        ),
        ("hex,cycles\n90,inf\n90,nan\n", "rows 2, 3"),
        ('hex,cycles\n90,"1,234"\n', "row 2: 'cycles' is not a number"),
        ("hex,cycles,cpu\n90,1,a\n90,1,b\n90,1,a\n", "row 3: the cpu is b but a elsewhere"),
        ("hex,cycles,definition\n90,1,loop\n90,1,loop\n90,1,unrolled\n", "row 4: the definition is unrolled"),
        ("hex,cycles,source\n90,1,guessed\n", "row 2: 'source' is 'guessed'"),
        ("4801d8,1.5\n0090,2\n", "add the header"),
        ("hex,cycles\n90,1\n".encode("utf-16-le"), "UTF-8"),
        (gzip.compress(b"hex,cycles\n" + b"90,1\n" * 99)[:-9], "truncated"),
        (b"PAR1 and no more", "damaged Parquet"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(CyclecastError, match=message):
        read_labels(read_table(saved(tmp_path, content)))


def test_rows_that_could_not_be_measured_are_left_out_aloud(tmp_path, capsys):
    labelled = read_labels(read_table(saved(tmp_path, "hex,cycles,reason\n90,1,\ncc,,traps\n")))
    assert labelled.codes == [b"\x90"]
    assert "leaving out 1 row" in capsys.readouterr().err


def test_several_sources_are_named(tmp_path):
    table = read_table(saved(tmp_path, "hex,cycles,source\n90,1,measured\n90,1,simulated\n"))
    assert read_labels(table).source == "mixed (measured, simulated)"


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_written_tables_read_back_as_one(tmp_path, name):
    write_table(Table({"hex": ["4801d8"], "cycles": [1.5], "program": ["a, b"]}), tmp_path / name)
    labelled = read_labels(read_tables([tmp_path / name, saved(tmp_path, "Cycles,Hex\n2,0090\n")]))
    assert (labelled.codes, labelled.values.tolist(), labelled.programs.tolist()) == (
        CODES,
        [1.5, 2],
        ["a, b", ""],
    )


def test_a_newer_format_is_refused(tmp_path):
    pyarrow.parquet.write_table(
        pyarrow.table({"hex": ["90"]}, metadata={"cyclecast.format": "2"}), tmp_path / "t"
    )
    with pytest.raises(CyclecastError, match="upgrade"):
        read_table(tmp_path / "t")


def test_formulas_stay_text_and_numbers_stay_numbers():
    write_csv(Table({"=name": ["=1+1", "@SUM(A1)", "-2+3", "-2.5", -2.5]}), text := io.StringIO())
    assert text.getvalue().split() == ["'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "-2.5", "-2.5"]


def test_characters_that_reverse_text_are_spelled_out():
    write_csv(Table({"name": ["a\u202eb", "\u2067é"]}), text := io.StringIO())
    assert text.getvalue().split() == ["name", "a\\u202eb", "\\u2067é"]


def test_the_csv_module_reads_back_what_is_written():
    random = Random(0)
    for width in (1, 2, 5) * 30:
        texts = ["".join(random.choices('ab ,"\n\r;é', k=random.randrange(4))).lstrip("\r") for _ in range(6)]
        kinds = [texts, ["a", "b"], [1, 2.5, -1e-7], [*texts, None, 3]]
        columns = {f"c{n}": random.choices(random.choice(kinds), k=7) for n in range(width)}
        write_csv(Table(columns), file := io.StringIO(newline=""))
        rows = [
            ["" if cell is None else str(cell) for cell in row] for row in zip(*columns.values(), strict=True)
        ]
        assert list(csv.reader(io.StringIO(file.getvalue(), newline=""))) == [list(columns), *rows]


def test_a_failed_write_leaves_the_old_table(tmp_path):
    path = saved(tmp_path, "hex\n90\n")
    with pytest.raises(ValueError, match="shorter"):
        write_table(Table({"hex": ["cc", "cc"], "cycles": [1]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["hex\n90\n"]


@pytest.mark.parametrize("text", ["4801d8", "48 01 D8", "0x48, 0x01, 0xd8", r"\x48\x01\xd8", "0x4801d8\n"])
def test_spellings_of_hex(text):
    assert parse_hex(text) == CODES[0]


def test_numbers_are_written_in_full_and_only_none_is_blank():
    finite, others = [0.001, 2**70, None, -1e15, 0.1 + 0.2], [float("nan"), float("inf"), None, 1.0, 2]
    write_csv(Table({"finite": finite, "others": others}), text := io.StringIO())
    first, second = zip(*list(csv.reader(io.StringIO(text.getvalue())))[1:], strict=True)
    assert [float(cell) if cell else None for cell in first] == finite
    assert second == ("nan", "inf", "", "1.0", "2")
