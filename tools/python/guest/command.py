"""Runs one of the shell's commands in a native sandbox. It shares the notebook's files, and none of its variables."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable

from .folder import CHUNK_BYTES, FOLDER
from .output import POLL_SECONDS, ClippedText

# The exit codes that a shell gives.
CANNOT_RUN, NOT_FOUND, SIGNALLED = 126, 127, 128


def start(command: dict) -> subprocess.Popen:
    # Unlike a pipe, a file takes input of any size before the command reads it.
    with open(os.devnull, "rb") if command.get("stdin") is None else tempfile.TemporaryFile(dir="/dev/shm") as stdin:
        if stdin.writable():
            stdin.write(command["stdin"].encode(errors="replace"))
            stdin.seek(0)
        return subprocess.Popen(
            command["argv"],
            cwd=os.path.join(FOLDER, command.get("folder") or ""),
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            # This process ignores the signal, and its children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


def run(command: dict, stdout: ClippedText, stderr: ClippedText, report_progress: Callable[[], None]) -> int | None:
    """Gives the exit code, or None after a timeout. A process that it left in the background is not waited for."""
    try:
        process = start(command)
    except (OSError, ValueError) as error:
        stderr.append(str(error).encode(errors="replace"))
        return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
    deadline = time.monotonic() + command["timeoutSeconds"]
    with process:
        pipes = {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr}
        while True:
            has_ended = process.poll() is not None
            # One read empties a pipe, so this is the last pass if the process had ended before it.
            for pipe in select.select(list(pipes), [], [], 0 if has_ended or not pipes else POLL_SECONDS)[0]:
                if chunk := os.read(pipe, CHUNK_BYTES):
                    pipes[pipe].append(chunk)
                else:
                    del pipes[pipe]
            if has_ended:
                return process.returncode if process.returncode >= 0 else SIGNALLED - process.returncode
            if time.monotonic() >= deadline:
                os.killpg(process.pid, signal.SIGKILL)
                return None
            report_progress()
            if not pipes:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
