"""Puts files into /mnt/data, and finds those that a cell made or changed."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator

FOLDER = "/mnt/data"
# File times move in steps of up to this, so two writes within one can look like a single write.
CLOCK_STEP_SECONDS = 0.011
NAMES_IN_A_NOTE = 5
CHUNK_BYTES = 2**20


def stamp_of(status: os.stat_result) -> tuple:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def regular_files() -> Iterator[tuple[str, os.stat_result]]:
    """Links are neither followed nor listed."""
    folders = [FOLDER]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISREG(status.st_mode):
                        yield entry.path[len(FOLDER) + 1 :], status
                    elif stat.S_ISDIR(status.st_mode) and entry.name != "__pycache__":
                        folders.append(entry.path)


def listed(items: list[str]) -> str:
    more = len(items) - NAMES_IN_A_NOTE
    return ", ".join(item[:200] for item in items[:NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")


class Files:
    def __init__(self, max_count: int, max_bytes: int) -> None:
        self.max_count = max_count
        self.max_bytes = max_bytes
        self.stamps: dict[str, tuple] = {}
        self.unstored: list[str] = []
        self.settled_at = 0.0

    def store(self, name: str, chunks: Iterator[bytes]) -> None:
        """Takes every chunk, even if there is no room for them."""
        path = f"{FOLDER}/{name}"
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with open(path, "xb") as file:
                file.writelines(chunks)
            self.stamps[name] = stamp_of(os.lstat(path))
            self.settled_at = time.monotonic() + CLOCK_STEP_SECONDS
        except (OSError, UnicodeError) as error:
            self.unstored.append(f"{name} ({getattr(error, 'strerror', error)})")
            with contextlib.suppress(OSError, UnicodeError):  # Half a file would pass for the whole.
                os.unlink(path)
            for _ in chunks:
                pass

    def settle(self) -> None:
        """Before a cell: waits until a write can be told from those that have been stamped."""
        if (seconds := self.settled_at - time.monotonic()) > 0:
            time.sleep(seconds)

    def collect(self) -> tuple[list[tuple[str, bytes]], str]:
        """Returns the files that changed since the last call, and warnings for the model."""
        before, self.stamps = self.stamps, {name: stamp_of(status) for name, status in regular_files()}
        changed = sorted(name for name, stamp in self.stamps.items() if before.get(name) != stamp)
        taken, left_out, spare_bytes = [], [], self.max_bytes
        for name in changed:
            content = self.read(name, spare_bytes) if len(taken) < self.max_count else None
            if content is None:
                left_out.append(name)
            else:
                taken.append((name, content))
                spare_bytes -= len(content)
        if changed:
            self.settled_at = time.monotonic() + CLOCK_STEP_SECONDS

        notes = []
        if self.unstored:
            notes.append(f"[WARN] The user's files could not all be put in {FOLDER}: {listed(self.unstored)}.")
            self.unstored = []
        if left_out:
            limit = f"{self.max_count} readable files and {self.max_bytes >> 20} MB"
            notes.append(f"[WARN] A call hands the user at most {limit}. Left out: {listed(left_out)}.")
        return taken, "\n".join(notes)

    @staticmethod
    def read(name: str, max_bytes: int) -> bytes | None:
        # A process that the cell left running may have put a link or a pipe in its place.
        with contextlib.suppress(OSError, MemoryError):
            with open(os.open(f"{FOLDER}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and status.st_size <= max_bytes:
                    return file.read(status.st_size)
        return None
