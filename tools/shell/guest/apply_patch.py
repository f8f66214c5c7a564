#!/sandbox/bin/python -IS
"""Applies a patch in OpenAI's V4A format, from the argument or from stdin. If any part does not fit, no file changes."""

from __future__ import annotations

import os
import re
import sys

HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File: *(.+)")
MOVE = "*** Move to:"
END_OF_FILE = "*** End of File"
# A unified diff's line numbers, which the model sometimes writes in the place of an anchor.
LINE_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@.*")
# The model often misremembers the spaces around a line.
COMPARISONS = (str, str.rstrip, str.strip)


class PatchError(Exception):
    pass


class Hunk:
    def __init__(self) -> None:
        # Lines to find first, one after the other, such as a class and its method.
        self.anchors: list[str] = []
        # Each has its mark: a space, a minus or a plus.
        self.lines: list[str] = []
        self.is_at_end = False
        self.has_line_numbers = False


def split_sections(patch: str) -> list[tuple[str, str, list[str]]]:
    """The action, the path and the lines of each file's part."""
    lines = re.split(r"\r?\n", patch.strip())
    if lines[0].strip() != "*** Begin Patch" or lines[-1].strip() != "*** End Patch":
        raise PatchError("A patch starts with the line '*** Begin Patch', and ends with '*** End Patch'.")
    sections: list[tuple[str, str, list[str]]] = []
    for line in lines[1:-1]:
        if header := HEADER.fullmatch(line.rstrip()):
            sections.append((header[1], header[2], []))
        elif sections:
            sections[-1][2].append(line)
        elif line.strip():
            raise PatchError(f"Expected '*** Add File: ', '*** Update File: ' or '*** Delete File: ', and got: {line}")
    if not sections:
        raise PatchError("The patch names no file.")
    for _, _, body in sections:
        while body and not body[-1]:
            body.pop()
    return sections


def split_hunks(path: str, lines: list[str]) -> list[Hunk]:
    hunks = [Hunk()]
    for line in lines:
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(Hunk())
            if (anchor := line[2:].strip()) and not LINE_NUMBERS.fullmatch(anchor):
                hunks[-1].anchors.append(anchor)
            elif anchor:
                hunks[-1].has_line_numbers = True
        elif line.rstrip() == END_OF_FILE:
            hunks[-1].is_at_end = True
        elif line[:1] in " -+":
            hunks[-1].lines.append(line or " ")
        else:
            raise PatchError(f"In {path}, a line starts with none of a space, '-', '+' and '@@': {line}")
    return [hunk for hunk in hunks if hunk.lines]


def find(lines: list[str], wanted: list[str], starts: range) -> int | None:
    for compare in COMPARISONS:
        expected, actual = list(map(compare, wanted)), list(map(compare, lines))
        for start in starts:
            if actual[start : start + len(expected)] == expected:
                return start
    return None


def find_block_end(lines: list[str], head: int) -> int:
    """The first line after `head` that is indented no further than it."""

    def measure_indent(line: str) -> int:
        return len(line) - len(line.lstrip())

    later = range(head + 1, len(lines))
    # A bracket closes a signature that goes over several lines, as well as a block.
    with_code = (at for at in later if lines[at].strip()[:1] not in ")]}")
    return next((at for at in with_code if measure_indent(lines[at]) <= measure_indent(lines[head])), len(lines))


def locate(path: str, lines: list[str], hunk: Hunk, start: int) -> int:
    """Where the hunk applies, at `start` or later."""
    after_anchors = start
    end = len(lines)
    for anchor in hunk.anchors:
        holding = [at for at in range(after_anchors, len(lines)) if anchor in lines[at]]
        if holding:
            start = next((at for at in holding if lines[at].strip() == anchor), holding[0])
            after_anchors = start + 1
        # An earlier hunk in the same class or function has already passed it.
        elif passed := [at for at in range(after_anchors) if anchor in lines[at]]:
            end = min(end, find_block_end(lines, passed[-1]))
        else:
            raise PatchError(f"{path} has no line: {anchor}")
    old = [line[1:] for line in hunk.lines if line[0] != "+"]
    if not old and hunk.has_line_numbers and lines:
        raise PatchError(f"In {path}, line numbers are not used. Give a few unchanged lines around the new ones.")
    if after_anchors > end:
        raise PatchError(f"The changes to {path} must be in the order of its lines.")
    if not old:
        return after_anchors if hunk.anchors and not hunk.is_at_end else len(lines)
    last = len(lines) - len(old)
    found = find(lines, old, range(max(last, start) if hunk.is_at_end else start, min(last, end) + 1))
    if found is None:
        raise PatchError("\n".join([f"{path} does not have these lines:", *old]))
    return found


def update(path: str, text: str, body: list[str]) -> str:
    """Lines that the patch does not change keep their spaces and their line ends."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lacks_last_newline = text != "" and not text.endswith("\n")
    whole = re.findall(r"[^\n]*\n", text + newline if lacks_last_newline else text)
    lines = [line.rstrip("\r\n") for line in whole]
    result: list[str] = []
    position = 0
    for hunk in split_hunks(path, body):
        start = locate(path, lines, hunk, position)
        result += whole[position:start]
        position = start
        for line in hunk.lines:
            if line[0] != "-":
                result.append(whole[position] if line[0] == " " else line[1:] + newline)
            position += line[0] != "+"
    patched = "".join(result + whole[position:])
    return re.sub(r"\r?\n\Z", "", patched) if lacks_last_newline else patched


def read(path: str) -> str:
    with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
        return file.read()


def plan(patch: str) -> tuple[dict[str, str | None], dict[str, str], list[str]]:
    """Each file's new text, or None to delete it; the path that each moved file had; and a line on each change."""
    texts: dict[str, str | None] = {}
    origins: dict[str, str] = {}
    summary: list[str] = []
    for action, name, body in split_sections(patch):
        path = os.path.abspath(name)
        if action == "Add":
            if stray := next((line for line in body if line[:1] not in "+"), None):
                raise PatchError(f"In the new file {name}, a line does not start with '+': {stray}")
            texts[path] = "".join(f"{line[1:]}\n" for line in body)
            summary.append(f"A {name}")
            continue
        text = texts[path] if path in texts else read(path)
        if text is None:
            raise PatchError(f"{name} is deleted earlier in the patch.")
        texts[path] = None
        if action == "Delete":
            summary.append(f"D {name}")
            continue
        target = body.pop(0)[len(MOVE) :].strip() if body and body[0].startswith(MOVE) else name
        if target == name and not split_hunks(name, body):
            raise PatchError(f"The patch has no change for {name}.")
        texts[os.path.abspath(target)] = update(name, text, body)
        origins[os.path.abspath(target)] = path
        summary.append(f"M {target}")
    return texts, origins, summary


def write(texts: dict[str, str | None], origins: dict[str, str]) -> None:
    """Every new text is on the disk before the first file is replaced, since the disk may be full."""
    staged: dict[str, str] = {}
    try:
        for path, text in texts.items():
            if text is None:
                continue
            target = os.path.realpath(path)
            if os.path.isdir(target):
                raise PatchError(f"{path} is a folder.")
            os.makedirs(os.path.dirname(target), exist_ok=True)
            temporary = f"{os.path.dirname(target)}/.patch-{os.getpid()}-{len(staged)}"
            with open(temporary, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
                staged[temporary] = target
                file.write(text)
            if os.path.exists(origin := origins.get(path, path)):
                os.chmod(temporary, os.stat(origin).st_mode)
        for temporary in list(staged):
            os.replace(temporary, staged[temporary])
            del staged[temporary]
    finally:
        for temporary in staged:
            os.unlink(temporary)
    # A file that is moved onto a link to itself has just been written.
    written = {os.path.realpath(path) for path, text in texts.items() if text is not None}
    for path, text in texts.items():
        if text is None and (os.path.islink(path) or (os.path.exists(path) and os.path.realpath(path) not in written)):
            os.unlink(path)


if __name__ == "__main__":
    try:
        new_texts, moved_from, changes = plan(sys.argv[1] if sys.argv[1:] else sys.stdin.buffer.read().decode())
        write(new_texts, moved_from)
    except (PatchError, OSError, ValueError) as error:
        sys.exit(f"[ERROR] The patch was not applied. {error}")
    print("Success. Updated the following files:", *changes, sep="\n")
