"""cyclecast cpus"""

import argparse

import msgspec

from cyclecast.core.folder import open_model
from cyclecast.core.lookup import default_folder, model_folders
from cyclecast.errors import CyclecastError
from cyclecast.host import host_cpu
from cyclecast.isa import X86_64
from cyclecast.progress import note
from cyclecast.report.models import list_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every model's card")


def run(arguments: argparse.Namespace) -> int:
    folders, models = model_folders(), []
    for _, folder in sorted(folders.items()):
        try:
            models.append(open_model(folder))
        except CyclecastError as error:  # one damaged model does not hide the others
            note(f"cyclecast: {error}")
    host, usual = host_cpu().name, default_folder(host_cpu().isa or X86_64)
    default = usual.name if usual else None
    if arguments.json:
        listing = {"schema": 1, "host": host, "default": default, "cpus": [model.card for model in models]}
        print(msgspec.json.format(msgspec.json.encode(listing)).decode())
    else:
        print(list_models(models, default, host))
    return 0 if len(models) == len(folders) else 2
