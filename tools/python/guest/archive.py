"""
A tar archive of what the files that were handed back leave out: further files, links, empty folders, and the modes of
programs. A new sandbox unpacks it, and is then given those files, which replace any older copies in it.
"""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterator

from .folder import CHUNK_BYTES, FOLDER, is_program, list_entries, listed, stamp_of

# More would take seconds of the call's time.
MAX_ENTRIES = 20_000
# An upper bound for an entry's headers and padding, besides its name and a link's target.
HEADER_BYTES = 2560


class Sink(io.RawIOBase):
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.send = send

    def write(self, chunk: bytes) -> int:
        self.send(chunk)
        return len(chunk)


class Source(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = chunks

    def read(self, _size: int = -1) -> bytes:
        return next(self.chunks, b"")


class Archive:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        # The entries as they were when the runtime's copy was made.
        self.entries: dict[str, os.stat_result] = {}

    def unpack(self, chunks: Iterator[bytes]) -> str:
        """Takes every chunk. Returns what could not be put back, if anything."""
        import tarfile  # Importing it would slow every start.

        try:
            with tarfile.open(fileobj=Source(chunks), mode="r|", bufsize=CHUNK_BYTES) as archive:
                # It holds this container's own files, and is unpacked inside the sandbox.
                archive.extraction_filter = lambda member, _path: member
                lost = archive.next().pax_headers["comment"]
                archive.extractall(FOLDER, (member for member in archive if member.name != "."))
        except (OSError, tarfile.TarError) as error:
            lost = f"some files ({error})"
        for _ in chunks:
            pass
        self.entries = list_entries()
        return lost

    def update(self, entries: dict[str, os.stat_result], stored: set[str], send: Callable[[bytes], None]) -> bool:
        """Sends a new archive if the last is out of date. Returns whether it sent a whole one."""
        if self.is_current(entries, stored):
            return False
        import tarfile

        wanted = {name: status for name, status in entries.items() if name not in stored or is_program(status)}
        # A process that the cell left running may change a file as it is read. The next call tries again.
        with contextlib.suppress(OSError, MemoryError):
            taken, lost = self.choose(wanted)
            with tarfile.open(fileobj=Sink(send), mode="w|", bufsize=CHUNK_BYTES) as archive:
                note = tarfile.TarInfo(".")
                note.pax_headers = {"comment": listed(lost)}
                archive.addfile(note)
                for name in taken:
                    archive.add(f"{FOLDER}/{name}", name, recursive=False, filter=round_time)
            self.entries = wanted
            return True
        return False

    def is_current(self, entries: dict[str, os.stat_result], stored: set[str]) -> bool:
        def is_covered(name: str, status: os.stat_result) -> bool:
            archived = self.entries.get(name)
            if name in stored:
                return is_program(archived) == is_program(status)
            return archived is not None and stamp_of(archived) == stamp_of(status)

        return self.entries.keys() <= entries.keys() and all(is_covered(*entry) for entry in entries.items())

    def choose(self, wanted: dict[str, os.stat_result]) -> tuple[list[str], list[str]]:
        """The entries that fit, smallest first, and the others."""
        taken, lost, spare_bytes = [], [], self.max_bytes - CHUNK_BYTES
        for name in sorted(wanted, key=lambda name: wanted[name].st_size):
            path = f"{FOLDER}/{name}"
            size = wanted[name].st_size + len(os.fsencode(name)) + HEADER_BYTES
            if size <= spare_bytes and len(taken) < MAX_ENTRIES and (os.path.islink(path) or os.access(path, os.R_OK)):
                taken.append(name)
                spare_bytes -= size
            else:
                lost.append(name)
        return taken, lost


def round_time(member: object) -> object:
    """A fraction of a second would cost each entry a second header."""
    member.mtime = int(member.mtime)
    return member
