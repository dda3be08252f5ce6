"""The statements of generated kernels: the idioms of everyday loops, around random expressions."""

from collections.abc import Callable, Sequence
from random import Random

from cyclecast.corpus.kernel_arrays import (
    DOUBLE,
    FLOAT,
    I16,
    I32,
    INDEX_RANGE,
    TYPES,
    U8,
    U16,
    U32,
    U64,
    Arrays,
    Type,
)

_TYPE_SHARES = {FLOAT: 9, DOUBLE: 6, U8: 3, I16: 2, U16: 1, I32: 4, U32: 4, U64: 5}
_DEPTHS = (0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4)
_MULTIPLIERS = (3, 5, 7, 9, 10, 17, 31, 37, 100, 255, 1021, 40503, 16777619, 2654435761)
_REAL_CONSTANTS = (0.5, 0.25, 0.125, 0.3, 0.7, 0.9, 1.5, 2.5)


class Body:
    """What one trip does. It reads `i`, and carries its scalars from trip to trip."""

    def __init__(self, random: Random, arrays: Arrays, name: str, has_calls: bool = False) -> None:
        self.random, self.arrays, self.name, self.has_calls = random, arrays, name, has_calls
        self.type = random.choices(list(_TYPE_SHARES), list(_TYPE_SHARES.values()))[0]
        self.declarations: list[str] = []
        self.results: list[str] = []  # scalars that the kernel must return, or they would be optimised away
        self.leaves: list[str] = []  # the functions that it calls
        self._loaded: list[str] = []

    def statements(self, count: int) -> str:
        idioms: dict[Callable[[], str], float] = {
            self._map: 22,
            self._update: 9,
            self._reduce: 16,
            self._prefix: 4,
            self._stencil: 5,
            self._recurrence: 9,
            self._polynomial: 2,
            self._look_up: 5,
            self._histogram: 2,
            self._chase: 3,
            self._in_memory: 4,
            self._through_memory: 3,
            self._fields: 5,
            self._strided: 4,
            self._fill: 2,
            self._swap: 1,
        }
        if self.has_calls:
            idioms = {self._call_independent: 1, self._call_chained: 1}
        chosen = [idiom() for idiom in self.random.choices(list(idioms), list(idioms.values()), k=count)]
        if self.random.random() < 0.07:
            chosen.insert(self.random.randrange(count), self._check())
        return " ".join(chosen)

    def _map(self) -> str:
        return f"{self._output(self._other_type(0.12))}[i] = {self.value()};"

    def _update(self) -> str:
        operators = "+++-*" if self.type.is_real else "+++-^|"
        return f"{self._output()}[i] {self.random.choice(operators)}= {self.value()};"

    def _reduce(self) -> str:
        total, value = self._scalar(self._wide()), self.value()
        if self.type.size < 4 and self.random.random() < 0.6:  # widening products and differences
            a, b = self.load(), self.load()
            value = self.random.choice([f"{a} * {b}", f"__builtin_abs({a} - {b})", f"({a} == {b})"])
        steps = [f"{total} + {value}"] * 7 + [f"{self.random.choice(['MIN', 'MAX'])}({total}, {value})"]
        return f"{total} = {self.random.choice(steps + [f'{total} ^ {value}'] * (not self.type.is_real))};"

    def _prefix(self) -> str:
        total = self._scalar(self.type)
        return f"{self._output()}[i] = {total} += {self.value(self.random.choice([0, 0, 1]))};"

    def _stencil(self) -> str:
        source, taps = self.arrays.take(self.type), range(self.random.choice([2, 2, 3, 3, 4, 5, 7]))
        is_weighted = self.random.random() < 0.6
        terms = " + ".join(f"{source}[i + {tap}]" + f" * {self._constant()}" * is_weighted for tap in taps)
        scale = f"* {self._constant()}" if self.type.is_real else f">> {self.random.randint(1, 3)}"
        return f"{self._output()}[i] = ({terms}) {scale * (self.random.random() < 0.6)};"

    def _recurrence(self) -> str:
        """Hashes, checksums, random numbers and filters."""
        random, kind = self.random, self._wide()
        state, value = self._scalar(kind), self.value(random.choice([0, 0, 0, 1]))
        if kind.is_real:
            forms = [f"{state} * {self._constant(5)} + {value}", f"({state} + {value}) * {self._constant(5)}"]
            forms += [f"{state} + ({value} - {state}) * {self._constant(5)}", f"{value} / ({state} + 3)"]
            steps = [random.choices(forms, [3, 3, 3, 1])[0]]
        else:
            steps = [self._mixing(state, kind) for _ in range(random.choice([1, 1, 1, 2, 2, 3, 4]))]
            if random.random() < 0.8:
                steps.insert(random.randint(0, len(steps)), f"{state} {random.choice('+^')} {value}")
        text = " ".join(f"{state} = {step};" for step in steps)
        if random.random() < 0.15:
            text += f" {self._scalar(kind)} += {state};"
        return text + (f" {self._output()}[i] = {state};" if random.random() < 0.3 else "")

    def _mixing(self, state: str, kind: Type) -> str:
        shift, factor = self.random.randint(1, 8 * kind.size - 1), self.random.choice(_MULTIPLIERS)
        roll = self.random.random()
        if roll < 0.15:
            return f"{self._table(kind)}[{state} & 255] ^ {state} >> 8"
        if roll < 0.2:
            return f"{state} % {self.random.choice(['divisor', '65521', '1000003'])} + {factor}"
        forms = [f"{state} * {factor}u", f"{state} * {factor}u + {shift}", f"{state} ^ {state} >> {shift}"]
        forms += [f"{state} {self.random.choice('+^')} ({state} << {shift})", f"ROTATE({state}, {shift})"]
        return self.random.choice(forms)

    def _polynomial(self) -> str:
        text = self._constant()
        for _ in range(self.random.randint(2, 8) if self.type.is_real else 2):
            text = f"({text} * x + {self._constant()})"
        return f"{{ {self.type.name} x = {self.load()}; {self._output()}[i] = {text}; }}"

    def _look_up(self) -> str:
        key = self.arrays.index() if self.random.random() < 0.5 else self.arrays.take(U8)
        entry = f"{self._table(self.type)}[{key}[i]]"
        if self.random.random() < 0.4:
            entry += f" {self.random.choice('+*')} {self.load()}"
        if self.random.random() < 0.5:
            return f"{self._output()}[i] = {entry};"
        return f"{self._scalar(self._wide())} += {entry};"

    def _histogram(self) -> str:
        key = self.arrays.index() if self.random.random() < 0.7 else self.arrays.take(U8)
        bins = self.arrays.take(self.type, True, 0, INDEX_RANGE)
        return f"{bins}[{key}[i]] {self.random.choice(['+= 1', f'+= {self.load()}', f'= {self.load()}'])};"

    def _chase(self) -> str:
        if self.random.random() < 0.4:
            place = self._scalar(self.random.choice([U32, I32, U64]))
            table = self.arrays.take(U8, False, 0, INDEX_RANGE)
            key = self.random.choice([place, f"({place} + {self.arrays.take(U8)}[i]) & 255"])
            return f"{place} = {table}[{key}];"
        node = f"node{len(self.declarations)}"
        self.declarations.append(f"struct link *{node} = {self.arrays.chain()} + {len(self.declarations)};")
        self.results.append(f"{node}->count")
        field = "weight" if self.type.is_real else self.random.choice(["key", "count"])
        visit = self.random.choice(
            ["", f"{node}->count++;", f"{self._scalar(self._wide())} += {node}->{field};"]
        )
        return f"{visit} {node} = {node}->{self.random.choice(['next', 'other'])};"

    def _in_memory(self) -> str:
        """A total that the compiler may not keep in a register."""
        if self.random.random() < 0.5:
            total = self._scalar(self._wide(), "volatile ")
        else:
            total = f"*(volatile {self._wide().name} *){self.arrays.take(self._wide(), True, 0, 1)}"
        step = self.random.choice([f"+= {self.value(self.random.choice([0, 0, 1]))}"] * 3 + ["+= 1"])
        return f"{total} {step};"

    def _through_memory(self) -> str:
        out, distance = self._output(), self.random.choice([1, 1, 2, 3, 4, 8, 16])
        join = f"* {self._constant(5)} +" if self.type.is_real else self.random.choice("+^")
        return f"{out}[i + {distance}] = {out}[i] {join} {self.value(self.random.choice([0, 0, 1]))};"

    def _fields(self) -> str:
        """An array of records, some of whose fields are read or updated."""
        random, width = self.random, self.random.choice([2, 2, 3, 3, 4, 4, 6, 8])
        if random.random() < 0.5:
            records = self.arrays.take(self.type, False, width)
            fields = [f"{records}[{width} * i + {n}]" for n in range(min(width, random.randint(2, 4)))]
            terms = " + ".join(f"{field} * {random.choice([self._constant(), *fields])}" for field in fields)
            return f"{self._output()}[i] = {terms};"
        records = self.arrays.take(self.type, True, width)
        return " ".join(
            f"{records}[{width} * i + {n}] += {records}[{width} * i + {width - 1 - n}] * {self._constant()};"
            for n in range(random.randint(1, width // 2))
        )

    def _strided(self) -> str:
        stride = self.random.choice([2, 2, 3, 4, 5, 8, 16, 17])
        if self.random.random() < 0.35:
            return f"{self._output()}[i] = {self.arrays.take(self.type, False, stride)}[{stride} * i];"
        out, fields = self.arrays.take(self.type, True, stride), self.random.choice([1, min(stride, 3)])
        return " ".join(f"{out}[{stride} * i + {n}] = {self.value(0)};" for n in range(fields))

    def _fill(self) -> str:
        value = self.random.choice([self._constant(), "i", f"i * {self._constant()}"])
        return f"{self._output()}[i] = {value};"

    def _swap(self) -> str:
        a, b = self._output(), self._output()
        first, second = self.random.choice([("y", "x"), ("x + y", "x - y")])
        return f"{{ {self.type.name} x = {a}[i], y = {b}[i]; {a}[i] = {first}; {b}[i] = {second}; }}"

    def _check(self) -> str:
        """A test that never fires, as a bounds check is."""
        return f"if ({self.arrays.index()}[i] > {INDEX_RANGE + self.random.randrange(9)}) __builtin_trap();"

    def _call_independent(self) -> str:
        target = (
            f"{self._output()}[i] =" if self.random.random() < 0.6 else f"{self._scalar(self._wide())} +="
        )
        return f"{target} {self._call([self.load() for _ in range(self.random.randint(1, 3))])};"

    def _call_chained(self) -> str:
        state, load = self._scalar(self._wide()), self.load()
        return f"{state} = {self._call(self.random.choice([[state, load], [f'{state} + {load}']]))};"

    def _call(self, arguments: Sequence[str]) -> str:
        kind, name, parameters = self._wide(), f"{self.name}_{len(self.leaves)}", "xyz"[: len(arguments)]
        steps = [
            self._mixing("x", kind)
            if not kind.is_real and self.random.random() < 0.6
            else self._operation(kind, "x", self._tree(kind, self.random.randint(0, 1), [*parameters]))
            for _ in range(self.random.randint(1, 4))
        ]
        # A leaf does not see the kernel's arrays.
        body = " ".join(f"x = {step};" for step in steps if "[" not in step) or "x += 3;"
        listed = ", ".join(f"{kind.name} {parameter}" for parameter in parameters)
        linkage = self.random.choice(["static ", ""])
        self.leaves.append(f"{linkage}NOINLINE {kind.name} {name}({listed}) {{ {body} return x; }}")
        return f"{name}({', '.join(arguments)})"

    def value(self, depth: int | None = None) -> str:
        return self._tree(self.type, self.random.choice(_DEPTHS) if depth is None else depth)

    def load(self) -> str:
        random, kind = self.random, self._other_type(0.1)
        if self._loaded and random.random() < 0.25:
            return random.choice(self._loaded)
        index = random.choices(["i", f"i + {random.randint(1, 5)}", "2 * i", "n - 1 - i"], [32, 4, 1, 1])[0]
        element = f"{self.arrays.take(kind, False, 2 if index == '2 * i' else 1)}[{index}]"
        self._loaded.append(element if kind == self.type else f"({self.type.name}){element}")
        return self._loaded[-1]

    def _tree(self, kind: Type, depth: int, leaves: Sequence[str] = ()) -> str:
        if depth <= 0:
            return self.random.choice(leaves) if leaves else self.load()
        left = self._tree(kind, depth - 1, leaves)
        return self._operation(kind, left, lambda: self._tree(kind, self.random.randrange(depth), leaves))

    def _operation(self, kind: Type, a: str, other: str | Callable[[], str]) -> str:
        forms = _REAL_FORMS if kind.is_real else _INTEGER_FORMS
        form = self.random.choices(list(forms), list(forms.values()))[0]
        b = other if isinstance(other, str) else other() if "{b}" in form else ""
        shift, suffix = self.random.randint(1, 8 * kind.size - 1), "f" * (kind == FLOAT)
        return f"({kind.name})({form.format(a=a, b=b, c=self._constant(), n=shift, f=suffix, t=kind.name)})"

    def _constant(self, among: int = len(_REAL_CONSTANTS)) -> str:
        """The first five real constants are small enough to keep a filter stable."""
        if self.type.is_real:
            return f"{self.random.choice(_REAL_CONSTANTS[:among])}{'f' * (self.type == FLOAT)}"
        return str(self.random.choice(_MULTIPLIERS[: 10 if self.type.size < 4 or self.type == I32 else None]))

    def _scalar(self, kind: Type, qualifier: str = "") -> str:
        name = f"s{len(self.declarations)}"
        self.declarations.append(
            f"{qualifier}{kind.name} {name} = {self.random.choice(['1', 'divisor & 7'])};"
        )
        self.results.append(name)
        return name

    def _output(self, kind: Type | None = None) -> str:
        return self.arrays.take(kind or self.type, True)

    def _table(self, kind: Type) -> str:
        return self.arrays.take(kind, False, 0, INDEX_RANGE)

    def _other_type(self, chance: float) -> Type:
        return self.random.choice(TYPES) if self.random.random() < chance else self.type

    def _wide(self) -> Type:
        """The type that totals of the body's values are kept in."""
        return self.type if self.type.is_real or self.type == U64 else U32


_REAL_FORMS = {
    "{a} + {b}": 12,
    "{a} * {b}": 11,
    "{a} - {b}": 5,
    "{a} * {c} + {b}": 7,
    "{a} * {c}": 5,
    "{a} + {c}": 3,
    "{a} / {b}": 2,
    "{c} / {a}": 0.5,
    "__builtin_sqrt{f}(__builtin_fabs{f}({a}))": 1.5,
    "__builtin_fabs{f}({a})": 1.5,
    "MIN({a}, {b})": 1,
    "MAX({a}, {c})": 1,
    "-({a})": 0.5,
    "(int){a}": 1,
}
_INTEGER_FORMS = {
    "{a} + {b}": 12,
    "{a} ^ {b}": 5,
    "{a} - {b}": 4,
    "{a} * {b}": 5,
    "{a} & {b}": 2,
    "{a} | {b}": 1.5,
    "{a} & ~{b}": 1,
    "{a} >> {n}": 4,
    "{a} << {n}": 2,
    "{a} * {c}": 4,
    "{a} * {c} + {b}": 3,
    "{a} & {c}": 3,
    "{a} + {c}": 3,
    "({a} + {b} + 1) >> 1": 1,
    "ROTATE(({t}){a}, {n})": 1.5,
    "MIN({a}, {b})": 1.5,
    "MAX({a}, {c})": 1.5,
    "{a} < {b}": 1.5,
    "{a} / {c}": 1,
    "{a} % {c}": 0.5,
    "{a} % divisor": 0.6,
    "{a} >> ({b} & 7)": 1,
    "__builtin_popcountll({a})": 1,
    "__builtin_ctzll({a} | 256)": 0.4,
    "__builtin_clz({a} | 1)": 0.4,
    "__builtin_bswap32({a})": 0.6,
    "(unsigned __int128){a} * {b} >> 64": 0.4,
}
