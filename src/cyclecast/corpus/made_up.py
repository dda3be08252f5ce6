"""Made-up blocks for what real ones leave thin: long blocks, rare forms and bare dependency chains."""

from collections.abc import Iterator, Sequence
from itertools import chain, cycle
from random import Random

from cyclecast.isa import backend
from cyclecast.isa.blocks import decode_blocks

Body = list[bytes]  # its instructions
LONGEST = 400


def variations(bodies: Sequence[Body], random: Random) -> Iterator[Body]:
    """Endless concatenations and mutations of one program's blocks, which come in address order."""
    weights = list(map(len, bodies))
    while True:
        for first in random.choices(range(len(bodies)), weights, k=256):
            body = bodies[first]
            if len(body) < 24 and random.random() < 0.6:
                # Neighbours use the same registers for the same things, so their join is likely to run.
                body = list(chain.from_iterable(bodies[first : first + random.randint(2, 6)]))
            else:
                body = _mutated(body, bodies[first - 1], random)
            yield body[:LONGEST]


def _mutated(body: Body, donor: Body, random: Random) -> Body:
    if len(body) > 12 and random.random() < 0.7:
        length = random.randint(4, min(len(body) - 1, 90))
        start = random.randrange(len(body) - length + 1)
        return body[start : start + length]
    body = list(body)
    for _ in range(1 + len(body) // 12):
        place, change = random.randrange(len(body)), random.randrange(3)
        if change == 0 and len(body) > 1:
            del body[place]
        elif change == 1:
            body.insert(random.randrange(len(body)), body.pop(place))
        else:
            body.insert(place, random.choice(donor))
    return body


def exercises(isa: str, cpu: str, random: Random) -> Iterator[Body]:
    """Endless blocks around every form that the CPU has: each alone, then mixed with others."""
    cpus = backend(isa, "cpus")
    known = cpus.extensions(cpu)
    extensions = cpus.OPTIONAL_EXTENSIONS if known is None else known
    alone: list[Body] = list(backend(isa, "generate").exercises(extensions, random))
    random.shuffle(alone)
    yield from _new_forms_first(alone, isa)
    for body in cycle(alone):
        mixed = [*body, *chain.from_iterable(random.sample(alone, random.randint(1, 2)))]
        random.shuffle(mixed)
        yield mixed


def _new_forms_first(bodies: list[Body], isa: str) -> list[Body]:
    """A corpus takes only so many, and a random share of them would miss some forms altogether."""
    blocks = decode_blocks([b"".join(body) for body in bodies], isa)
    forms = [blocks.instructions[index].form for index in blocks.instruction.tolist()]
    owners = [body for body, length in enumerate(blocks.lengths.tolist()) for _ in range(length)]
    firsts = set(dict(zip(reversed(forms), reversed(owners), strict=True)).values())
    return [bodies[body] for body in sorted(range(len(bodies)), key=lambda body: body not in firsts)]
