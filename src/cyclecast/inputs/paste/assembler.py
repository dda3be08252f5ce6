"""Running clang's assembler on text that cannot make it read a file or fill memory."""

import re
import subprocess
import sys
from contextlib import suppress

from cyclecast.errors import CyclecastError
from cyclecast.inputs.paste.statements import MAX_STATEMENT_CHARACTERS, LineError
from cyclecast.zig import zig_path

_MOST_MEMORY = 4 << 30
_SECONDS, _SECONDS_PER_LINE = 30, 1e-3

# Every directive starts with a dot, and those that open a file need a quoted name. The user's text passes
# only if it has no such word, no quote, and nothing that ends a statement or defines a symbol.
_UNSAFE = re.compile(r"[^\w .,:+\-*/%$#@!~^&|<>()\[\]{}=]|(?<!\w)\.\w|(?<!, )(?<!,)=|/[*/]", re.ASCII)
_ERROR = re.compile(
    r"^(?:<stdin>:(\d+):\d+: |<unknown>:0: )error: (.*)(?:\n.*\n.*\n.*note: (.*))?", re.MULTILINE
)


def checked(line: int, text: str) -> str:
    """All that comes from the user goes through here."""
    if unsafe := _UNSAFE.search(text):
        raise LineError(line, f"{unsafe[0][0]!r} cannot stand here")
    if len(text) > MAX_STATEMENT_CHARACTERS:
        raise LineError(line, f"the statement is over the limit of {MAX_STATEMENT_CHARACTERS:,} characters")
    return text


def run_assembler(rows: list[tuple[int, str]], options: list[str]) -> bytes:
    """The ELF object for rows of assembly, each with the line of the paste that it comes from."""
    command = [
        str(zig_path()),
        "clang",
        "-cc1as",
        *options,
        "-filetype",
        "obj",
        "-massembler-no-warn",
        "-o",
        "-",
        "-",
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        if sys.platform == "linux":
            import resource

            with suppress(OSError, ValueError):  # a lower limit is already in force
                resource.prlimit(process.pid, resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
        source = "".join(f"{text}\n" for _, text in rows).encode()
        try:
            made, said = process.communicate(source, _SECONDS + _SECONDS_PER_LINE * len(rows))
        except subprocess.TimeoutExpired:
            process.kill()
            raise CyclecastError("the assembler ran past its time limit") from None
    if not process.returncode:
        return made
    messages = said.decode(errors="replace")
    if not (error := _ERROR.search(messages)) or not error[1]:
        cause = error[2] if error else messages.strip().partition("\n")[0] or f"status {process.returncode}"
        raise CyclecastError(f"the assembler failed: {cause}")
    problem = error[3] if error[3] and "any one of the following" in error[2] else error[2]
    raise LineError(rows[min(int(error[1]), len(rows)) - 1][0], problem)
