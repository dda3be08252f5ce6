"""Random C kernels with fixed counts, predictable branches and data in the first-level cache.

A program of kernels defines `prepare` and a table of `kernels`, as the timer of calls expects.
"""

import math
from collections.abc import Callable
from pathlib import Path
from random import Random

from cyclecast.corpus.kernel_arrays import FOOTPRINT_BYTES, MOST_TRIPS, Arrays, program_data
from cyclecast.corpus.kernel_bodies import Body

EVERYDAY = Path(__file__).with_name("everyday.c")  # kernels that are judged on, and never fitted
_STATEMENTS = (1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4)
_INNER_TRIPS = (2, 3, 4, 5, 6, 7, 8, 8, 9, 10, 12, 14, 16, 16, 20, 24, 28, 32, 40, 48, 64)
_FEWEST_TRIPS = 8


def kernel_program(seed: int, count: int) -> str:
    """C source with `count` kernels, named k0, k1 and so on. The same seed gives the same source."""
    random, kernels = Random(seed), list[str]()
    while len(kernels) < count:
        if source := _Kernel(random, f"k{len(kernels)}").source():
            kernels.append(source)
    table = "".join(f'{{"k{number}", k{number}}}, ' for number in range(count))
    listing = f"struct kernel {{ const char *name; uint64_t (*run)(void); }} kernels[] = {{{table}{{0}}}};\n"
    return "\n".join([program_data(), *kernels, listing])


class _Kernel:
    """Its shapes speak of `n` trips, which is settled once the arrays are known."""

    def __init__(self, random: Random, name: str) -> None:
        self.random, self.name, self.arrays = random, name, Arrays(random)
        self.leaves: list[str] = []
        self.multiple = 1  # of which n is one
        is_long = random.random() < 0.7
        self.trips = self._log_uniform(200, 2000) if is_long else self._log_uniform(30, 200)

    def source(self) -> str | None:
        """None if its data would not fit."""
        shapes: dict[Callable[[], str], int] = {
            self._loop: 50,
            self._short: 8,
            self._sequence: 7,
            self._rows: 8,
            self._matrix: 9,
            self._repeated: 3,
            self._straight: 4,
            self._calling: 9,
        }
        code = self.random.choices(list(shapes), list(shapes.values()))[0]()
        trips = self.trips
        while trips >= _FEWEST_TRIPS and self.arrays.footprint(trips) > FOOTPRINT_BYTES:
            trips = trips * 7 // 8
        if self.multiple == 1 and self.random.random() < 0.75:  # as most sizes are
            self.multiple = 64 if trips >= 256 else 16 if trips >= 32 else 1
        trips -= trips % self.multiple
        if trips < min(_FEWEST_TRIPS, self.trips) or self.arrays.footprint(trips) > FOOTPRINT_BYTES:
            return None
        assert trips <= MOST_TRIPS
        body = f"enum {{ n = {trips} }}; uint64_t result = 0; {code} return result;"
        return "\n".join([*self.leaves, self._function(body, self.arrays.starts(trips))])

    def _function(self, body: str, starts: list[str]) -> str:
        """Mostly on static arrays, and sometimes on pointers that a caller passes."""
        arrays, head = self.arrays.used.values(), f"NOINLINE uint64_t {self.name}"
        if arrays and self.random.random() < 0.15:
            parameters = ", ".join(f"{array.type.name} *restrict {array.name}" for array in arrays)
            call = f"{self.name}_on({', '.join(starts)})"
            return f"{head}_on({parameters}) {{ {body} }}\n{head}(void) {{ return {call}; }}"
        pointers = (f"{a.type.name} *const {a.name} = {at};" for a, at in zip(arrays, starts, strict=True))
        return f"{head}(void) {{ {' '.join(pointers)} {body} }}"

    def _loop(self, has_calls: bool = False) -> str:
        body = self._body(has_calls)
        statements = body.statements(1 if has_calls else self.random.choice(_STATEMENTS))
        counter = self.random.choice(["int", "int", "long", "unsigned long"])
        header = (
            f"{counter} i = 0; i < n; i++" if self.random.random() < 0.95 else "int i = n - 1; i >= 0; i--"
        )
        return self._scope(body, f"for ({header}) {{ {statements} }}", "result +=")

    def _short(self) -> str:
        self.trips = self._log_uniform(_FEWEST_TRIPS, 120)
        return self._loop()

    def _sequence(self) -> str:
        return " ".join(self._loop() for _ in range(self.random.choice([2, 2, 3])))

    def _calling(self) -> str:
        self.trips = self._log_uniform(16, 1000)
        return self._loop(has_calls=True)

    def _repeated(self) -> str:
        self.trips = self._log_uniform(16, 300)
        barrier = '__asm__ volatile("" : : : "memory");'
        return f"for (int pass = 0; pass < {self._log_uniform(3, 24)}; pass++) {{ {self._loop()} {barrier} }}"

    def _straight(self) -> str:
        self.trips = self.multiple = self._log_uniform(6, 32)
        body = self._body(has_calls=self.random.random() < 0.15)
        statements = body.statements(self.random.choice([1, 2, 2, 3]))
        copies = " ".join(f"{{ enum {{ i = {i} }}; {statements} }}" for i in range(self.trips))
        return self._scope(body, copies, "result +=")

    def _rows(self) -> str:
        """A short inner loop, with a result for each row."""
        self.multiple = inner = self.random.choice(_INNER_TRIPS)
        self.trips = max(self.trips, 4 * inner)
        body = self._body()
        statements = body.statements(self.random.choice([1, 1, 1, 2]))
        loop = f"for (int c = 0; c < {inner}; c++) {{ int i = r * {inner} + c; {statements} }}"
        keep = f"{self.arrays.take(body.type, True)}[r] =" if body.results else ""
        return f"for (int r = 0; r < n / {inner}; r++) {self._scope(body, loop, keep)}"

    def _matrix(self) -> str:
        random, kind = self.random, self._body().type
        rows, columns = self._log_uniform(4, 64), random.choice(_INNER_TRIPS)
        depth, size = random.choice(_INNER_TRIPS[:14]), (rows + 2) * (columns + 2)
        cell, turned = f"r * {columns} + c", f"c * {rows} + r"
        nests = [  # the sizes of a, b and out; what comes before the inner loop, inside it, and after
            (size, 0, size, "", "OUT[TURNED] = A[CELL];", ""),
            (size, size, size, "", "OUT[CELL] = A[TURNED] + B[CELL];", ""),
            (size, columns, rows, "T s = 0;", "s += A[CELL] * B[c];", "OUT[r] = s;"),
            (size, columns, rows, "T s = OUT[r];", "s += A[TURNED] * B[c];", "OUT[r] = s;"),
            (rows + columns, columns, rows, "T s = 0;", "s += A[r + c] * B[c];", "OUT[r] = s;"),
            (size, rows, columns, "", "OUT[c] += A[CELL] * B[r];", ""),
            (rows, columns, size, "", "OUT[CELL] += A[r] * B[c];", ""),
            (size, 0, size, "", f"OUT[CELL] = A[CELL] + A[CELL + 2] - A[CELL + {columns + 1}];", ""),
            (size, 0, size, "", f"OUT[CELL + {columns}] = OUT[CELL] + A[CELL];", ""),
        ]
        product, along = f"A[r * {depth} + k] * B[k * {columns} + c]", f"for (int k = 0; k < {depth}; k++)"
        if random.random() < 0.25:
            rows = min(rows, 16)
            nests = [
                (rows * depth, depth * columns, rows * columns, before, inside, "")
                for before, inside in (
                    ("", f"T s = 0; {along} s += {product}; OUT[CELL] = s;"),
                    (along, f"OUT[CELL] += {product};"),
                )
            ]
        a, b, out, before, inside, after = random.choice(nests)
        code = (
            f"for (int r = 0; r < {rows}; r++) {{ {before} for (int c = 0; c < {columns}; c++) {{ {inside} }}"
        )
        code = f"{code} {after} }}".replace("TURNED", turned).replace("CELL", cell)
        for mark, elements in (("OUT[", out), ("A[", a), ("B[", b)):
            if elements:
                code = code.replace(mark, f"{self.arrays.take(kind, mark == 'OUT[', 0, elements)}[")
        return code.replace("T s", f"{kind.name} s")

    def _body(self, has_calls: bool = False) -> Body:
        return Body(self.random, self.arrays, f"{self.name}_leaf", has_calls)

    def _scope(self, body: Body, code: str, keep: str) -> str:
        self.leaves += body.leaves
        kept = f"{keep} (int64_t)({' + '.join(body.results)});" if body.results else ""
        if keep.endswith("] ="):
            kept = kept.replace("(int64_t)", "")
        return f"{{ {' '.join(body.declarations)} {code} {kept} }}"

    def _log_uniform(self, least: int, most: int) -> int:
        return round(math.exp(self.random.uniform(math.log(least), math.log(most))))
