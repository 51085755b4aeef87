"""Finds the messages and values in printed text: `pretty_print` output, reprs, and a notebook's saved output."""

import re
from bisect import bisect_right
from collections import Counter
from contextlib import suppress
from typing import Any

from statereel.importers.documents import Placed, cut_off_note, note_skipped, with_plain_newlines, without_fence
from statereel.importers.message_formats import list_or_empty, lowered, read_message
from statereel.importers.reprs import ReprParser, is_placeholder, parse_repr

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_TITLE = re.compile(r"(?<!=)={10,}+ (\w+) Message ={10,}+[ \t]*$", re.MULTILINE)
_SPEAKER = re.compile(r"^(human|user|ai|assistant|system|tool): ?", re.MULTILINE | re.IGNORECASE)
# Before any double quote on its line, so that it is not inside a JSON string.
_REPR = re.compile(r"""^[^"\n]*?(?:[\[{(]'|\w\(\w+=|Message\(|\bcontent=['"\[])""", re.MULTILINE)
_JSON_START = re.compile(r'[\s\[]*+(?:\{\s*+)?"')
_REPR_OF_MESSAGES = re.compile(
    r"^(?:[\[{(].*Message(?:Chunk)?\(|(?:\w+Message|StateSnapshot)\(|content=['\"]|\{'__interrupt__')", re.MULTILINE
)
_LOG_LINE = re.compile(
    r"\[?(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d\b.*\b(?:DEBUG|INFO|WARNING|ERROR)\b"
    r"|\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d"
    r"|\[?(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)[]: ]|\S+:\d+: \w*Warning: |Update from (?:node|subgraph) "
    r"|[-=*]{3,}(?:[^|]*[-=*]{3})?\s*$"
)
_CALLS = re.compile(r"^(Invalid )?Tool Calls:\n(?=  \S.*\)\n(?: Call ID: |  Args:))", re.MULTILINE)
_CALL = re.compile(
    r"^  (\S+) \((.*)\)\n(?= Call ID: |  Args:)"
    r"(?: Call ID: .*\n?)?(?:  Error: (.*)\n)?(?:  Args:$)?",
    re.MULTILINE,
)
_ARGUMENT = re.compile(r"^    ([\w.-]+):(?: |$)", re.MULTILINE)


def is_printed(text: str) -> bool:
    """Returns whether a text is Python's printed output, as opposed to JSON or prose."""
    if (" Message " in text and _TITLE.search(_plain(text))) or _SPEAKER.match(_plain(text[:100]).lstrip()):
        return True
    return not _JSON_START.match(text) and bool(_REPR.search(_plain(text)))


def is_notebook(document: Any) -> bool:
    cells = list_or_empty(lowered(document).get("cells"))
    return any("cell_type" in lowered(cell) for cell in cells)


def printed_values(text: str, name: str, skipped: Counter[str], notes: list[str]) -> list[Placed]:
    """Returns the messages and other values in a printed text, in order. Other lines are named in `skipped`."""
    reader = _Reader(name, notes)
    values = reader.read(text, "")
    note_skipped(skipped, "line that is not a printed message or state", reader.unread)
    return values


def notebook_values(notebook: Any, name: str, skipped: Counter[str], notes: list[str]) -> list[list[Placed]]:
    """Like `printed_values`, for the saved output of each of a notebook's cells. Their code is not read."""
    reader = _Reader(name, notes)
    cells = [
        [value for text in _outputs(lowered(cell)) for value in reader.read(text, f"cell {number} ")]
        for number, cell in enumerate(lowered(notebook)["cells"], 1)
    ]
    note_skipped(skipped, "line that is not a printed message or state", reader.unread)
    return cells


def _outputs(cell: dict[str, Any]) -> list[str]:
    """Returns a cell's texts. A notebook saves a stream in pieces, which may end in the middle of a line."""
    streams: dict[str, list[str]] = {}
    results = []
    for output in map(lowered, list_or_empty(cell.get("outputs"))):
        saved = output.get("text") or lowered(output.get("data")).get("text/plain")
        text = saved if isinstance(saved, str) else "".join(map(str, list_or_empty(saved)))
        if "text" in output:
            streams.setdefault(str(output.get("name")), []).append(text)
        else:
            shown = _literal(text)  # a cell that ends in pretty_repr() shows a string in quotes
            results.append(shown if isinstance(shown, str) else text)
    return [*map("".join, streams.values()), *results]


def _plain(text: str) -> str:
    return _COLOUR.sub("", with_plain_newlines(without_fence(text))).lstrip("\ufeff").rstrip()


class _Reader:
    """Reads printed texts, and keeps a list of the lines that it could not use."""

    def __init__(self, name: str, notes: list[str]) -> None:
        self.name, self.notes, self.parser = name, notes, ReprParser(name)
        self.unread: list[str] = []

    def read(self, text: str, cell: str) -> list[Placed]:
        text = _plain(text)
        starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
        titles = list(_TITLE.finditer(text))
        ends = [*(text.rfind("\n", 0, title.start()) + 1 for title in titles), len(text)]
        found = (not titles and _labelled_messages(text)) or self._reprs(text, 0, ends[0], cell)
        for title, end in zip(titles, ends[1:], strict=True):
            body = _own_lines(text[title.end() : end])
            found.append((title.start(), title.end() + len(body), _pretty_message(title[1], body)))
            found += self._reprs(text, title.end() + len(body), end, cell)
        values, used = [], set[int]()
        for start, end, value in found:
            first = bisect_right(starts, start)
            values.append(Placed(f"{cell}line {first}", value))
            used.update(range(first, bisect_right(starts, end - 1) + 1))
        lines = enumerate(text.split("\n"), 1)
        self.unread += [f"{cell}line {number}" for number, line in lines if number not in used and line.strip(" `\t")]
        return values

    def _reprs(self, text: str, start: int, end: int, cell: str) -> list[tuple[int, int, Any]]:
        """Returns the start, end and value of each repr in a part of the text."""
        values: list[tuple[int, int, Any]] = []
        line, counted = 0, 0
        for found in self.parser.find_all(text[start:end]):
            matters = _could_matter(found.value) and (found.is_whole or found.value)
            if matters:
                values.append((start + found.start, start + found.end, found.value))
            if found.is_cut_off and values:
                self.notes.append(cut_off_note(text[:end].rstrip(), f"{cell}of {self.name}" if cell else self.name))
            elif matters and not found.is_whole:
                line, counted = line + text.count("\n", counted, start + found.end), start + found.end
                self.unread.append(f"the end of {cell}line {line + 1}")
            if found.is_role_assumed:
                self.notes.append(
                    "print(message) does not show a message's class. Those with no sign of a model or a tool are shown "
                    "as human messages. Print repr(message) to keep the class."
                )
        return values


def _labelled_messages(text: str) -> list[tuple[int, int, Any]]:
    """Reads a text that starts each message with its role, such as "Human: ", as `get_buffer_string` does."""
    labels = list(_SPEAKER.finditer(text)) if _SPEAKER.match(text.lstrip()) else []
    if len({label[1].lower() for label in labels}) < 2 or _REPR_OF_MESSAGES.search(text):
        return []
    ends = [*(label.start() for label in labels[1:]), len(text)]
    return [
        (label.start(), end, {"role": label[1].lower(), "content": _content(text[label.end() : end], label[1])})
        for label, end in zip(labels, ends, strict=True)
    ]


def _content(text: str, kind: str) -> Any:
    """Returns a message's printed content, which may be the repr of a list of blocks."""
    text = text.strip("\n")
    blocks = _literal(text) if text.startswith("[{'") and kind.lower() != "tool" else None
    return blocks if isinstance(blocks, list) and all("type" in lowered(block) for block in blocks) else text


def _could_matter(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_could_matter, value)) or bool(read_message(value))
    return isinstance(value, dict) and not is_placeholder(value)


# pretty_print


def _own_lines(body: str) -> str:
    """Returns the text under a message's title, without what the program printed after the message.

    Nothing marks where a message ends, so only reprs of messages and lines that are plainly from a log are left out.
    """
    lines = body.split("\n")
    is_named = len(lines) > 1 and lines[1].startswith("Name: ")
    first = min(len(lines), 3 if is_named else 2)  # the line where content starts, after an empty one
    if len(lines) > first and not lines[first - 1].strip():
        first += 1
    end = next((at for at in range(first, len(lines)) if _REPR_OF_MESSAGES.match(lines[at])), len(lines))
    if _CALLS.search(body):  # only a string argument can run over several lines
        at = max((at for at in range(end) if lines[at] == "  Args:" or _ARGUMENT.match(lines[at])), default=None)
        if at is not None and not isinstance(_argument(lines[at].partition(": ")[2] or "None"), str):
            is_text = lines[at].startswith("    ") and not lines[at].partition(":")[2].strip()
            end = end if is_text or "Invalid Tool Calls:" in body else at + 1
    is_a_log = _LOG_LINE.match(lines[first - 1])  # such as a tool's result
    fences = sum(line.startswith("```") for line in lines[:end])
    if fences % 2:  # the last one may close a fence around the whole printout
        last = max(at for at in range(end) if lines[at].startswith("```"))
        end = last if last >= first and lines[last].strip() == "```" else end
    while end > first and (not lines[end - 1].strip() or (not is_a_log and _LOG_LINE.match(lines[end - 1]))):
        end -= 1
    return "\n".join(lines[:end])


def _pretty_message(kind: str, body: str) -> dict[str, Any]:
    message: dict[str, Any] = {"type": kind, "role": "chat"} if kind == "Chat" else {"type": kind}
    if named := re.match(r"\nName: (.*)", body):
        message["name"], body = named[1].strip(), body[named.end() :]
    content, *sections = _CALLS.split(body) if kind.lower().startswith("ai") else [body]
    for invalid, section in zip(sections[::2], sections[1::2], strict=True):
        parts = _CALL.split(section)[1:]
        message["invalid_tool_calls" if invalid else "tool_calls"] = [
            {"name": name, "id": None if id == "None" else id.strip()}
            | ({"args": args.strip(), "error": error} if invalid else {"args": _arguments(args)})
            for name, id, error, args in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True)
        ]
    return message | {"content": _content(content, kind)}


def _arguments(text: str) -> dict[str, Any]:
    parts = _ARGUMENT.split(text)[1:]
    return {key: _argument(value.rstrip("\n")) for key, value in zip(parts[::2], parts[1::2], strict=True)}


def _argument(text: str) -> Any:
    """Strings are printed without quotes, so a text is another type only if that type prints exactly so."""
    value = _literal(text)
    return value if not isinstance(value, str) and str(value) == text else text


def _literal(text: str) -> Any:
    with suppress(ValueError):
        return parse_repr(text)
    return text
