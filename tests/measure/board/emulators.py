"""QEMU's boards on loopback, and Thumb blocks to run on them."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from assembling import gnu_assemble

from cyclecast.labels.table import Table
from cyclecast.measure.campaign import BoardSettings

HOST = "127.0.0.1"
MACHINES = {"cortex-m0": "microbit", "cortex-m4": "mps2-an386", "cortex-m7": "mps2-an500"}
# Each instruction takes 1,024 ns, and SysTick runs at 16 or 25 MHz. It wraps within a million or so.
TICKS = {"cortex-m0": 16.384, "cortex-m4": 25.6, "cortex-m7": 25.6}


@contextmanager
def emulator(cpu):
    """Settings for a halted board, whose GDB server listens on a port that we hold."""
    if not shutil.which("qemu-system-arm"):
        pytest.skip("qemu-system-arm is not installed")
    with socket.create_server((HOST, 0)) as listener:
        command = f"qemu-system-arm -M {MACHINES[cpu]} -S -nodefaults -display none -icount shift=10"
        command += (
            f" -chardev socket,id=gdb,fd={listener.fileno()},server=on,wait=off,nodelay=on -gdb chardev:gdb"
        )
        with subprocess.Popen(
            command.split(), pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL
        ) as qemu:
            try:
                yield BoardSettings(HOST, listener.getsockname()[1], cpu, emulated=True)
            finally:
                qemu.kill()


def thumb(text):
    return gnu_assemble(
        f".syntax unified; .cpu cortex-m7; .fpu fpv5-d16; .thumb\ntop: {text}", "arm-none-eabi-"
    )


def table_of(*texts):
    return Table({"hex": [thumb(text).hex() for text in texts]})
