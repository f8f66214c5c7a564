"""What /mnt/data holds."""

from __future__ import annotations

import contextlib
import os
import stat

FOLDER = "/mnt/data"
NAMES_IN_A_NOTE = 5
CHUNK_BYTES = 2**20


def stamp_of(status: os.stat_result) -> tuple:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_program(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISREG(status.st_mode) and bool(status.st_mode & stat.S_IXUSR)


def list_entries() -> dict[str, os.stat_result]:
    """Files, links and empty folders, by their paths below the folder. Links are not followed."""
    found: dict[str, os.stat_result] = {}
    folders = [FOLDER]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    name, status = entry.path[len(FOLDER) + 1 :], entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and entry.name != "__pycache__":
                        folders.append(entry.path)
                    elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                        continue
                    found[name] = status
                    found.pop(name.rpartition("/")[0], None)
    return found


def listed(items: list[str]) -> str:
    more = len(items) - NAMES_IN_A_NOTE
    return ", ".join(item[:200] for item in items[:NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")
