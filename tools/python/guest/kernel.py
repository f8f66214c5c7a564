"""Runs cells as a notebook does: one namespace for all, and the last expression echoed."""

import ast
import contextlib
import inspect
import linecache
import os
import random
import sys
import time
import traceback
import types

notebook = types.ModuleType("__main__")
cells = 0


def sleep(seconds: float, _sleep=inspect.unwrap(time.sleep)) -> None:
    """pyodide's own sleep cannot be interrupted, so a timeout in it would cost the notebook its state."""
    deadline = time.monotonic() + seconds
    _sleep(min(seconds, 0.002))
    while (left := deadline - time.monotonic()) > 0:
        _sleep(min(left, 0.002))


def system(_command: str) -> int:
    raise OSError("There is no shell in this sandbox.")


def flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(ValueError):  # The code may have closed it.
            stream.flush()


def prepare() -> None:
    """Runs in each sandbox, for what a memory snapshot lacks or must not share."""
    os.makedirs("/mnt/data", exist_ok=True)
    os.chdir("/mnt/data")
    random.seed()
    time.sleep, os.system = sleep, system
    sys.modules["__main__"] = notebook


async def evaluate(tree: ast.AST, name: str, mode: str) -> object:
    code = compile(tree, name, mode, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    value = eval(code, notebook.__dict__)
    return await value if code.co_flags & inspect.CO_COROUTINE else value


async def run_cell(source: str) -> bool:
    """Returns whether the cell ran without an exception."""
    global cells
    cells += 1
    name = f"<cell {cells}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    try:
        tree = ast.parse(source, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        await evaluate(tree, name, "exec")
        if last is not None:
            sys.displayhook(await evaluate(ast.Expression(last.value), name, "eval"))
        return True
    except BaseException as error:
        frames = error.__traceback__
        while frames is not None and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
            frames = frames.tb_next
        flush()
        traceback.print_exception(type(error), error, frames, file=sys.__stderr__)
        return False
    finally:
        flush()
