"""Which limit sets a path's pace, and how the pipeline's cycles fall to its sites."""

from cyclecast.explanation.accounts import Diagnosis
from cyclecast.explanation.links import named_link
from cyclecast.explanation.reading.chains import Chain, find_chains
from cyclecast.explanation.reading.limits import Limit
from cyclecast.explanation.reading.runs import Run
from cyclecast.explanation.reading.units import BRANCHES
from cyclecast.explanation.result import Bound

_EXPLAINS = 0.8  # of the pipeline's cycles: a limit below this is not the bottleneck
_TIE = 0.98
_LONG_CHAIN = 12  # cycles: a shorter one fills no scheduler
_MOST_CHAINS = 2
_PREFERRED = ("branch", "units", "width", "fetch", "forwarding", "chain")


def diagnose(run: Run, limits: list[Limit]) -> Diagnosis:
    """Bounds, links and shares are by site. The shares add up to the pipeline's cycles."""
    carried, lead = find_chains(run)
    chains = {}
    for chain, name in zip(carried[:_MOST_CHAINS], ("a dependency chain", "another chain"), strict=False):
        limit = Limit("chain", name, chain.cycles, {step.consumer: step.cycles for step in chain.steps})
        if _is_stalled(chain):
            limit = limit._replace(cause="forwarding", name="a store-forwarding stall")
        chains[id(limit)] = chain
        limits = [*limits, limit]
    most = max((limit.cycles for limit in limits), default=0)
    tied = [limit for limit in limits if limit.cycles >= _TIE * most]
    everything = dict.fromkeys(range(len(run.sites)), 1.0)
    mix = Limit("mix", "the mix of instructions", run.cycles, everything)
    tightest = bottleneck = min(tied, key=lambda limit: _preference(run, limit), default=mix)
    chain = chains.get(id(tightest), Chain([], 0))
    if most < _EXPLAINS * run.cycles:
        bottleneck = mix
        if _fills_the_window(run, lead):
            chain, load = lead, {step.consumer: step.cycles for step in lead.steps}
            bottleneck = Limit("window", "the out-of-order window", run.cycles, load)
            if _is_stalled(lead):
                bottleneck = bottleneck._replace(cause="forwarding", name="a store-forwarding stall")
    links = [
        named_link(run.table.glossary, step, run.works[step.consumer].record, run.texts)
        for step in chain.steps
    ]
    for link in links:
        domains = run.works[link.producer].form.domain, run.works[link.consumer].form.domain
        if (
            (delay := run.table.table.bypasses.get(domains))
            and link.via == "register"
            and link.cycles > delay
        ):
            link.note = link.note or f"{delay:g} to pass between units"
    if links and not chain.iterations and links[0].producer == links[0].consumer:
        links[0].via, links[0].carrier, links[0].note = "register", "", "chain starts"
    unforwarded = [(step.producer, step.consumer) for step in chain.steps if step.is_unforwarded]
    if run.has_inner_loops:  # then where the time goes matters more than why
        shares = [site.cycles for site in run.sites]
    else:
        shares = _shares(run, tightest, bottleneck)
    return Diagnosis(_bound(bottleneck), _others(limits, bottleneck), links, shares, unforwarded)


def _is_stalled(chain: Chain) -> bool:
    return 2 * sum(step.cycles for step in chain.steps if step.is_unforwarded) > chain.length


def _preference(run: Run, limit: Limit) -> tuple[bool, int, int]:
    """Of equal limits, the one that says most. Breaking a chain gains nothing where a unit is as busy."""
    is_vague = (
        limit.cause == "units"
        and limit.name.endswith("r operations")
        and len(limit.load) > 0.75 * len(run.sites)
    )
    return is_vague and len(run.sites) > 4, _PREFERRED.index(limit.cause), len(limit.load)


def _fills_the_window(run: Run, lead: Chain) -> bool:
    totals = run.totals
    stalled = totals.window_stall + totals.scheduler_stall + totals.queue_stall
    is_long = lead.length >= max(_LONG_CHAIN, run.cycles)
    return run.batch.kind != "call" and is_long and stalled > 0.15 * run.cycles


def _shares(run: Run, tightest: Limit, bottleneck: Limit) -> list[float]:
    """The tightest limit's cycles go to its own sites, and the rest to those that retire later."""
    shares = [0.0] * len(run.sites)
    explained = min(tightest.cycles, run.cycles)
    scale = explained / (sum(tightest.load.values()) or 1)
    for site, load in tightest.load.items():
        shares[site] = load * scale
    if (rest := run.cycles - explained) < 0.02 * run.cycles:
        return shares
    late = [max(site.cycles - share, 0) for site, share in zip(run.sites, shares, strict=True)]
    if bottleneck.cause in ("window", "forwarding"):
        late = [bottleneck.load.get(site, 0) for site in range(len(shares))]
    elif tightest.cause == "chain" and run.batch.kind != "call":  # what holds a chain up is waiting for ports
        waits = [site.waits * (index in tightest.load) for index, site in enumerate(run.sites)]
        late = waits if sum(waits) > rest / 2 else late
    scale = rest / (sum(late) or 1)
    return [share + each * scale for share, each in zip(shares, late, strict=True)]


def _bound(limit: Limit) -> Bound:
    members = tuple(limit.load if limit.cause in ("chain", "forwarding", "window") else sorted(limit.load))
    cycles = round(limit.cycles, 4)
    return Bound(cause=limit.cause, name=limit.name, cycles=cycles, instructions=members, ports=limit.ports)


def _others(limits: list[Limit], bottleneck: Limit) -> list[Bound]:
    """The tightest first, without a unit that only restates a busier one."""
    kept = [bottleneck]
    branching = max((limit.cycles for limit in limits if limit.cause == "branch"), default=0)
    for limit in sorted(limits, key=lambda limit: -limit.cycles):
        if limit.name == BRANCHES and limit.cycles <= branching / _TIE:
            continue
        is_restated = limit.cause == "units" and any(
            each.cause == "units" and (each.name == limit.name or each.load.keys() == limit.load.keys())
            for each in kept
        )
        if limit is not bottleneck and not is_restated:
            kept.append(limit)
    return list(map(_bound, kept[1:]))
