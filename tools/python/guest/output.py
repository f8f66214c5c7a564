"""What a call prints in a native sandbox."""

import codecs

# A process's children hold its pipes open, so its death does not show there.
POLL_SECONDS = 0.05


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
