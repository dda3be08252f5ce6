"""Compiling programs of C kernels for this machine, in the ways that people build their code."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from threading import Lock

from cyclecast.errors import CyclecastError
from cyclecast.zig import zig_path

BUNDLED = "zig"
_NO_DEBUG = Path(__file__).with_name("no_debug.ld")
_VERSIONED = re.compile(r"(gcc|clang)(?:-(\d+))?")
_LEVELS = {"-O1": 2, "-O2": 9, "-O3": 5, "-Os": 2, "-O3 -ffast-math": 3, "-O2 -ffast-math": 1}
# Each target's options, the flags of /proc/cpuinfo that it needs, and its share of the builds.
_V3 = "avx2 bmi1 bmi2 f16c fma abm movbe"
_TARGETS = {
    "base": ("", "", 3),
    "v3": ("-march=x86-64-v3", _V3, 5),
    "512": ("-march=x86-64-v4 -mprefer-vector-width=512", f"{_V3} avx512bw avx512cd avx512dq avx512vl", 2),
}
# A label should time code that is in the program, and not the C library's.
_NO_LIBRARY_CALLS = {
    "gcc": ("-fno-tree-loop-distribute-patterns",),
    "clang": ("-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-memset"),
}


@dataclass(frozen=True)
class Build:
    compiler: str  # BUNDLED, or a command such as gcc or clang-18
    level: str = "-O2"
    target: str = "base"
    is_pie: bool = True
    extra: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        level = self.level.replace(" -ffast-math", "f")
        return f"{self.compiler}{level}-{self.target}{'' if self.is_pie else '-nopie'}"

    @property
    def family(self) -> str:
        return "gcc" if self.compiler.startswith("gcc") else "clang"


def find_compilers() -> list[str]:
    """The bundled clang, and the system's own gcc and clang: the plain name, or else the newest version."""
    names = {path.name for folder in os.get_exec_path() for path in Path(folder).glob("[gc][cl][ca]*")}
    found = [match for match in map(_VERSIONED.fullmatch, names) if match and shutil.which(match[0])]
    best = {match[1]: match[0] for match in sorted(found, key=lambda match: int(match[2] or 1000))}
    return [BUNDLED, *sorted(best.values())]


def host_targets() -> list[str]:
    """The instruction set levels that this machine runs, narrowest first."""
    flags = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    has = set(flags[1].split() if flags else ())
    return [target for target, (_, needs, _) in _TARGETS.items() if has.issuperset(needs.split())]


def random_build(random: Random, compilers: Sequence[str]) -> Build:
    """GCC and Clang have equal shares, however many copies of each there are."""
    family = random.choice(sorted({Build(compiler).family for compiler in compilers}))
    compiler = random.choice([compiler for compiler in compilers if Build(compiler).family == family])
    targets = host_targets()
    extra = ["-fno-math-errno", *_NO_LIBRARY_CALLS[family]]
    if random.random() < (0.3 if family == "clang" else 0.1):  # each compiler's other habit
        extra.append("-fno-unroll-loops" if family == "clang" else "-funroll-loops")
    if random.random() < 0.3:
        extra.append("-falign-functions=64")
    return Build(
        compiler,
        random.choices(list(_LEVELS), list(_LEVELS.values()))[0],
        random.choices(targets, [_TARGETS[target][2] for target in targets])[0],
        random.random() < 0.65,
        tuple(extra),
    )


def usual_builds(compilers: Sequence[str]) -> list[Build]:
    """A few ways that span what people ship: baseline and wide, plain and aggressive, from each family."""
    targets, builds = host_targets(), []
    middle, widest = targets[min(1, len(targets) - 1)], targets[-1]
    for compiler in {Build(compiler).family: compiler for compiler in reversed(compilers)}.values():
        is_gcc, extra = Build(compiler).family == "gcc", ("-fno-math-errno",)
        builds += [
            Build(compiler, "-O2", "base" if is_gcc else middle, extra=extra),
            Build(compiler, "-O3", middle if is_gcc else "base", extra=extra),
            Build(
                compiler, "-Os" if is_gcc else "-O3 -ffast-math", "base" if is_gcc else widest, extra=extra
            ),
        ]
    return builds


class Toolchain:
    """Builds programs in `folder`, each linked with the `main` in `driver`. Threads may share it."""

    def __init__(self, folder: Path, driver: Path) -> None:
        self._folder, self._driver = folder.resolve(), driver
        self._lock = Lock()

    def compile(self, source: Path, build: Build, timeout: float | None = None) -> Path:
        """The program. It raises subprocess.TimeoutExpired if a step takes longer than `timeout`."""
        source = source.resolve()
        program = self._folder / hashlib.sha256(repr((source, build)).encode()).hexdigest()[:16]
        options = [*build.level.split(), *_TARGETS[build.target][0].split(), *build.extra]
        options += ["-fPIE" if build.is_pie else "-fno-pie", "-w"]
        self._run([*_compiler(build.compiler), *options, "-c", source, "-o", f"{program}.o"], source, timeout)
        linker = [*_linker(build.compiler), "-pie" if build.is_pie else "-no-pie", f"{program}.o"]
        self._run([*linker, self._driver_object(timeout), "-lm", "-o", program], source, timeout)
        return program

    def _driver_object(self, timeout: float | None) -> Path:
        """Always from the bundled compiler, so that every program is timed by the same instructions."""
        path = self._folder / "driver.o"
        with self._lock:
            if not path.exists():
                command = [*_compiler(BUNDLED), "-O2", "-fPIE", "-c", self._driver, "-o", path]
                self._run(command, self._driver, timeout)
        return path

    def _run(self, command: Sequence[str | Path], source: Path, timeout: float | None) -> None:
        cache = str(self._folder / "zig-cache")
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=timeout, env=environment
        )
        if done.returncode:
            lines = done.stderr.splitlines() or [f"status {done.returncode}"]
            cause = next((line for line in lines if re.search("error|undefined", line)), lines[-1])
            raise CyclecastError(f"{Path(command[0]).name} could not build {source.name}: {cause.strip()}")


def _compiler(name: str) -> list[str | Path]:
    """`zig cc` would put its own options in place of ours, so its clang is given the headers here."""
    if name != BUNDLED:
        return [name]
    library, machine = zig_path().with_name("lib"), platform.machine().removesuffix("_64")
    headers = [f"{machine}-linux-gnu", "generic-glibc", f"{machine}-linux-any", "any-linux-any"]
    folders = [library / "include", *(library / "libc/include" / name for name in headers)]
    options = [f"--target={platform.machine()}-linux-gnu", "-nostdinc", "-D__GLIBC_MINOR__=28"]
    return [zig_path(), "clang", *options, *(f"-isystem{folder}" for folder in folders)]


def _linker(name: str) -> list[str | Path]:
    if name != BUNDLED:
        return [name]
    return [zig_path(), "cc", "-O2", "-target", f"{platform.machine()}-linux-gnu.2.28", "-T", _NO_DEBUG]
