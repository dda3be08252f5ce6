"""Which function of the new build each function of the old one became."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from cyclecast.analysis.program import Function
from cyclecast.comparison.builds import Build

T = TypeVar("T")

_SUFFIX = re.compile(
    r"( \[clone )?\.(isra|part|constprop|cold|llvm|lto_priv|localalias|__uniq|specialized|argprom)(\.\d+)*\]?"
    r"|( \[clone )?\.\d+\]?$"
)
_UNNAMED = re.compile(r"sub_[0-9a-f]+")
_MOST_WEIGHED = 40_000  # pairs; past that, order alone decides
_LEAST_ALIKE = 0.4  # share of instructions in common, where there is no other evidence


def base_name(name: str) -> str:
    """Without what a compiler adds to a clone or a part."""
    return _SUFFIX.sub("", name) if "." in name else name


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def best_pairs(
    olds: Sequence[T], news: Sequence[T], likeness: Callable[[T, T], float]
) -> Iterator[tuple[T, T]]:
    """The most alike first, and among equals those at the same place in order. Below zero is no pair."""
    if len(olds) * len(news) > _MOST_WEIGHED:
        yield from (pair for pair in zip(olds, news, strict=False) if likeness(*pair) >= 0)
        return
    ranked = sorted(
        (-likeness(old, new), abs(i - j), i, j) for i, old in enumerate(olds) for j, new in enumerate(news)
    )
    taken_old, taken_new = set(), set()
    for unlikeness, _, i, j in ranked:
        if unlikeness <= 0 and i not in taken_old and j not in taken_new:
            taken_old.add(i)
            taken_new.add(j)
            yield olds[i], news[j]


def overlap(first: set[T] | frozenset[T], second: set[T] | frozenset[T]) -> float:
    return len(first & second) / len(first | second) if first or second else 1.0


class Matching:
    """By name, then by content, by callers and by order. `partners` maps old addresses to new ones."""

    def __init__(self, old: Build, new: Build) -> None:
        self._old, self._new = old, new
        self.partners: dict[int, int] = {}
        self._taken: set[int] = set()
        self._vocabularies: dict[int, set[bytes]] = {}
        for name in (lambda text: re.sub(r"\.\d+", "", text), base_name):
            self._by_name(name)
        for olds, news in self._groups(self._content):
            if len(olds) == len(news) == 1:
                self._join(olds[0], news[0])
        self._by_callers()
        for olds, news in self._groups(self._content):
            for pair in zip(olds, news, strict=False):
                self._join(*pair)
        self._by_callers()
        self._by_order()
        olds, news = self.leftovers()
        if len(old.at) == len(new.at) == len(olds) == 1:
            self._join(olds[0], news[0])
        for pair in best_pairs(olds, news, lambda a, b: self._guess(a, b) - _LEAST_ALIKE):
            self._join(*pair)

    def leftovers(self) -> tuple[list[Function], list[Function]]:
        return (
            [function for function in self._old.program.functions if function.address not in self.partners],
            [function for function in self._new.program.functions if function.address not in self._taken],
        )

    def _join(self, old: Function, new: Function) -> None:
        self.partners[old.address] = new.address
        self._taken.add(new.address)

    def _groups(
        self, key: Callable[[Build, Function], Hashable | None]
    ) -> Iterable[tuple[list[Function], list[Function]]]:
        """The unmatched functions that share each key."""
        groups: dict[Hashable, tuple[list[Function], list[Function]]] = defaultdict(lambda: ([], []))
        for side, (build, functions) in enumerate(zip((self._old, self._new), self.leftovers(), strict=True)):
            for function in functions:
                if (found := key(build, function)) is not None:
                    groups[found][side].append(function)
        return groups.values()

    def _content(self, build: Build, function: Function) -> Hashable:
        imports = frozenset(b.callee for b in function.blocks if b.callee_address is None)
        return build.shapes[function.address], imports

    def _likeness(self, old: Function, new: Function) -> float:
        if self._old.shapes[old.address] == self._new.shapes[new.address]:
            return 2 + (self._content(self._old, old) == self._content(self._new, new))
        for build, function in ((self._old, old), (self._new, new)):
            if id(function) not in self._vocabularies:
                self._vocabularies[id(function)] = build.vocabulary(function)
        return overlap(self._vocabularies[id(old)], self._vocabularies[id(new)])

    def _guess(self, old: Function, new: Function) -> float:
        """Two different names are two different functions."""
        return self._likeness(old, new) if is_unnamed(old.name) or is_unnamed(new.name) else -1

    def _by_name(self, spelling: Callable[[str], str]) -> None:
        groups = list(self._groups(lambda _, f: None if is_unnamed(f.name) else spelling(f.name)))
        for olds, news in groups:
            if len(olds) == len(news) == 1:
                self._join(olds[0], news[0])
        namesakes = {f.address for olds, news in groups if len(olds) + len(news) > 2 for f in olds}
        if not namesakes:
            return
        # Static functions of one name are told apart by who calls them, and then by content.
        shared = {
            (callee.address, other.address)
            for old, new in self.partners.items()
            for callee in self._old.callees(self._old.at[old])
            if callee.address in namesakes
            for other in self._new.callees(self._new.at[new])
        }
        for olds, news in groups:
            if len(olds) + len(news) > 2:
                for pair in best_pairs(
                    olds, news, lambda a, b: 4 * ((a.address, b.address) in shared) + self._likeness(a, b)
                ):
                    self._join(*pair)

    def _by_callers(self) -> None:
        """Where two matched functions each call as many unmatched ones, those match too."""
        pending = list(self.partners.items()) if all(self.leftovers()) else []
        for old, new in pending:
            olds = [f for f in self._old.callees(self._old.at[old]) if f.address not in self.partners]
            news = [f for f in self._new.callees(self._new.at[new]) if f.address not in self._taken]
            for first, second in best_pairs(olds, news, self._guess) if len(olds) == len(news) else ():
                self._join(first, second)
                pending.append((first.address, second.address))

    def _by_order(self) -> None:
        """Runs of as many unmatched functions, after the same matched one."""
        olds: dict[int | None, list[Function]] = defaultdict(list)
        news: dict[int | None, list[Function]] = defaultdict(list)
        anchor = None
        for function in self._old.program.functions:
            if function.address in self.partners:
                anchor = self.partners[function.address]
            else:
                olds[anchor].append(function)
        anchor = None
        for function in self._new.program.functions:
            if function.address in self._taken:
                anchor = function.address
            else:
                news[anchor].append(function)
        for anchor, run in olds.items():
            if len(run) == len(news[anchor]):
                for old, new in zip(run, news[anchor], strict=True):
                    if self._guess(old, new) >= 0:
                        self._join(old, new)
