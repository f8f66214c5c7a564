"""Runs cells as a notebook does: one namespace for all, and the last expression echoed."""

import ast
import contextlib
import linecache
import os
import re
import signal
import sys
import traceback
import types
from collections.abc import Awaitable, Callable

from . import figures

CO_COROUTINE = 0x80  # Importing inspect for it would slow every start.
OWN_FOLDER = os.path.dirname(__file__)
NOTEBOOK_HABIT = re.compile(r"^%matplotlib\b.*", re.MULTILINE)

notebook = types.ModuleType("__main__")
cells = 0


def flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(ValueError, OSError):  # The code may have closed it.
            stream.flush()


def interrupt(_number: int, frame: types.FrameType) -> None:
    """A signal that comes just as a cell ends must not break the kernel."""
    if any(each.f_code is execute.__code__ for each, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt


async def execute(source: str, name: str, wait: "Callable[[Awaitable], Awaitable]") -> None:
    try:
        tree = ast.parse(source, name)
    except SyntaxError:
        tree = None
    tree = tree or ast.parse(NOTEBOOK_HABIT.sub("", source), name)
    parts = [(tree, "exec")]
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = tree.body.pop()
        # As in Jupyter, a semicolon keeps the value from being shown.
        if source.rstrip().endswith(";"):
            tree.body.append(last)
        else:
            parts.append((ast.Expression(last.value), "eval"))
    codes = [compile(part, name, mode, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for part, mode in parts]
    for code in codes:
        value = eval(code, notebook.__dict__)
        if code.co_flags & CO_COROUTINE:
            value = await wait(value)
    sys.displayhook(value)


def report(error: BaseException) -> None:
    """Prints the traceback without the kernel's own frames."""
    frames = error.__traceback__
    while frames is not None and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
        frames = frames.tb_next
    summary = traceback.TracebackException(type(error), error, frames)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(OWN_FOLDER)]
    flush()
    with contextlib.suppress(ValueError, OSError):
        sys.__stderr__.write("".join(summary.format()))


async def run_cell(source: str, wait: "Callable[[Awaitable], Awaitable]", on_interrupt: Callable = interrupt) -> bool:
    """Returns whether the cell ran without an exception. `wait` runs a cell that awaits."""
    global cells
    cells += 1
    name = f"<cell {cells}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    sys.modules["__main__"] = notebook
    signal.signal(signal.SIGINT, on_interrupt)
    succeeded = True
    try:
        await execute(source, name, wait)
    except BaseException as error:
        report(error)
        succeeded = False
    try:
        figures.show()
    except Exception as error:
        report(error)
        succeeded = False
    flush()
    return succeeded
