"""A diagnosis in a sentence or two."""

from collections.abc import Sequence

from cyclecast.explanation.diagnosis import Diagnosis
from cyclecast.explanation.limits import ATOMIC
from cyclecast.explanation.result import Account, Bound, Link
from cyclecast.prediction.result import LoopCost
from cyclecast.text import counted, listed


def cycles(value: float) -> str:
    return f"{_figure(value)} cycle{'s' * (_figure(value) != '1')}"


def _figure(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0") if value < 100 else f"{value:,.0f}"


def summary(found: Diagnosis, texts: Sequence[str], figure: float, width: float, each: str) -> str:
    """`each` is "iteration" or "copy"."""
    bound, links = found.bottleneck, found.links
    match bound.cause:
        case "chain":
            said = _chain(links, texts, each)
        case "forwarding":
            loads = {link.consumer for link in links}
            store, load = next((pair for pair in found.unforwarded if pair[1] in loads), found.unforwarded[0])
            said = f"Store-forwarding stall: {unforwarded(texts[store], texts[load])}"
        case "units":
            said = _units(bound, texts)
        case "width":
            count = counted(len(bound.instructions), "instruction")
            said = f"Bound by issue width: {count}, at no more than about {width:.0f} a cycle."
        case "branch":
            said = f"Bound by the taken branch, which takes {cycles(bound.cycles)}."
        case "window":
            length = cycles(sum(link.cycles for link in links))
            said = f"Bound by the out-of-order window: each {each} holds a chain of {length}, "
            said += "which overlaps only partly with the next one's."
        case "stalls":
            said = "Stalled on operands: this core issues in order."
            if worst := max(links, key=lambda link: link.cycles, default=None):
                waits = (
                    f"waits {cycles(worst.cycles)} for {worst.carrier} from `{_name(texts[worst.producer])}`"
                )
                said = f"{said[:-1]}, and `{_name(texts[worst.consumer])}` {waits}."
        case "serial":
            worst_index = int(found.shares.argmax())
            said = "This core runs one instruction at a time, so their costs add up."
            if found.shares[worst_index] > 1.5 and len(texts) > 1:
                said += f" The costliest is `{texts[worst_index]}`, at {cycles(found.shares[worst_index])}."
        case _:
            names = " and ".join(f"{each.name} ({each.cycles:.1f})" for each in found.bounds[:2])
            said = f"No single limit explains the figure; the closest: {names}."
    if (rest := figure - bound.cycles) >= max(0.05, 0.05 * figure):
        said += f" Contention with other work adds {rest:.1f}."
    return said


def unforwarded(store: str, load: str) -> str:
    return f"`{load}` reads bytes that `{store}` wrote only in part, and waits for that store to commit."


def _name(text: str) -> str:
    words = text.split()
    return " ".join(words[:2]) if words[0] in ("lock", "rep", "repe", "repne") else words[0]


def _step(link: Link, texts: Sequence[str]) -> str | None:
    name = _name(texts[link.consumer])
    return {"memory": link.note, "address": f"{name} from memory"}.get(link.via, name)


def _chain(links: Sequence[Link], texts: Sequence[str], each: str) -> str:
    carried = listed(list(dict.fromkeys(link.carrier for link in links if link.iterations)), 3)
    length, span = sum(link.cycles for link in links), sum(link.iterations for link in links)
    stores = {link.producer for link in links if link.via == "memory"}
    steps = [
        f"{_step(link, texts)} ({_figure(link.cycles)})"
        for link in links
        if link.cycles or link.consumer not in stores
    ]
    if len(links) == 1:
        what = "store" if stores else "result"
        path = f"`{_name(texts[links[0].consumer])}` waits {cycles(length)} for its own last {what}"
    elif len(steps) <= 6:
        path = f"{' -> '.join(steps)} takes {cycles(length)}"
    else:
        path = f"{len(steps)} dependent instructions take {cycles(length)}"
    over = f" over {span} {each.replace('y', 'ie')}s" if span > 1 else ""
    chase = " Each load gives the next one's address." if all(link.via == "address" for link in links) else ""
    return f"Latency-bound by a chain carried through {carried}: {path}{over}.{chase}"


def _units(bound: Bound, texts: Sequence[str]) -> str:
    count, names = len(bound.instructions), list(dict.fromkeys(_name(texts[i]) for i in bound.instructions))
    each = bound.cycles / count
    if bound.name == ATOMIC:
        return f"Bound by {ATOMIC}: {cycles(each)} for each `{names[0]}`, even uncontended."
    if count == 1:
        return f"Throughput-bound by {bound.name}: one `{names[0]}` every {cycles(each)}."
    rate = f"{_figure(1 / each)} a cycle" if each < 1.05 else f"{cycles(each)} each"
    return f"Throughput-bound by {bound.name}: {count} of them ({listed(names, 3)}) at {rate}."


def summed(cost: LoopCost, elsewhere: float | None) -> str:
    said = f"This loop has calls or inner loops. Its own blocks take {cycles(cost.own_cycles or 0)} in turn"
    if elsewhere is None:
        return f"{said}, and those have no figure."
    return f"{said}, and those {cycles(elsewhere)}." if elsewhere else f"{said}."


def headroom(account: Account) -> str:
    """What removing the bottleneck could gain. Empty where there is no next limit."""
    if account.headroom is None or account.bottleneck is None:
        return ""
    following, *others = account.bounds
    figure = account.cost.cycles or 0.0
    then = ", ".join(f"{bound.name} {bound.cycles:.1f}" for bound in others[:2])
    limit = f"{following.name}, at {cycles(following.cycles)}{f' (then {then})' * bool(then)}"
    if account.headroom < max(0.06 * figure, 0.05):
        return f"No headroom: the next limit is {limit}."
    gain = figure / (figure - account.headroom)
    return f"Headroom {cycles(account.headroom)}, up to {gain:.1f}x as fast: the next limit is {limit}."
