"""Shows what workers print in a notebook."""

import codecs
import sys


class Printer:
    """Writes workers' output to `sys.stdout` and `sys.stderr`, with a label on each line."""

    def __init__(self) -> None:
        # For each of a worker's streams: its decoder, and whether its last line is unfinished.
        self._streams: dict[
            tuple[str, bool], tuple[codecs.IncrementalDecoder, bool]
        ] = {}

    def __call__(self, worker: str, is_stderr: bool, data: bytes) -> None:
        new = codecs.getincrementaldecoder("utf-8")("replace"), False
        decoder, is_open = self._streams.pop((worker, is_stderr), new)
        stream = sys.stderr if is_stderr else sys.stdout
        for line in decoder.decode(data).splitlines(keepends=True):
            stream.write(line if is_open else f"[{worker}] {line}")
            is_open = not line.endswith("\n")
        if is_open or decoder.getstate()[0]:
            self._streams[worker, is_stderr] = decoder, is_open
