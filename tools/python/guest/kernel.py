"""Runs cells as a notebook does: one namespace for all, and the last expression echoed."""

import ast
import builtins
import contextlib
import io
import linecache
import os
import re
import signal
import sys
import textwrap
import traceback
import types
from collections.abc import Awaitable, Callable

from . import figures

CO_COROUTINE = 0x80  # Importing inspect for it would slow every start.
OWN_FOLDER = os.path.dirname(__file__)
NOTEBOOK_HABIT = re.compile(r"^%matplotlib\b.*", re.MULTILINE)
INSTALLER = re.compile(r"^([ \t]*)([!%](?:.*\s)?(?:pip3?|conda|uv)\b.*|pip3? +install\b.*)", re.MULTILINE)

notebook = types.ModuleType("__main__")
cells = 0


def display(*values: object, **_options: object) -> None:
    """Jupyter has this without an import."""
    for value in values:
        print(repr(value))


builtins.display = display


def unbuffer_output() -> None:
    """So that what was printed survives a crash, and is in order with what children print."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        raw = open(descriptor, "wb", buffering=0, closefd=False)
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def forget_missing_folders() -> None:
    """Python remembers that a folder on its path does not exist, and a package may have been fetched since."""
    for path in [path for path, finder in sys.path_importer_cache.items() if finder is None]:
        del sys.path_importer_cache[path]


def flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(ValueError, OSError):  # The code may have closed it.
            stream.flush()


def interrupt(_number: int, frame: types.FrameType) -> None:
    """A signal that comes just as a cell ends must not break the kernel."""
    if any(each.f_code is execute.__code__ for each, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt


def parse(source: str, name: str) -> "tuple[str, ast.Module]":
    """Jupyter also takes a cell that is indented as a whole. Valid Python is left alone, or its strings could change."""
    with contextlib.suppress(SyntaxError):
        return source, ast.parse(source, name)
    source = NOTEBOOK_HABIT.sub("", textwrap.dedent(source))
    # The rest of the cell may well work, if what it installs is there already.
    source = INSTALLER.sub(lambda line: f"{line[1]}print('[WARN] Skipped:', {line[2].strip()!r})", source)
    return source, ast.parse(source, name)


def is_echoed(last: ast.stmt, source: str) -> bool:
    """As in Jupyter, a semicolon keeps a value from being shown. Columns count bytes."""
    rest = source.encode().splitlines()[last.end_lineno - 1][last.end_col_offset :]
    return isinstance(last, ast.Expr) and not rest.lstrip().startswith(b";")


async def execute(source: str, name: str, wait: "Callable[[Awaitable], Awaitable]") -> None:
    source, tree = parse(source, name)
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    parts = [(tree, "exec")]
    if tree.body and is_echoed(tree.body[-1], source):
        parts.append((ast.Expression(tree.body.pop().value), "eval"))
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
    sys.modules["__main__"] = notebook
    signal.signal(signal.SIGINT, on_interrupt)
    forget_missing_folders()
    succeeded = True
    try:
        await execute(source, f"<cell {cells}>", wait)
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
