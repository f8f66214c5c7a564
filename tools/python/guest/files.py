"""Moves files into /mnt/data, and finds those that a call made, changed or removed."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator

from .archive import Archive
from .folder import FOLDER, is_program, list_entries, listed, stamp_of

# File times move in steps of up to this, so two writes within one can look like a single write.
CLOCK_STEP_SECONDS = 0.011
# The runtime may refuse to hand such a file to the user, so it has to be in the archive.
ODD_NAME = re.compile(r"^[a-zA-Z]:|\\|^.{500}")

# Takes a message's content and its fields.
Send = Callable[..., None]


class Files:
    def __init__(self, max_count: int, max_bytes: int, max_removals: int, max_archive_bytes: int) -> None:
        self.max_count = max_count
        self.max_bytes = max_bytes
        self.max_removals = max_removals
        self.archive = Archive(max_archive_bytes)
        self.stamps: dict[str, tuple] = {}
        # The files of which the runtime has a copy, since they came from it or were handed to it.
        self.stored: set[str] = set()
        self.unstored: list[str] = []
        self.notes: list[str] = []
        self.settled_at = 0.0

    def receive(self, kind: str, name: str, chunks: Iterator[bytes]) -> None:
        """Takes every chunk, even if there is no room for them."""
        if kind == "archive":
            if lost := self.archive.unpack(chunks):
                self.notes.append(f"[WARN] Not put back in {FOLDER}: {lost}.")
            self.stamps = {name: stamp_of(status) for name, status in self.archive.entries.items()}
        elif kind == "remove":
            with contextlib.suppress(OSError, UnicodeError):
                os.unlink(f"{FOLDER}/{name}")
            self.stored.add(name)  # So that this call confirms the removal.
        else:
            self.store(name, chunks)
        self.settled_at = time.monotonic() + CLOCK_STEP_SECONDS

    def store(self, name: str, chunks: Iterator[bytes]) -> None:
        path = f"{FOLDER}/{name}"
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replaced = None
            with contextlib.suppress(FileNotFoundError):
                replaced = os.lstat(path)
                os.unlink(path)
            with open(path, "xb") as file:
                file.writelines(chunks)
            if is_program(replaced):
                os.chmod(path, replaced.st_mode)
            self.stamps[name] = stamp_of(os.lstat(path))
            self.stored.add(name)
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

    def hand_back(self, send: Send, is_saved: bool) -> dict:
        """Sends the files that changed since the last call, and gives the fields of the result that concern files."""
        entries = list_entries()
        before, self.stamps = self.stamps, {name: stamp_of(status) for name, status in entries.items()}
        regular = {name for name, status in entries.items() if stat.S_ISREG(status.st_mode)}
        # A repository's own records are of no use to the user, and would crowd out the files that are.
        internal = {name for name in regular if "/.git/" in f"/{name}"}
        changed = {name for name in regular if before.get(name) != self.stamps[name]}
        taken = self.send_files(sorted(changed - internal), send)
        if before != self.stamps:
            self.settled_at = time.monotonic() + CLOCK_STEP_SECONDS

        has_archive = False
        if is_saved:
            outdated = sorted((self.stored - regular) | (self.stored & changed - taken))[: self.max_removals]
            for name in outdated:
                send(type="removed", name=name)
            self.stored = self.stored - set(outdated) | taken
            plain = {name for name in self.stored if name.isprintable() and not ODD_NAME.search(name)}
            send_chunk = lambda chunk: send(chunk, type="archive", size=len(chunk))  # noqa: E731
            has_archive = self.archive.update(entries, plain, send_chunk)

        if self.unstored:
            self.notes.insert(0, f"[WARN] The user's files could not all be put in {FOLDER}: {listed(self.unstored)}.")
        notes, self.notes, self.unstored = self.notes, [], []
        return {"notes": "\n".join(notes), "hasArchive": has_archive}

    def send_files(self, names: list[str], send: Send) -> set[str]:
        """Returns those that were within the limits."""
        taken, left_out, spare_bytes = set(), [], self.max_bytes
        for name in names:
            content = self.read(name, spare_bytes) if len(taken) < self.max_count else None
            if content is None:
                left_out.append(name)
            else:
                send(content, type="file", name=name, size=len(content))
                taken.add(name)
                spare_bytes -= len(content)
        if left_out:
            limit = f"{self.max_count} readable files and {self.max_bytes >> 20} MB"
            self.notes.append(f"[WARN] A call hands the user at most {limit}. Left out: {listed(left_out)}.")
        return taken

    @staticmethod
    def read(name: str, max_bytes: int) -> bytes | None:
        # A process that the cell left running may have put a link or a pipe in its place.
        with contextlib.suppress(OSError, MemoryError):
            with open(os.open(f"{FOLDER}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and status.st_size <= max_bytes:
                    return file.read(status.st_size)
        return None
