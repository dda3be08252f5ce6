"""The data of generated kernels: arrays that fit the first-level cache, and their places in a page."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

FOOTPRINT_BYTES = 22 << 10  # of one kernel, which leaves room in a 32 KiB cache
_PAGE, _LINE = 4096, 64
_MARGIN = 16  # elements past the last trip, for stencils and recurrences
_INPUTS, _OUTPUTS = 4, 3  # arrays of each type in a program
PLACEMENTS = {"packed": 7, "spread": 7, "aliased": 2, "trailing": 1, "half-aligned": 2, "misaligned": 2}


class Type(NamedTuple):
    name: str
    size: int

    @property
    def is_real(self) -> bool:
        return self.name in ("float", "double")


FLOAT, DOUBLE = Type("float", 4), Type("double", 8)
U8, I16, I32 = Type("uint8_t", 1), Type("int16_t", 2), Type("int32_t", 4)
U16, U32, U64 = Type("uint16_t", 2), Type("uint32_t", 4), Type("uint64_t", 8)
TYPES = (FLOAT, DOUBLE, U8, I16, U16, I32, U32, U64)
INDEX_RANGE = 256  # `at` holds a permutation of each run of this many indexes
CHAIN_NODES = 192
MOST_TRIPS = 2048


@dataclass
class Array:
    name: str
    type: Type
    pool: str  # the program's array that it lies in
    is_output: bool
    stride: int = 0  # elements for each trip
    fixed: int = 0  # elements whatever the trips

    def bytes(self, trips: int) -> int:
        return (max(self.stride * trips, self.fixed) + _MARGIN) * self.type.size


class Arrays:
    """The arrays of one kernel."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.used: dict[str, Array] = {}
        self.extra_bytes = self.extra_stride = 0  # of the index and the linked list

    def take(self, kind: Type, is_output: bool = False, stride: int = 1, fixed: int = 0) -> str:
        """The name of an array, which is a new one while the program has any left."""
        pools = [_pool(kind, is_output, number) for number in range(_OUTPUTS if is_output else _INPUTS)]
        pool = next((pool for pool in pools if pool not in self.used), self.random.choice(pools))
        array = self.used.setdefault(pool, Array(f"a{len(self.used)}", kind, pool, is_output))
        array.stride, array.fixed = max(array.stride, stride), max(array.fixed, fixed)
        return array.name

    def index(self) -> str:
        self.extra_stride = I32.size
        return "at"

    def chain(self) -> str:
        self.extra_bytes = 32 * CHAIN_NODES
        return "chain"

    def footprint(self, trips: int) -> int:
        return sum(a.bytes(trips) for a in self.used.values()) + self.extra_bytes + self.extra_stride * trips

    def starts(self, trips: int) -> list[str]:
        """An expression for the first element of each array, under a placement drawn at random."""
        random = self.random
        placement = random.choices(list(PLACEMENTS), list(PLACEMENTS.values()))[0]
        base = end = _LINE * random.randrange(_PAGE // _LINE)
        starts = []
        for array in self.used.values():
            offset = _LINE * random.randrange(_PAGE // _LINE)
            if placement == "packed":  # as a linker lays them out
                offset, end = end, end + -(-array.bytes(trips) // _LINE) * _LINE
            elif placement == "aliased":  # as page-aligned allocations are
                offset = base
            elif placement == "trailing":  # each load follows a store to the same place in another page
                offset = base + array.is_output * random.choice([16, 32, 64, 64, 128, 192, 256, 384])
            elif placement == "half-aligned":  # as malloc gives them
                offset += 16 * random.randrange(4)
            elif placement == "misaligned":
                offset += random.randrange(_LINE)
            starts.append(f"{array.pool} + {offset % _PAGE // array.type.size}")
        return starts


def _pool(kind: Type, is_output: bool, number: int) -> str:
    return f"{'out' if is_output else 'in'}_{kind.name.removesuffix('_t')}_{number}"


def program_data() -> str:
    """The C that defines a program's arrays, and the `prepare` that fills them before a kernel is timed."""
    definitions, once, each_time = [], [], []
    for kind in TYPES:
        length = (FOOTPRINT_BYTES + _PAGE + _LINE) // kind.size
        value = "1 + (next() >> 56) / 256." if kind.is_real else f"next() >> {40 if kind == I32 else 0} | 1"
        inputs = [_pool(kind, False, number) for number in range(_INPUTS)]
        outputs = [_pool(kind, True, number) for number in range(_OUTPUTS)]
        definitions += [f"{kind.name} {pool}[{length}] PAGE_ALIGNED;" for pool in inputs + outputs]
        once.append(f"for (int i = 0; i < {length}; i++) {', '.join(f'{p}[i] = {value}' for p in inputs)};")
        each_time += [f"copy({pool}, {inputs[0]}, sizeof {pool});" for pool in outputs]
    return f"""#include <stdint.h>
#define PAGE_ALIGNED __attribute__((aligned({_PAGE})))
#define MIN(a, b) ({{ __auto_type p_ = (a); __auto_type q_ = (b); p_ < q_ ? p_ : q_; }})
#define MAX(a, b) ({{ __auto_type p_ = (a); __auto_type q_ = (b); p_ > q_ ? p_ : q_; }})
#define ROTATE(a, n) ({{ __auto_type p_ = (a); p_ << n | p_ >> (8 * sizeof p_ - n); }})
#define NOINLINE __attribute__((noinline))
{" ".join(definitions)}
int32_t at[{MOST_TRIPS + _MARGIN}] __attribute__((aligned(64)));
uint32_t divisor = 1009;
struct link {{ struct link *next, *other; uint64_t key; int32_t count; float weight; }} chain[{CHAIN_NODES}];
static uint64_t state = 1;
static NOINLINE uint64_t next(void) {{
  state = state * 6364136223846793005u + 1;
  return state ^ state >> 29;
}}
void *(*volatile copy)(void *, const void *, unsigned long);
void *memmove(void *, const void *, unsigned long);
void prepare(void) {{
  if (!copy) {{
    copy = memmove;
    {" ".join(once)}
    for (int i = 0; i < {MOST_TRIPS + _MARGIN}; i++) at[i] = (i * 197 + i / 256) % {INDEX_RANGE};
    for (int i = 0; i < {CHAIN_NODES}; i++)
      chain[i] = (struct link){{
        chain + (i + 37) % {CHAIN_NODES}, chain + (i + 1) % {CHAIN_NODES}, next(), i, 1.5f}};
  }}
  {" ".join(each_time)}
}}
"""
