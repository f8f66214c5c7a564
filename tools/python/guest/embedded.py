"""Adapts the notebook kernel to pyodide."""

import asyncio
import inspect
import json
import os
import random
import time
import types
from collections.abc import Awaitable, Callable

from pyodide.ffi import to_js

from . import kernel, preload
from .files import Files
from .folder import CHUNK_BYTES, FOLDER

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


def prepare(*file_limits: int) -> None:
    """Runs in each sandbox, for what a memory snapshot lacks or must not share."""
    global files
    files = Files(*file_limits)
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


async def call(source: str, transfers: list, is_saved: bool, post: Callable) -> str:
    """Passes each message about files to `post`, and gives the fields of the result. Both are JSON."""
    for transfer in transfers:
        starts = range(0, transfer.bytes.length, CHUNK_BYTES)
        chunks = (transfer.bytes.subarray(start, start + CHUNK_BYTES).to_bytes() for start in starts)
        files.receive(transfer.type, transfer.name, chunks)
    files.settle()
    succeeded = await kernel.run_cell(source, wait, interrupt)

    def send(content: bytes = b"", **message: object) -> None:
        post(json.dumps(message), to_js(content))

    return json.dumps({"failed": not succeeded, **files.hand_back(send, is_saved)})
