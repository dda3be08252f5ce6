"""Running the clang and lld that the ziglang wheel holds."""

import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from cyclecast.errors import CyclecastError


def zig_path() -> Path:
    ziglang = find_spec("ziglang")
    if ziglang is None:
        raise CyclecastError("this needs the ziglang package, which is missing: reinstall cyclecast")
    return Path(str(ziglang.origin)).with_name("zig")


def run_zig(arguments: Sequence[str | Path], cwd: str | Path) -> subprocess.CompletedProcess[str]:
    """Run a subcommand such as `clang`, `cc` or `ld.lld`. Its output is captured, and it may have failed."""
    return subprocess.run([zig_path(), *arguments], cwd=cwd, capture_output=True, text=True, errors="replace")
