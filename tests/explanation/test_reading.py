"""Explanations from a table, on a core whose figures are written out in textbook.py."""

import json
import re
import shutil

import pytest
from assembling import assemble, assemble_object
from textbook import textbook_model
from toolchain import run

import cyclecast
from cyclecast.explanation.summaries import headroom

END = "dec rsi; jne 1b"
NOPS = "nop;" * 700  # too many for a callee to run in line


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return textbook_model(tmp_path_factory.mktemp("textbook"))


@pytest.fixture
def account(model):
    return lambda text, **options: cyclecast.explain(assemble(text), model=model, **options).explained[0]


@pytest.fixture
def linked(tmp_path):
    """A program from functions by name, with `data` at the start of a page."""

    def link(**functions):
        text = "".join(
            f".globl {n}; .type {n}, @function; .p2align 6; {n}: {b};" for n, b in functions.items()
        )
        made = assemble_object(f"{text} .bss; .p2align 12; data: .zero 65536", tmp_path / "program.o")
        run("ld", made, "-e", next(iter(functions)), "-o", tmp_path / "program")
        return tmp_path / "program"

    return link


def shares(found):
    return [round(share.cycles, 1) for share in found.instructions]


def gains(found):
    return {hazard.kind: hazard.gain for hazard in found.hazards}


def test_each_instruction_has_its_row_with_its_load_and_store(account):
    found = account(
        f"1: imul rax, [rdi]; vpmulld ymm0, ymm1, ymm2; vdivps ymm3, ymm1, ymm2; mov [rdx], rax; {END}"
    )
    facts = [
        (t.load_latency, t.latency, t.throughput, t.slots, t.ports)
        for t in (s.timing for s in found.instructions)
    ]
    assert facts == [
        (5, 3, 1, 1, "1*p23+1*p1"),
        (0, 10, 1, 2, "2*p01"),
        (0, 11, 5, 1, "1*p0"),
        (0, None, 0.5, 1, "1*p78+1*p49"),
        (0, 1, 1, 1, "1*p6"),
        (0, None, 0, 0, ""),
    ]
    assert found.instructions[0].timing.units == ("loads", "multiplies")
    assert (found.bottleneck.name, found.bottleneck.cycles) == ("divides and square roots", 5)


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("imul rax, rax; add rax, rbx", [(0, "rax", 3), (1, "rax", 1)]),
        ("mov rax, [rax]; add rbx, rax", [(0, "rax", 5)]),
        ("mov rbx, rax; imul rbx, rbx; mov rax, rbx", [(0, "rax", 0), (1, "rbx", 3), (2, "rbx", 0)]),
        ("mov rax, [rdi]; imul rax, rax; mov [rdi], rax", [(0, "memory", 4), (1, "rax", 3), (2, "rax", 0)]),
    ],
)
@pytest.mark.parametrize("shape", ["{}", f"1: {{}}; {END}"])
def test_a_chain_gets_its_latencies(account, text, steps, shape):
    found = account(shape.format(text))
    assert found.bottleneck.cause == "chain"
    assert [(link.consumer, link.carrier, link.cycles) for link in found.links] == steps
    assert shares(found)[: len(steps)] == pytest.approx([cycles for *_, cycles in steps], abs=0.2)
    assert sum(link.iterations for link in found.links) == 1


def test_a_chain_over_two_iterations_costs_half_its_length(account):
    found = account(f"1: mov rcx, rax; mov rax, rbx; imul rcx, rcx; imul rcx, rcx; mov rbx, rcx; {END}")
    assert (sum(link.iterations for link in found.links), found.bottleneck.cycles) == (2, 3)


def test_a_loop_that_is_entered_in_its_middle_is_listed_from_its_top(account):
    found = account("jmp 2f; 1: imul rax, rax; 2: add rax, rbx; dec rsi; jne 1b; ret")
    assert [share.text.split()[0] for share in found.instructions] == ["imul", "add", "dec", "jne"]
    assert shares(found) == [3, 1, 0, 0]
    assert {(link.consumer, link.iterations) for link in found.links} == {(0, 1), (1, 0)}


def test_a_full_unit_leaves_no_headroom_and_pressure_counts_what_cannot_go_elsewhere(account):
    lanes = "".join(
        f"imul rax, [rdi+{8 * i}], 7; add r{8 + i}, rax; imul r{8 + i}, r{8 + i}, 9;" for i in range(4)
    )
    found = account(f"1: {lanes} {END}")
    assert (found.bottleneck.name, found.bottleneck.ports, found.bottleneck.cycles) == ("multiplies", "p1", 8)
    assert shares(found)[:3] == pytest.approx([1, 0, 1], abs=0.1)
    pressure = {each.unit: (each.operations, each.cycles) for each in found.pressure}
    assert [pressure[unit] for unit in ("multiplies", "integer operations", "loads", "issue slots")] == [
        (8, 8),
        (13, 3.25),
        (4, 2),
        (13, 3.25),
    ]
    assert headroom(found).startswith("No headroom") and found.bounds[0].cycles == 4


def test_a_unit_is_not_named_for_work_that_it_does_not_get(account):
    found = account(";".join(f"xor r{i}d, r{i}d; popcnt r{i}, rdi" for i in range(8, 12)))
    assert (found.bottleneck.name, found.bottleneck.ports) == ("bit counts and checksums", "p1")


@pytest.mark.parametrize(
    ("text", "cause", "cycles"),
    [
        ("nop;" * 14, "width", 3.75),
        ("jmp 2f; nop; 2: jmp 3f; nop; 3:", "branch", 3),
        ("".join(f"mov rax, [rdi+{8 * i}];" for i in range(6)), "units", 3),
        ("mov [rdi], eax; mov rax, [rdi];", "forwarding", 15),
    ],
)
def test_other_causes(account, text, cause, cycles):
    found = account(f"1: {text} {END}")
    assert (found.bottleneck.cause, found.bottleneck.cycles) == (cause, pytest.approx(cycles, abs=0.05))


def test_a_long_chain_that_is_not_carried_fills_the_window(account):
    found = account(f"1: vpshufb ymm0, ymm1, ymm2; {'vaddps ymm0, ymm0, ymm1;' * 60} {END}")
    assert (found.bottleneck.cause, sum(link.cycles for link in found.links)) == ("window", 241)


@pytest.mark.parametrize(
    ("waits", "fixed"),
    [
        ("popcnt rdx, rdi", "popcnt rdx, rdi; xor edx, edx"),
        ("vpabsd ymm0, ymm1", "vpshufb ymm0, ymm1, ymm1"),
        ("sete dl; imul rdx, rdx", "xor edx, edx; sete dl; imul rdx, rdx"),
    ],
)
def test_breaking_a_false_dependency_gains_what_is_promised(account, waits, fixed):
    before, after = account(f"1: {waits}; {END}"), account(f"1: {fixed}; {END}")
    assert gains(before) == {
        "false-dependency": pytest.approx(before.cost.cycles - after.cost.cycles, abs=0.3)
    }
    assert before.hazards[0].instructions == (0,) and not after.hazards
    assert "is lost to a false dependency" in before.summary


@pytest.mark.parametrize(
    ("kind", "bad", "good", "words"),
    [
        ("aliasing", (0, 4096 + 64), (0, 4096 + 2048), r"`vmovups ymm0, .* earlier `vmovups \[rax"),
        ("split", (0, 8192 - 1024 + 4), (0, 8192 - 1024), r"`vmovups \[rax.* 50% of the time\.$"),
    ],
)
def test_moving_an_array_gains_what_is_promised(model, linked, kind, bad, good, words):
    def copy(source, target):
        body = f"vmovups ymm0, [data+rax+{source}]; vmovups [data+rax+{target}], ymm0; add rax, 32"
        return cyclecast.explain(linked(f=f"xor eax, eax; 1: {body}; {END}; ret"), model=model).explained[0]

    before, after = copy(*bad), copy(*good)
    assert before.cost.cycles > 1.2 * after.cost.cycles and not gains(after).get(kind)
    assert gains(before)[kind] == pytest.approx(before.cost.cycles - after.cost.cycles, abs=0.1)
    assert re.search(words, before.hazards[0].summary)


def test_a_small_loop_across_two_lines_of_code_is_named(model, linked):
    program = linked(f=f".nops 60; 1: add rax, rbx; {END}; ret", g=f"1: add rax, rbx; {END}; ret")
    across, aligned = cyclecast.explain(program, model=model).explained
    assert gains(across) == {"alignment": pytest.approx(across.cost.cycles - aligned.cost.cycles, abs=0.05)}


def test_a_chain_is_followed_through_a_call(model, linked):
    program = linked(f=f"1: add rax, rbx; call g; {END}; ret", g="imul rax, rax; imul rax, rax; ret")
    (found,) = cyclecast.explain(program, model=model, function="f").explained
    assert [(link.consumer, link.cycles, link.note) for link in found.links] == [
        (0, 1, None),
        (1, 6, "through g"),
    ]
    assert [(part.name, part.after, round(part.cycles)) for part in found.parts] == [("g", 1, 6)]
    assert "passes through g" in found.summary and found.elsewhere == found.parts[0].cycles


def test_a_nest_and_its_function_say_which_loop_takes_the_time(model, linked):
    nest = f"mov esi, 10; 1: mov ecx, 500; 2: imul rax, rax; dec rcx; jne 2b; add rax, rbx; {END}; ret"
    inner, outer, call = cyclecast.explain(linked(f=nest), model=model).explained
    assert [each.kind for each in (inner, outer, call)] == ["loop", "loop", "function"]
    assert [(part.address, part.runs) for each in (outer, call) for part in each.parts] == [
        (inner.address, 500),
        (outer.address, 10),
    ]
    assert outer.parts[0].cycles == pytest.approx(1500, rel=0.02)
    assert (outer.bottleneck.cause, outer.bounds[0].cause) == ("blocks", "chain")
    assert outer.bounds[0].cycles == pytest.approx(1501, rel=0.01)


def test_long_callees_keep_their_own_figures(model, linked):
    program = linked(f="call g; call h; ret", g="call h; call k; ret", h=f"{NOPS} ret", k=f"{NOPS * 3} ret")
    found = {each.function: each for each in cyclecast.explain(program, model=model).explained}
    parts = [part.cycles for part in found["f"].parts]
    assert parts == pytest.approx([found[name].cost.cycles for name in "gh"], rel=0.02)
    assert found["f"].correction.cycles == pytest.approx(0, abs=0.01)
    assert "the call to g" in found["f"].summary


def test_a_loop_with_no_figure_says_how_to_get_one(model, linked):
    program = linked(
        f=f"1: 2: mov rax, [rax]; cmp rax, rbx; jne 2b; add rax, rbx; 3: {END}; ret".replace("1: ", "1: nop;")
    )
    outer = cyclecast.explain(program, model=model).explained[-1]
    assert "--loop-bound" in outer.summary and outer.elsewhere is None
    assert cyclecast.explain(program, model=model, loop_bound=8).explained[1].parts[0].runs == 8


def test_the_timeline_shows_waits_for_inputs_and_for_ports(account):
    timeline = account(f"1: imul rax, rax; imul rbx, rdi, 3; {END}", timeline=3).timeline
    assert [(each.iteration, each.instruction) for each in timeline] == [divmod(i, 4) for i in range(12)]
    assert [each.done - timeline[0].done for each in timeline[::4]] == [0, 3, 6]
    assert timeline[1].started - timeline[1].ready == 1
    assert all(e.issued <= e.started <= e.done <= e.retired for e in timeline)
    assert account("imul rax, rax", timeline=0).timeline == []


def test_the_correction_is_shown_with_its_limit(tmp_path, command):
    model, code = textbook_model(tmp_path, change=20), assemble(f"1: imul rax, rax; {END}")
    (found,) = cyclecast.explain(code, model=model).explained
    assert (found.correction.pipeline, found.correction.cycles) == pytest.approx((3, 0.9), abs=1e-3)
    assert (found.bottleneck.cycles, shares(found)) == (3, [3.9, 0, 0])
    text = " ".join(command("explain", "--hex", code.hex(), "--model", model).split())
    assert "give 3.00 cycles. The learned correction adds 0.90 (+30%); its limit is a factor of 1.3." in text


def test_on_a_real_program_the_figures_are_predicts_and_the_listings_add_up(model, command):
    program = shutil.which("gzip")
    predicted = cyclecast.predict(program, model=model, loop_bound=20)
    result = cyclecast.explain(program, model=model, loop_bound=20, top=None)
    assert (result.loops, result.functions, result.omitted) == (predicted.loops, predicted.functions, 0)
    priced = [found for found in result.explained if found.cost.cycles]
    assert {found.kind for found in priced} == {"loop", "function", "block"}
    for found in priced:
        # This model's correction is nothing, so the path that is explained must be the one that was priced.
        assert found.correction.pipeline == pytest.approx(found.cost.cycles, rel=1e-4, abs=1e-3)
        assert sum(s.cycles for s in found.instructions) + found.elsewhere == pytest.approx(found.cost.cycles)
        for bound in (found.bottleneck, *found.bounds, *found.hazards):
            assert set(bound.instructions) <= set(range(len(found.instructions)))

    text = command("explain", program, "--model", model, "--loop-bound", 20, "--top", 150)
    listings = re.findall(r"^\S.*?: ([\d,.]+) cycles.*\n(?:.+\n)+\n( +cycles) .*\n((?:.+\n)+)", text, re.M)
    assert len(listings) > 100
    for figure, column, rows in listings:
        cells = [row[: len(column)].replace(",", "").strip() or 0 for row in rows.splitlines()]
        assert sum(map(float, cells)) == pytest.approx(float(figure.replace(",", "")), abs=1e-6)


def test_the_terminal_and_json_hold_the_same(model, command):
    words = "explain", "--hex", assemble(f"1: imul rax, [rdi]; {END}").hex(), "--model", model
    text = command(*words, "--timeline", 2)
    assert re.search(r"3\.00 #+ +5\+3 +1 +1 +p23 p1 +0 +imul rax, \[rdi\] +chain \+3\.0", text)
    assert re.search(r"multiplies +p1 +1 +1\.00 +33%", text)
    assert re.search(r"1 imul rax, \[rdi\] +\.\.e{8}R", text) and "3 imul" not in text
    assert (
        command(*words, "--csv")
        .splitlines()[1]
        .replace('"', "")
        .endswith("textbook,3.0,5.0,1.0,1.0,1*p23+1*p1")
    )
    (found,) = json.loads(command(*words, "--json"))["explained"]
    assert found["instructions"][0]["timing"]["form"] == "imul r64, r64"
    assert (found["correction"]["limit"], found["timeline"][0]["done"]) == (1.3, 10)
