"""What one attempt of a task printed and logged: joined, bounded, and without keys."""

import logging
import os
import re
import traceback
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from statereel.adapter.output_hooks import Stream, listen, stop_listening
from statereel.adapter.watcher import Watcher
from statereel.codec.encoder import Encoder
from statereel.codec.keys import keys_in, keys_in_addresses, without_keys
from statereel.limits import PRINTED_CHARS, PRINTED_ENTRIES
from statereel.model.calls import Printed

LEFT_OUT = (
    f"The rest is left out: statereel keeps {PRINTED_CHARS:,} characters "
    f"and {PRINTED_ENTRIES:,} entries of what a node prints and logs."
)
_NEAREST_FRAMES = 8
_MOST_CLIENTS = 50
_LONGEST_KEY = 500


@dataclass
class _Writes:
    stream: Stream
    pieces: list[str] = field(default_factory=list)


class Transcript:
    """Listens from its making until `close`. A write takes no lock, and nothing is encoded before the end."""

    def __init__(self, watcher: Watcher, task_id: str) -> None:
        self.watcher, self.task_id = watcher, task_id
        self._entries: list[_Writes | logging.LogRecord] = []
        self._written = 0
        self._is_cut = False
        self._clients: dict[int, Any] = {}
        listen(self)

    def wrote(self, stream: Stream, text: str, caller: FrameType) -> None:
        if not text or self._is_cut:
            return
        last = self._entries[-1] if self._entries else None
        if not isinstance(last, _Writes) or last.stream != stream:
            last = _Writes(stream)
            self._add(last)
        last.pieces.append(text[: PRINTED_CHARS + 1])
        self._written += len(text)
        if self._written > PRINTED_CHARS:
            self._is_cut = True
        self._note_clients(caller)

    def logged(self, record: logging.LogRecord, caller: FrameType) -> None:
        """It is read at the end, as its handlers left it: their filters may take secrets out."""
        if not self._is_cut:
            self._add(record)
            self._note_clients(caller)

    def _add(self, entry: _Writes | logging.LogRecord) -> None:
        if len(self._entries) < PRINTED_ENTRIES:
            self._entries.append(entry)
        else:
            self._is_cut = True

    def _note_clients(self, caller: FrameType) -> None:
        """A client that prints its own key is in one of the nearest frames."""
        frame: FrameType | None = caller
        for _ in range(_NEAREST_FRAMES):
            if frame is None or len(self._clients) >= _MOST_CLIENTS:
                return
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package == "langgraph":
                return  # it called the node, and its objects reach the whole graph
            if frame.f_code.co_varnames[:1] == ("self",) and package not in ("logging", "langchain_core"):
                client = frame.f_locals.get("self")
                self._clients[id(client)] = client
            frame = frame.f_back

    def close(self, encoder: Encoder, secret: str | None) -> list[Printed]:
        stop_listening(self)
        if not self._entries:
            return []
        keys = {secret or "", *keys_in(os.environ), *keys_in(list(self._clients.values()))}
        printed, room = [], PRINTED_CHARS
        for entry in list(self._entries):
            whole = "".join(entry.pieces) if isinstance(entry, _Writes) else _text_of(entry)
            text = _start_of(whole, room)
            ref = encoder.put(without_keys(text, keys | keys_in_addresses(text)))
            if isinstance(entry, _Writes):
                printed.append(Printed(entry.stream, ref))
            else:
                printed.append(Printed("log", ref, level=str(entry.levelname), logger=str(entry.name)))
            room -= len(whole)
            if room < 0:
                break
        if self._is_cut or room < 0:
            printed.append(Printed("log", encoder.put(LEFT_OUT), level="WARNING", logger="statereel"))
        return printed


def _start_of(text: str, room: int) -> str:
    """It ends between words, since half a key would not be recognized."""
    if len(text) <= room:
        return text
    safe = max(room - _LONGEST_KEY, 0)
    return text[:safe] + re.sub(r"\S+\Z", "", text[safe:room])


def _text_of(record: logging.LogRecord) -> str:
    """What a handler has formatted is not formatted again, which would call the program's code and read files."""
    try:
        message = str(record.message if hasattr(record, "message") else record.getMessage())
    except Exception:  # the arguments do not fit, which logging reports itself
        message = record.msg if isinstance(record.msg, str) else f"<{type(record.msg).__name__}>"
    trace = record.exc_text
    if not trace and isinstance(record.exc_info, tuple) and record.exc_info[1]:
        trace = "".join(traceback.format_exception_only(record.exc_info[1])).rstrip()
    return "\n".join(filter(None, [message, trace, record.stack_info]))
