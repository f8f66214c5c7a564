"""The process in which a native sandbox's cells run."""

from __future__ import annotations

import faulthandler
import io
import json
import os
import sys
from collections.abc import Awaitable

from . import kernel

SUCCEEDED, FAILED = b"y", b"n"
loop = None


async def wait(cell: Awaitable) -> object:
    """Only a cell that awaits runs in an event loop, so that the others may call asyncio.run()."""
    import asyncio

    global loop
    if loop is None or loop.is_closed():
        loop = asyncio.new_event_loop()
    task = loop.create_task(cell)
    try:
        return loop.run_until_complete(task)
    finally:
        task.cancel()


def serve(cells: int, verdicts: int) -> None:
    pid = os.getpid()
    faulthandler.enable()
    del sys.argv[1:]
    for line in open(cells, "rb"):
        try:
            # It never suspends, since wait() blocks.
            kernel.run_cell(json.loads(line)["code"], wait).send(None)
        except StopIteration as end:
            if os.getpid() != pid:  # The cell forked, and this is the copy.
                return
            os.write(verdicts, SUCCEEDED if end.value else FAILED)


def start() -> tuple[int, io.BufferedWriter, int, int]:
    """Gives the worker's id, and the pipes for its cells, for what it prints, and for how each cell ended."""
    (cells_out, cells_in), (printed_out, printed_in), (verdicts_out, verdicts_in) = os.pipe(), os.pipe(), os.pipe()
    pid = os.fork()
    if pid != 0:
        os.close(cells_out)
        os.close(verdicts_in)
        return pid, open(cells_in, "wb"), printed_out, verdicts_out
    try:
        nothing = os.open(os.devnull, os.O_RDONLY)
        for source, target in ((nothing, 0), (printed_in, 1), (printed_in, 2)):
            os.dup2(source, target)
        for unused in (nothing, cells_in, printed_in, printed_out, verdicts_out):
            os.close(unused)
        kernel.unbuffer_output()
        serve(cells_out, verdicts_in)
    finally:
        os._exit(0)
