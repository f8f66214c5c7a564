"""
Runs in bubblewrap, and speaks the protocol. Cells run in a second process, so that this one can gather all that it
and its children print, and still report that when it crashes.
"""

import codecs
import json
import os
import select
import signal
import sys
import time

from . import worker
from .files import CHUNK_BYTES, Files

# The worker's children hold its pipes open, so its death does not show there.
POLL_SECONDS = 0.05
# Longer than the least that the runtime allows between two reports.
PROGRESS_SECONDS = 0.06


class ClippedText:
    """Keeps the start and the end of a text of any length. A traceback's cause is at its end."""

    def __init__(self, max_characters: int) -> None:
        self.half = (max_characters + 1) // 2
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.head = self.tail = ""
        self.length = 0

    def append(self, chunk: bytes, final: bool = False) -> None:
        text = self.decoder.decode(chunk, final)
        room = self.half - len(self.head)
        self.head += text[:room]
        self.tail = (self.tail + text[room:])[-self.half :]
        self.length += len(text)

    def finish(self) -> str:
        self.append(b"", final=True)
        return str(self)

    def __str__(self) -> str:
        dropped = self.length - len(self.head) - len(self.tail)
        return self.head + (f"\n[... {dropped} characters left out ...]\n" if dropped else "") + self.tail


def send(content: bytes = b"", **message: object) -> None:
    sys.stdout.buffer.writelines([json.dumps(message).encode(), b"\n", content])
    sys.stdout.buffer.flush()


def await_verdict(pid: int, printed: int, verdicts: int, output: ClippedText) -> bytes:
    """Empty if the worker died."""
    reported_at, reported_length = time.monotonic(), 0
    while True:
        ready = select.select([printed, verdicts], [], [], POLL_SECONDS)[0]
        has_died = os.waitpid(pid, os.WNOHANG)[0] != 0
        verdict = os.read(verdicts, 1) if verdicts in ready else None
        # One read empties a pipe, and the worker printed before it answered.
        if select.select([printed], [], [], 0)[0]:
            output.append(os.read(printed, CHUNK_BYTES))
        if verdict is not None or has_died:
            return verdict or b""
        if output.length > reported_length and time.monotonic() - reported_at >= PROGRESS_SECONDS:
            send(type="progress", output=str(output))
            reported_at, reported_length = time.monotonic(), output.length


def main() -> None:
    output_characters, max_files, max_file_bytes = map(int, sys.argv[1:])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pid, cells, printed, verdicts = worker.start()
    files = Files(max_files, max_file_bytes)
    send(type="ready")
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message["type"] == "file":
            sizes = (min(CHUNK_BYTES, left) for left in range(message["size"], 0, -CHUNK_BYTES))
            files.store(message["name"], map(sys.stdin.buffer.read, sizes))
            continue
        files.settle()
        output = ClippedText(output_characters)
        cells.write(line)
        cells.flush()
        verdict = await_verdict(pid, printed, verdicts, output)
        if not verdict:
            send(type="crash", output=output.finish())
            continue  # The runtime ends it. If it left by itself, bubblewrap would exit without reaping its child.
        changed, notes = files.collect()
        while changed:
            name, content = changed.pop(0)
            send(content, type="file", name=name, size=len(content))
        send(type="result", output=output.finish(), failed=verdict != worker.SUCCEEDED, notes=notes)
