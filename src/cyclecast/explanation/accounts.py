"""Accounts of loops and blocks, whose shares add up to the figures that `predict` gives."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from cyclecast.analysis.joining import is_taken, joined_paths, taken_last
from cyclecast.analysis.program import Block, Function, Loop
from cyclecast.explanation import summaries
from cyclecast.explanation.bodies import read_bodies
from cyclecast.explanation.core import Core
from cyclecast.explanation.diagnosis import Diagnosis, diagnose
from cyclecast.explanation.probing import Floats
from cyclecast.explanation.result import Account, Bound, Share
from cyclecast.isa import backend
from cyclecast.isa.blocks import decode_blocks
from cyclecast.prediction.pricing import DECIMALS
from cyclecast.prediction.result import BlockCost, LoopCost

_MOST_STALL_NOTES = 3


class _Straight(NamedTuple):
    """Code that one network prices whole, and the account that is to be filled in from it."""

    account: Account
    code: bytes
    places: list[int]  # of its instructions in the account: a branch that falls through may have none
    taken: list[int]  # the account's other taken branches


def explain_blocks(core: Core, blocks: Iterable[tuple[str, BlockCost]]) -> list[Account]:
    """Each block comes with the name of its function."""
    accounts, jobs = [], []
    for function, cost in blocks:
        code = bytes.fromhex(cost.hex)
        accounts.append(account := _blank("block", cost.address, function, cost))
        if cost.cycles is not None:
            account.instructions = _listed(
                core, Block(cost.address, code, cost.instructions, callee=cost.callee)
            )
        if cost.cycles:
            jobs.append(_Straight(account, code, list(range(len(account.instructions))), []))
        elif cost.cycles == 0:
            account.summary = "Only a branch, which a block's figure leaves out."
    _fill(core, jobs, is_loop=False)
    return accounts


def explain_plain_loops(
    core: Core, loops: Sequence[tuple[Function, Loop, LoopCost | BlockCost]]
) -> list[Account]:
    """For loops whose likely path makes no call and enters no inner loop, and so is priced as one block."""
    accounts = [_blank("loop", f.blocks[loop.header].address, f.name, cost) for f, loop, cost in loops]
    priced = [
        (f, loop, account) for (f, loop, cost), account in zip(loops, accounts, strict=True) if cost.cycles
    ]
    paths = [[function.blocks[index] for index in taken_last(function, loop)] for function, loop, _ in priced]
    inner = [block.code for path in paths for block in path[:-1]]
    lengths = iter(decode_blocks(inner, core.isa).lengths.tolist() if inner else ())
    has_stand_in = bool(backend(core.isa, "decode").NOT_TAKEN)
    jobs = []
    codes = joined_paths([(function, loop) for function, loop, _ in priced], core.isa)
    for (_, _, account), path, code in zip(priced, paths, codes, strict=True):
        jobs.append(job := _Straight(account, code, [], []))
        for block, following in zip(path, [*path[1:], None], strict=True):
            first = len(account.instructions)
            account.instructions += _listed(core, block)
            length = next(lengths) if following else 0
            kept = length if following and not has_stand_in else block.instructions
            job.places.extend(range(first, first + kept))
            if following and is_taken(block, following):
                job.taken.append(len(account.instructions) - 1)
    _fill(core, jobs, is_loop=True)
    return accounts


def explain_other_loops(
    core: Core, loops: Sequence[tuple[Function, Loop, LoopCost]], costs: dict[int, BlockCost]
) -> list[Account]:
    """For loops that are priced block by block. `costs` holds the blocks by address."""
    owned = []
    for function, loop, cost in loops:
        inner = {other.header for other in function.loops} - {loop.header}
        edges = pairwise([*loop.path, loop.header]) if cost.own_cycles is not None else ()
        owned.append([(function.blocks[a], function.blocks[b]) for a, b in edges if a not in inner])
    parts = iter(explain_blocks(core, [("", costs[block.address]) for steps in owned for block, _ in steps]))
    accounts = []
    for (function, _, cost), steps in zip(loops, owned, strict=True):
        accounts.append(account := _blank("loop", cost.header, function.name, cost))
        if cost.own_cycles is None:
            continue
        taken = []
        for block, following in steps:
            account.instructions += next(parts).instructions
            taken += [len(account.instructions) - 1] * bool(block.callee or is_taken(block, following))
        shares = np.array([share.cycles for share in account.instructions])
        _settle(account, shares, taken or [len(shares) - 1], cost.own_cycles)
        account.elsewhere = None if cost.cycles is None else round(cost.cycles - cost.own_cycles, DECIMALS)
        everything = tuple(range(len(shares)))
        account.bottleneck = Bound(
            cause="blocks", name="its blocks in turn", cycles=cost.own_cycles, instructions=everything
        )
        account.summary = summaries.summed(cost, account.elsewhere)
    return accounts


def _blank(
    kind: Literal["loop", "block"], address: int, function: str, cost: LoopCost | BlockCost
) -> Account:
    return Account(
        kind=kind, address=address, function=function, cost=cost, summary="There is no figure to explain."
    )


def _listed(core: Core, block: Block) -> list[Share]:
    lines = backend(core.isa, "listing").listing(block.code, block.address)
    shares = [Share(address=address, text=text, cycles=0.0) for address, _, text in lines]
    if block.callee:
        shares[-1].text += f"  <{block.callee}>"
    return shares


def _fill(core: Core, jobs: Sequence[_Straight], is_loop: bool) -> None:
    if is_loop and not core.has_loop_labels and jobs:  # then a loop that is one branch has no body
        lengths = decode_blocks([job.code for job in jobs], core.isa).lengths
        for job in (job for job, length in zip(jobs, lengths, strict=True) if not length):
            job.account.summary = "Only taken branches."
            _settle(job.account, np.zeros(len(job.account.instructions)), [*job.taken, -1], _figure(job))
        jobs = [job for job, length in zip(jobs, lengths, strict=True) if length]
    texts = [[job.account.instructions[place].text for place in job.places] for job in jobs]
    bodies = read_bodies(core, [job.code for job in jobs], texts, is_loop)
    # A loop's figure also holds its other taken branches, and without loop labels a cycle at least.
    figures = [
        min(_figure(job), max(round(body.reading.cycles, DECIMALS), not core.has_loop_labels))
        if job.taken
        else _figure(job)
        for job, body in zip(jobs, bodies, strict=True)
    ]
    for job, body, figure, found in zip(jobs, bodies, figures, diagnose(core, bodies, figures), strict=True):
        account = job.account
        each = "iteration" if is_loop else "copy"
        account.summary = summaries.summary(found, body.texts, figure, core.width, each)
        if (extra := _figure(job) - figure) >= 0.05:
            account.summary += f" Taken branches inside the iteration add {summaries.cycles(extra)}."
        if found.bottleneck.cause != "forwarding" and not core.is_in_order:
            pairs = found.unforwarded[:_MOST_STALL_NOTES]
            account.notes = [summaries.unforwarded(body.texts[a], body.texts[b]) for a, b in pairs]
        _place(job, found, figure)


def _figure(job: _Straight) -> float:
    return job.account.cost.cycles or 0.0


def _place(job: _Straight, found: Diagnosis, figure: float) -> None:
    """Put a diagnosis into its account, numbering instructions as the account does."""
    account, places = job.account, job.places
    for bound in (found.bottleneck, *found.bounds):
        bound.instructions = tuple(places[index] for index in bound.instructions)
    for link in found.links:
        link.producer, link.consumer = places[link.producer], places[link.consumer]
    account.bottleneck, account.bounds, account.links = found.bottleneck, found.bounds, found.links
    if found.bounds and found.bottleneck.cause != "mix":
        account.headroom = round(max(figure - found.bounds[0].cycles, 0), DECIMALS)
    shares = np.zeros(len(account.instructions))
    shares[places] = found.shares
    _settle(account, shares, job.taken, _figure(job))


def _settle(account: Account, shares: Floats, branches: list[int], figure: float) -> None:
    """What the shares lack of the figure goes to the branches, and what rounding loses to the largest."""
    if branches:
        shares[branches] += max(figure - shares.sum(), 0) / len(branches)
    shares = (shares * figure / max(shares.sum(), 1e-12)).round(DECIMALS)
    shares[shares.argmax()] += figure - shares.sum()
    for share, cycles in zip(account.instructions, shares.round(DECIMALS).tolist(), strict=True):
        share.cycles = cycles
