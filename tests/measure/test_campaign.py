import subprocess
import sys
import time

import pytest
from measure.measuring import ADD, IMUL, about, needs_x86_linux, table_of

from cyclecast.cli.main import main
from cyclecast.errors import CyclecastError
from cyclecast.host import host_cpu
from cyclecast.labels.table import read_table, read_tables, write_table
from cyclecast.measure.campaign import Settings, measure_table
from cyclecast.measure.host import pool as pool
from cyclecast.measure.host.outcome import Outcome
from cyclecast.measure.journal import Journal

pytestmark = needs_x86_linux


@pytest.fixture
def blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(table_of(ADD, "ret", IMUL, program=["a", "b", "c"]), tmp_path / "blocks.csv")
    return tmp_path / "blocks.csv"


def test_rows_keep_their_order_and_columns_but_no_stale_label(tmp_path):
    stale = {name: ["old"] * 2 for name in ("Cycles", "CPU", "energy_nj", "loop_control", "spread", "source")}
    write_table(table_of("ret", IMUL, Program=["a", "b"], **stale), tmp_path / "in.csv")
    assert (
        main(["measure", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.parquet"), "--passes", "1"]) == 0
    )
    assert read_table(tmp_path / "out.parquet").columns == table_of("ret", IMUL).columns | {
        "Program": ["a", "b"],
        "cycles": [None, about(3)],
        "spread": [None, None],
        "reason": ["is only a branch", None],
        "cpu": [host_cpu().name] * 2,
        "isa": ["x86-64"] * 2,
        "definition": ["unrolled"] * 2,
        "source": ["measured"] * 2,
    }
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.parquet"]


def test_shards_read_as_one_table(blocks):
    shards = [blocks.with_name(f"{index}.parquet") for index in (1, 2)]
    for index, shard in enumerate(shards, 1):
        assert main(["measure", "blocks.csv", "-o", shard.name, "--shard", f"{index}/2"]) == 0
    whole = read_tables(shards).columns
    assert dict(zip(whole["program"], whole["cycles"], strict=True)) == {
        "a": about(1),
        "b": None,
        "c": about(3),
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out --shard 3/2", "from 1 to N"),
        ("-o out --shard two", "I/N"),
        ("-o out --shard 4/9", "this shard is empty"),
        ("-o out --passes 0", "--passes"),
        ("-o out --jobs 0", "--jobs"),
        ("-o out --domain dram", "goes with --energy"),
        ("-o out --energy --repeats 0", "--repeats"),
        ("-o out --energy-from blocks.csv --passes 7", "runs nothing"),
        ("-o blocks.csv", "also the input"),
        ("-o missing/out", "no folder"),
        ("-o .", "is a folder"),
    ],
)
def test_bad_usage_is_refused_with_nothing_written(blocks, capsys, options, message):
    before = blocks.read_bytes()
    assert main(["measure", "blocks.csv", *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert [(path, path.read_bytes()) for path in blocks.parent.iterdir()] == [(blocks, before)]


def test_a_killed_campaign_resumes(tmp_path, capsys):
    count = 1500
    write_table(table_of("ret", *[ADD] * (count - 1)), tmp_path / "in.csv")
    output, journal = tmp_path / "out.parquet", tmp_path / "out.parquet.journal"
    command = ["measure", str(tmp_path / "in.csv"), "-o", str(output), "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "cyclecast", *command]) as process:
        while process.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 1):
            time.sleep(0.005)
        process.kill()
    assert not output.exists()
    journal.write_bytes(
        journal.read_bytes().replace(b"is only a branch", b"from the journal", 1) + b'{"599":{"cyc'
    )
    assert main(command) == 0
    assert "resuming" in capsys.readouterr().err
    result = read_table(output).columns
    assert (len(result["hex"]), result["reason"][0], result["cycles"][-1]) == (
        count,
        "from the journal",
        about(1),
    )
    assert not journal.exists()


def test_a_journal_belongs_to_its_table_and_settings(tmp_path):
    journal = tmp_path / "journal"
    first = measure_table(table_of(ADD), Settings(), journal)
    kept = journal.read_bytes()
    for table, settings in ((table_of(IMUL), Settings()), (table_of(ADD), Settings("loop"))):
        with pytest.raises(CyclecastError, match="is not the journal of this table"):
            measure_table(table, settings, journal)
    assert journal.read_bytes() == kept
    assert measure_table(table_of(ADD), Settings(jobs=1), journal).columns["hex"] == first.columns["hex"]


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines(tmp_path):
    path = tmp_path / "journal"
    batches = [{0: Outcome(cycles=1.5)}, {1: Outcome(reason="no")}]
    with Journal(path, "campaign") as journal:
        for batch in batches:
            journal.record(batch)
    whole = path.read_bytes()
    for size in range(0, len(whole) + 1, 3):
        path.write_bytes(whole[:size])
        with Journal(path, "campaign") as journal:
            journal.record({9: Outcome(cycles=2.0)})
        with Journal(path, "campaign") as journal:
            assert list(journal.outcomes) == [*range(whole[:size].count(b"\n") - 1), 9]


def test_a_journal_never_takes_over_another_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(CyclecastError, match="is not the journal"):
        Journal(tmp_path / "notes", "campaign")
    assert (tmp_path / "notes").read_text() == "mine"
    with Journal(tmp_path / "journal", "campaign"), pytest.raises(CyclecastError, match="another campaign"):
        Journal(tmp_path / "journal", "campaign")


def test_labels_from_a_core_that_proves_to_have_been_shared_are_taken_again(monkeypatch):
    real, fakes = pool.label_blocks, [[Outcome(cycles=99.0, probe=500.0)]]
    monkeypatch.setattr(pool, "label_blocks", lambda *given: fakes.pop() if fakes else real(*given))
    assert measure_table(table_of(IMUL), Settings()).columns["cycles"] == [about(3)]


def test_several_timers_keep_the_rows_in_order(monkeypatch):
    cores = pool.choose_cores()[:1] * 3
    monkeypatch.setattr(pool, "choose_cores", lambda: cores)
    result = measure_table(table_of(*[ADD, IMUL, "ret", IMUL] * 5), Settings())
    assert result.columns["cycles"] == [about(1), about(3), None, about(3)] * 5


def test_a_deadline_returns_only_the_rows_that_were_tried():
    table = table_of(*[IMUL] * 50_000, row=list(range(50_000)))
    result = measure_table(table, Settings(jobs=1), deadline=time.monotonic() + 2).columns
    assert result["row"] == list(range(len(result["row"])))
    assert len(result["row"]) < len(table)
    assert all(result["cycles"])
    assert not len(measure_table(table_of(ADD), Settings(), deadline=time.monotonic()))


def test_a_table_of_another_instruction_set_is_refused():
    with pytest.raises(CyclecastError, match="holds thumb code, but this machine runs only x86-64"):
        measure_table(table_of(ADD, isa=["thumb"]), Settings())


def test_a_missing_compiler_is_named(blocks):
    hidden = (
        "import sys; sys.modules['ziglang'] = None; from cyclecast.cli.main import main; sys.exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", hidden, "measure", blocks, "-o", "out"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "needs the ziglang package" in done.stderr
