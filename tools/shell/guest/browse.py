"""repo_browser's functions that read. The function's name is the argument, and its own arguments are JSON on stdin."""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
from collections.abc import Iterator

SKIPPED = {".git", "__pycache__"}
MAX_MATCH_CHARACTERS = 300
# As in git, a file is binary if it has a zero byte this early.
SNIFFED_BYTES = 8000


def walk(folder: str, depth: float, level: int = 0) -> Iterator[tuple[int, os.DirEntry]]:
    """Each entry with its level, in the order of their names. Links to folders are not followed."""
    with os.scandir(folder) as entries:
        ordered = sorted((entry for entry in entries if entry.name not in SKIPPED), key=lambda entry: entry.name)
    for entry in ordered:
        yield level, entry
        if level + 1 < depth and entry.is_dir(follow_symlinks=False) and os.access(entry.path, os.R_OK | os.X_OK):
            yield from walk(entry.path, depth, level + 1)


def mark(entry: os.DirEntry) -> str:
    return "/" if entry.is_dir() else ""


def is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.read(SNIFFED_BYTES)


def read_lines(path: str) -> Iterator[tuple[int, str]]:
    with open(path, encoding="utf-8", errors="replace", newline="\n") as file:
        yield from enumerate((line.rstrip("\r\n") for line in file), 1)


def print_tree(path: str = "", depth: int = 2) -> Iterator[str]:
    entries = [f"{'  ' * (level + 1)}{entry.name}{mark(entry)}" for level, entry in walk(path or ".", depth)]
    yield os.path.join(os.path.abspath(path), "")
    yield from entries


def list_dir(path: str = "", depth: int = 1) -> Iterator[str]:
    folder = path or "."
    names = [os.path.relpath(entry.path, folder) + mark(entry) for _, entry in walk(folder, depth)]
    yield from names or ["The folder is empty."]


def search(query: str, path: str = "", max_results: int = 50) -> Iterator[str]:
    """The model writes both plain text, such as `f(x`, and patterns, so a line matches if it does either way."""
    try:
        pattern = re.compile(query)
    except re.error:
        pattern = re.compile(re.escape(query))
    files = [path] if os.path.isfile(path) else (it.path for _, it in walk(path or ".", float("inf")) if it.is_file())
    matches = (
        f"{os.path.normpath(file)}:{number}:{line[:MAX_MATCH_CHARACTERS]}"
        for file in files
        if os.access(file, os.R_OK) and is_text(file)
        for number, line in read_lines(file)
        if query in line or pattern.search(line)
    )
    yield from list(itertools.islice(matches, max(max_results, 1))) or ["No matches."]
    if next(matches, None) is not None:
        yield "[There are more matches. Raise max_results, or narrow the search.]"


def open_file(path: str, line_start: int = 1, line_end: int = 0, line_numbers: bool = False) -> Iterator[str]:
    if not is_text(path):
        sys.exit(f"[ERROR] {path} is not text. It has {os.path.getsize(path)} bytes.")
    if 0 < line_end < line_start:
        sys.exit("[ERROR] line_end is before line_start.")
    number = 0
    for number, line in read_lines(path):
        if number >= line_start:
            yield f"{number:6}\t{line}" if line_numbers else line
        if number == line_end:
            return
    if number < max(line_start, 1):
        yield f"[{path} has {number} lines.]"


if __name__ == "__main__":
    function = {it.__name__: it for it in (print_tree, list_dir, search, open_file)}[sys.argv[1]]
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        for text in function(**{name: value for name, value in json.load(sys.stdin.buffer).items() if value is not None}):
            print(text)
    except (OSError, ValueError) as error:
        sys.exit(f"[ERROR] {error}")
