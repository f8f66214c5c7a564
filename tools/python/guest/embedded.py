"""Adapts the notebook kernel to pyodide."""

import asyncio
import inspect
import os
import random
import time
import types
from collections.abc import Awaitable

from pyodide.ffi import to_js

from . import kernel, preload
from .files import CHUNK_BYTES, FOLDER, Files

HEARTBEAT_SECONDS = 0.01
files: Files
waiting: "asyncio.Task | None" = None


def sleep(seconds: float, _sleep=inspect.unwrap(time.sleep)) -> None:
    """pyodide's own sleep cannot be interrupted, so a timeout in it would cost the notebook its state."""
    deadline = time.monotonic() + seconds
    _sleep(min(seconds, 0.002))
    while (left := deadline - time.monotonic()) > 0:
        _sleep(min(left, 0.002))


def system(_command: str) -> int:
    raise OSError("There is no shell in this sandbox.")


def prepare(max_files: int, max_file_bytes: int) -> None:
    """Runs in each sandbox, for what a memory snapshot lacks or must not share."""
    global files
    files = Files(max_files, max_file_bytes)
    os.makedirs(FOLDER, exist_ok=True)
    os.chdir(FOLDER)
    random.seed()
    preload.reseed()
    kernel.unbuffer_output()
    time.sleep, os.system = sleep, system


async def heartbeat() -> None:
    """pyodide looks for a signal only while Python code runs."""
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)


async def wait(cell: Awaitable) -> object:
    global waiting
    waiting, beating = asyncio.current_task(), asyncio.ensure_future(heartbeat())
    try:
        return await cell
    finally:
        waiting = None
        beating.cancel()


def interrupt(number: int, frame: types.FrameType) -> None:
    kernel.interrupt(number, frame)
    if waiting is not None:
        waiting.cancel()


async def call(source: str, given: list) -> object:
    for file in given:
        starts = range(0, file.bytes.length, CHUNK_BYTES)
        files.store(file.name, (file.bytes.subarray(start, start + CHUNK_BYTES).to_bytes() for start in starts))
    files.settle()
    succeeded = await kernel.run_cell(source, wait, interrupt)
    return to_js([succeeded, *files.collect()])
