"""Makes a bundled core model again, from the measurements here and from a folder of outside data.

    python measurements/remake.py icelake-server DATA
    python measurements/remake.py znver5 DATA

README.md says what DATA must hold.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cyclecast.core.folder import CARD, model_files, open_model, save_model
from cyclecast.core.lookup import BUNDLED
from cyclecast.core.table import CoreTable
from cyclecast.corpus.digests import join_digests
from cyclecast.isa import X86_64
from cyclecast.isa.x86.cpus import extensions
from cyclecast.labels.calls import read_calls
from cyclecast.labels.table import Table, read_table
from cyclecast.training.calibration.memory import read_memory
from cyclecast.training.core.designs import SUNNY_COVE, with_second_fma_unit
from cyclecast.training.core.direct import measured_table
from cyclecast.training.core.examples import call_examples
from cyclecast.training.core.lessons import lessons
from cyclecast.training.core.making import About, Made, make_core
from cyclecast.training.core.memories import ICE_LAKE_SERVER
from cyclecast.training.core.published import published_rows

HERE = Path(__file__).parent
PUBLISHED = "uops/icelake.csv.gz"
UOPS_INFO = "uops.info (Abel and Reineke, ASPLOS 2019), through ashvardanian/AssemblyStats (Apache 2.0)"
BHIVE = "the block lists of BHive (Chen et al., IISWC 2019, MIT licence)"


def published_ice_lake(data: Path) -> CoreTable:
    rows = with_second_fma_unit(published_rows(data / PUBLISHED, SUNNY_COVE.core))
    return replace(SUNNY_COVE, rows=rows, memory=ICE_LAKE_SERVER)


def test_programs(data: Path) -> set[str]:
    return set(read_table(data / "znver5-dev.csv.gz").words("program", fold=False).tolist())


def ice_lake(data: Path, _: list[Path]) -> Made:
    names = "icelake/generated.tar.xz", "icelake/loops.parquet", "icelake/unrolled.parquet"
    tables = [read_table(data / name) for name in names[1:]]
    sets = lessons(X86_64, read_calls(data / names[0]), None, tables, test_programs(data))
    credit = (
        "Measured by the cyclecast project on an Intel Xeon (Ice Lake) virtual machine. "
        f"The rows start from {UOPS_INFO}."
    )
    about = About("icelake-server", sorted(extensions("icelake-server") or ()), [*names, PUBLISHED], credit)
    judges = call_examples(read_calls(data / "icelake/natural.tar.xz"))
    return make_core(published_ice_lake(data), sets, judges, about)


def zen5(data: Path, programs: list[Path]) -> Made:
    own = HERE / "znver5"
    calls, forms = read_calls(own / "calls.tar.xz"), read_table(own / "forms.parquet")
    loops = join_digests(own / "loops.parquet", programs, calls)
    blocks: Table = read_table(data / "znver5-train.csv.gz")
    sets = lessons(X86_64, calls, forms, [loops, blocks], test_programs(data))
    start = replace(measured_table(forms, published_ice_lake(data)), memory=read_memory(own / "memory.json"))
    credit = (
        "Measured by the cyclecast project on an AMD EPYC (Zen 5) virtual machine. Blocks from open-source "
        f"programs, and from {BHIVE}. Forms that were not timed are derived from {UOPS_INFO}."
    )
    names = [
        "forms.parquet",
        "calls.tar.xz",
        "loops.parquet",
        "memory.json",
        "znver5-train.csv.gz",
        PUBLISHED,
    ]
    about = About("znver5", sorted(extensions("znver5") or ()), names, credit)
    return make_core(start, sets, call_examples(read_calls(own / "everyday.tar.xz")), about)


RECIPES = {"icelake-server": ice_lake, "znver5": zen5}


def install(made: Made, folder: Path) -> None:
    """In place of what the folder held, but for its network of unrolled blocks."""
    card, files = made
    if (folder / CARD).exists() and (
        network := (old := open_model(folder)).card.network("cycles", "unrolled")
    ):
        card, files = structs.replace(card, networks=[network]), files | model_files(old, network)
    save_model(folder, card, files, keeps_others=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cpu", choices=RECIPES)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--programs",
        type=Path,
        nargs="+",
        default=[Path("/usr/bin"), Path("/usr/lib")],
        help="that hold the loops",
    )
    arguments = parser.parse_args()
    made = RECIPES[arguments.cpu](arguments.data, arguments.programs)
    install(made, BUNDLED / arguments.cpu)
    assert made.card.core is not None
    for kind, judged in made.card.core.judged.items():
        print(kind, judged.held_out)


if __name__ == "__main__":
    main()
