"""
Runs in bubblewrap, and speaks the protocol. Cells run in a second process, so that this one can gather all that it
and its children print, and still report that when it crashes.
"""

import json
import os
import select
import signal
import sys
import time

from . import worker
from .files import Files
from .folder import CHUNK_BYTES
from .output import POLL_SECONDS, ClippedText

# Longer than the least that the runtime allows between two reports.
PROGRESS_SECONDS = 0.06


def send(content: bytes = b"", **message: object) -> None:
    sys.stdout.buffer.writelines([json.dumps(message).encode(), b"\n", content])
    sys.stdout.buffer.flush()


class Progress:
    """Reports a call's output as it grows."""

    def __init__(self, output: ClippedText) -> None:
        self.output = output
        self.reported_at, self.reported_length = time.monotonic(), 0

    def report(self) -> None:
        if self.output.length > self.reported_length and time.monotonic() - self.reported_at >= PROGRESS_SECONDS:
            send(type="progress", output=str(self.output))
            self.reported_at, self.reported_length = time.monotonic(), self.output.length


def await_verdict(pid: int, printed: int, verdicts: int, output: ClippedText) -> bytes:
    """Empty if the worker died."""
    progress = Progress(output)
    while True:
        ready = select.select([printed, verdicts], [], [], POLL_SECONDS)[0]
        has_died = os.waitpid(pid, os.WNOHANG)[0] != 0
        verdict = os.read(verdicts, 1) if verdicts in ready else None
        # One read empties a pipe, and the worker printed before it answered.
        if select.select([printed], [], [], 0)[0]:
            output.append(os.read(printed, CHUNK_BYTES))
        if verdict is not None or has_died:
            return verdict or b""
        progress.report()


def run_command(message: dict, stdout: ClippedText, stderr: ClippedText) -> dict:
    from . import command  # Importing subprocess would slow every start.

    code = command.run(message["command"], stdout, stderr, Progress(stdout).report)
    return {"failed": code != 0, "command": {"stderr": stderr.finish(), "exitCode": code}}


def main() -> None:
    output_characters, *file_limits = map(int, sys.argv[1:])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pid, cells, printed, verdicts = worker.start()
    files = Files(*file_limits)
    send(type="ready")
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message["type"] != "run":
            sizes = (min(CHUNK_BYTES, left) for left in range(message["size"], 0, -CHUNK_BYTES))
            files.receive(message["type"], message["name"], map(sys.stdin.buffer.read, sizes))
            continue
        files.settle()
        output = ClippedText(output_characters)
        if "command" in message:
            outcome = run_command(message, output, ClippedText(output_characters))
        else:
            cells.write(line)
            cells.flush()
            verdict = await_verdict(pid, printed, verdicts, output)
            if not verdict:
                send(type="crash", output=output.finish())
                continue  # The runtime ends it. If it left by itself, bubblewrap would exit without reaping its child.
            outcome = {"failed": verdict != worker.SUCCEEDED}
        send(type="result", output=output.finish(), **outcome, **files.hand_back(send, message["isSaved"]))
