"""Tables as other programs save them, and damaged ones."""

import math

import pyarrow
import pyarrow.parquet
import pytest

from cyclecast import CyclecastError, predict
from cyclecast.labels.labelled import read_labels
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table, read_table, read_tables, write_table
from cyclecast.labels.traces import read_traces

LABELS = "hex\tcycles\tprogram\r\n4801d8\t1,5\tcafé\r\n0fafc3\t2\tcafé\r\n"
TRACE = (
    "path;address;hex;cycles;program;events\r\n"
    "0;0x10;4801d8;;café;\r\n"
    "0;0x13;488b03;1.234,5;cafe\u0301;0:load-miss=2\r\n"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_unicode_text_with_its_mark(path, encoding):
    path.write_bytes(f"\ufeff{LABELS}\ufeff{LABELS}".encode(encoding))  # two files, joined
    labelled = read_labels(read_table(path))
    assert (labelled.values.tolist(), set(labelled.programs)) == ([1.5, 2] * 2, {"café"})
    assert len(predict(path, "skylake").blocks) == 4
    path.write_bytes(f"\ufeff{TRACE}".encode(encoding))
    traces = read_traces(read_table(path))
    assert (traces.programs.tolist(), traces.cycles[1], len(traces.paths.events)) == (["café"], 1234.5, 1)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234,567", "1'234.5", "1.234"], [1234.5, 1234567, 1234.5, 1.234]),
        (["1.234,5", "1\u202f234,5", "1,234", "2,5E-1"], [1234.5, 1234.5, 1.234, 0.25]),
        (["0,5", "1.234", "1.25"], [0.5, None, 1.25]),
        (["1,234", "2"], [None, 2]),
        (["0,5", "1,234.5", "1,234"], [0.5, 1234.5, None]),
    ],
)
def test_numbers_are_read_only_where_they_have_one_meaning(cells, values):
    assert [None if math.isnan(value) else value for value in numbers(cells)] == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'hex,cycles,program\n90,1,a\n90,1,"b\n90,1,c\n', "after row 2: a quote is opened"),
        (b'hex,cycles\n90,"1,234"\n', "thousands or decimals"),
        (b"PK\3\4\x14\0", "workbook"),
        (LABELS.encode("cp1252"), "CSV UTF-8"),
        (LABELS.encode("utf-16")[:-1], "CSV UTF-8"),
    ],
)
def test_the_cause_is_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(CyclecastError, match=message):
        read_labels(read_table(path))


@pytest.mark.parametrize("word", [b"program", b"zlib"])
def test_parquet_whose_text_is_damaged(path, word):
    pyarrow.parquet.write_table(pyarrow.table({"hex": ["90"], "program": ["zlib"]}), path, compression=None)
    path.write_bytes(path.read_bytes().replace(word, b"\xff" + word[1:]))
    with pytest.raises(CyclecastError, match="damaged Parquet"):
        read_table(path)


def test_lists_are_kept_but_are_no_words(path):
    write_table(Table({"hex": ["90"] * 2, "cycles": [1, 2], "program": [None, ["a"]]}), path)
    assert read_table(path).columns["program"] == [None, ["a"]]
    with pytest.raises(CyclecastError, match="'program' holds lists"):
        read_labels(read_table(path))


def test_csv_and_parquet_together_can_be_written_as_parquet(path, tmp_path):
    write_table(Table({"hex": ["90"], "cycles": [1.5], "program": ["caf\udce9"]}), path)
    (tmp_path / "more.csv").write_text("hex,cycles\n90,2\n")
    write_table(read_tables([path, tmp_path / "more.csv"]), path)
    labelled = read_labels(read_table(path))
    assert (labelled.values.tolist(), labelled.programs.tolist()) == ([1.5, 2], ["caf\\udce9", ""])
