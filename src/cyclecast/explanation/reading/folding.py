"""From a run's sites to a listing: its own instructions, and one line for each callee and inner loop."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cyclecast.analysis.program import Block
from cyclecast.explanation.accounts import listed, rounded
from cyclecast.explanation.reading.runs import Run
from cyclecast.explanation.result import Bound, Link, Part, Share

_MOSTLY = 0.5  # of the figure


class Listing:
    def __init__(self, run: Run) -> None:
        self._run, blocks = run, run.batch.blocks
        self.instructions: list[Share] = []
        self.parts: list[Part] = []
        self._place: list[int] = []  # by site: its instruction, or the one that its part follows
        self._part: list[int | None] = []  # by site
        self._has_loops = run.has_inner_loops
        inner, parts = self._inner_loops(), dict[tuple[str, int], int]()
        for index, site in enumerate(run.sites):
            part = None
            if site.is_own:
                share = Share(address=run.addresses[index], text=run.texts[index], cycles=0.0)
                share.timing = run.works[index].timing
                self.instructions.append(share)
            else:
                home, header = blocks[site.home], inner.get(site.home)
                is_unknown = site.block == len(blocks) and not site.left_out
                if header is not None or not is_unknown or ("call", site.home) in parts:
                    key = ("call", site.home) if header is None else ("loop", header)
                    if (part := parts.get(key)) is None:
                        part = parts[key] = len(self.parts)
                        self.parts.append(self._new_part(home, header, site.runs))
            self._place.append(len(self.instructions) - 1)
            self._part.append(part)
        if run.target.function is None:  # a block's final branch is no part of its figure
            whole = blocks[run.target.first]
            if whole.instructions > len(self.instructions):
                self.instructions.append(listed(run.batch.executions.blocks.isa, whole)[-1])
        self.left_out = sum(site.left_out for site in run.sites)
        self._turn = self._turned() if run.target.loop and len(self.instructions) == len(run.sites) else 0

    def _turned(self) -> int:
        """Turn a loop that is entered in its middle to end in a taken branch. Returns by how much."""
        sites, count = self._run.sites, len(self.instructions)
        turn = (
            next((end for end in range(count, 0, -1) if 2 * sites[end - 1].taken > sites[end - 1].runs), 0)
            % count
        )
        self.instructions = self.instructions[turn:] + self.instructions[:turn]
        self._place = [(place - turn) % count for place in self._place]
        return turn

    def own_place(self, site: int) -> int | None:
        return self._place[site] if self._run.sites[site].is_own else None

    def _inner_loops(self) -> dict[int, int]:
        """By the batch's number for a block: the header of the outermost inner loop that it is in."""
        function, own, first = self._run.target.function, self._run.target.loop, self._run.target.first
        if function is None or all(site.is_own for site in self._run.sites):
            return {}
        on_path = set(own.path[1:] if own else function.path)
        return {
            first + node: function.blocks[loop.header].address
            for loop in function.loops
            if loop.header in on_path
            for node in loop.blocks
        }

    def _new_part(self, home: Block, header: int | None, runs: float) -> Part:
        after, runs = len(self.instructions) - 1, round(runs, 4)
        if header is None:
            address, name = home.callee_address or 0, home.callee or ""
            return Part(kind="call", address=address, name=name, after=after, runs=runs, cycles=0.0)
        return Part(
            kind="loop", address=header, name=f"loop at {header:#x}", after=after, runs=runs, cycles=0.0
        )

    def share_out(self, shares: Sequence[float], figure: float) -> None:
        """`shares` are by site. What stands in for an unknown callee goes to its call."""
        lines: list[Share | Part] = [*self.instructions, *self.parts]
        sums = [0.0] * len(lines)
        for site, share, place, part in zip(self._run.sites, shares, self._place, self._part, strict=True):
            sums[place if part is None else len(self.instructions) + part] += share + site.left_out
        for line, cycles in zip(lines, rounded(sums, figure), strict=True):
            line.cycles = cycles

    def heaviest_part(self, figure: float) -> Part | None:
        """If most of the time goes to loops and long callees, whose own limits are what matter."""
        if (self._has_loops or self.left_out) and sum(part.cycles for part in self.parts) > _MOSTLY * figure:
            return max(self.parts, key=lambda part: part.cycles)
        return None

    def _part_of(self, site: int) -> Part | None:
        return None if (part := self._part[site]) is None else self.parts[part]

    def places(self, sites: Iterable[int]) -> tuple[int, ...]:
        """A call stands for its callee. Nothing stands for an inner loop."""
        if self.parts:
            sites = (site for site in sites if not (part := self._part_of(site)) or part.kind == "call")
        return tuple(dict.fromkeys(map(self._place.__getitem__, sites)))

    def bound(self, bound: Bound) -> Bound:
        if len(self.instructions) == len(self._place) and not self._turn:
            return bound
        return replace(bound, instructions=self.places(bound.instructions))

    def callees_among(self, sites: Iterable[int]) -> list[Part]:
        return list({id(part): part for site in sites if (part := self._part_of(site))}.values())

    def links(self, links: Sequence[Link]) -> list[Link]:
        """The steps through a callee or an inner loop become one, on the instruction that it follows."""
        folded: list[Link] = []
        latest = None
        for link in links if self.instructions else ():
            part, is_own = self._part_of(link.consumer), self._run.sites[link.consumer].is_own
            producer, consumer = max(self._place[link.producer], 0), max(self._place[link.consumer], 0)
            if part and part is latest:
                folded[-1].cycles = round(folded[-1].cycles + link.cycles, 4)
                folded[-1].iterations += link.iterations
                continue
            note = link.note if is_own else f"through {part.name if part else 'the callee'}"
            iterations = link.iterations + (link.consumer >= self._turn) - (link.producer >= self._turn)
            folded.append(
                replace(link, producer=producer, consumer=consumer, iterations=iterations, note=note)
            )
            latest = part
        return folded
