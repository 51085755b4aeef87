"""Parses the markdown in a run's texts into drawing steps, which the player's markdown.js follows.

"+12" shows the next 12 UTF-16 units of the text and "-2" skips 2. A letter opens an element, with an argument in single
quotes if it has one, and "." closes it. Any text after the last step is shown as it was written.

The layout of a stored value is a JSON list with the path and the steps of each text in it that has markup. It is empty
if there is no such text.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from statereel.model import deltas
from statereel.model.values import Node, Ref, TextDelta, Values

MOST_DRAWN = 100_000
"""Only this many characters of a text are drawn as markdown, because more elements would make the page slow."""
_WINDOW = 2_000
_DEEPEST = 24
_LETTERS = {
    "BlockQuote": "Q",
    "Emphasis": "I",
    "Strong": "B",
    "Strikethrough": "S",
    "TableHead": "R",
    "TableRow": "R",
    "TableCell": "D",
}
_NOT_MARKDOWN = "!"

_MARKUP_CHARACTER = re.compile(r"[*`~|]|\b_|\]\(|<\w+[:@]|^[ \t]*([#>]|[-+] |\d+[.)] )", re.MULTILINE)
# Paragraphs, rules and a "# comment" do not make a text markdown.
_MARKUP = re.compile(r"[QUOHFCBISAMT]")
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{\["])')
_PROGRAM = re.compile(
    rb"^(#!/|#include\b|(async )?def \w+\(|class \w+[(:]|import [\w.]+( as \w+)?$|from [\w.]+ import |function \w+\("
    rb"|(const|let) \w+ = |@@ -\d|diff --git |Traceback \(most)",
    re.MULTILINE,
)
# The parser hides a line such as "[1]: https://…", which is often all that names a source.
_DEFINITION = re.compile(r"\]:(?!\d+[/)>])")
_SURROGATE = re.compile("[\ud800-\udfff]")
_STARRED = re.compile(r"(\*{1,3})([^\s*][^*\n]*)(?<!\s)\1")
_LINK_TITLE = re.compile(rb"""\s["'(].*["')](?=\s*\)\Z)""", re.DOTALL)
_LANGUAGE = re.compile(rb"(?:`+|~+|)[ \t]*(?:[A-Za-z][\w+#.-]*[ \t\r]*$)?", re.MULTILINE)
_INDENT = re.compile(rb"[ \t]*")
_BULLET = re.compile(rb"\s*((\d+)[.)]|[-*+]|)")
_INSIDE_A_WORD = re.compile(rb"[\w/.)\]]")


def layouts(table: Values, nodes: Mapping[Ref, Node]) -> Iterator[tuple[Ref, list[str | deltas.Range]]]:
    """Yields the layout of each value in `nodes` that has one, as a patch of the layout of the value's base."""
    patches_of: dict[Ref | None, list[Ref]] = defaultdict(list)
    for ref, node in nodes.items():
        if node.kind not in ("list", "dict"):
            patches_of[node.base].append(ref)
    # Bases come first, so that each text is made from the one before it.
    todo: list[tuple[Ref, str | None]] = []
    for base, refs in patches_of.items():
        if base not in nodes:
            known = _sent_before(table, base) if base else None
            todo += [(ref, known) for ref in refs]
    while todo:
        ref, before = todo.pop()
        if before is not None and _keeps_layout(table.patch(ref), before):
            layout = before
            parts: list[str | deltas.Range] = [[0, len(before)]]
        else:
            layout = _layout(table, ref)
            parts = deltas.text_parts(before, layout) if before else [layout]
        if layout:
            yield ref, parts
        todo += [(later, layout) for later in patches_of.get(ref, ())]


def _sent_before(table: Values, ref: Ref) -> str | None:
    """Returns the layout that the player has for `ref`, or None if it may have been copied from a base unparsed."""
    is_unsure = table.nodes[ref].base and _keeps_layout(table.patch(ref), before="")
    return None if is_unsure else _layout(table, ref)


def _keeps_layout(patch: TextDelta, before: str) -> bool:
    """Returns whether a patch leaves the layout as it was.

    That is so if the text changed only after the part that is drawn, or if it was plain and gained only plain words.
    """
    head, *rest = patch.parts
    if patch.opening != '"' or not isinstance(head, list) or head[0] != 0:
        return False
    if head[1] > MOST_DRAWN:
        return True
    return not before and all(
        isinstance(part, str) and not _may_have_markup(part.replace(r"\n", "\n")) for part in rest
    )


def _layout(table: Values, ref: Ref) -> str:
    text = table.text(ref)
    if text[0] == '"' and len(text) > MOST_DRAWN:
        text = text[: max(text.rfind(" ", 0, MOST_DRAWN), 1)] + '"'  # a cut at a space never splits an escape
    found = [[path, steps] for path, string in _strings(json.loads(text)) if (steps := steps_of(string))]
    return json.dumps(found, separators=(",", ":")) if found else ""


def _strings(value: Any) -> Iterator[tuple[list[str | int], str]]:
    todo: list[tuple[list[str | int], Any]] = [([], value)]
    while todo:
        path, part = todo.pop()
        if isinstance(part, str):
            yield path, part
        elif isinstance(part, dict | list):
            entries = part.items() if isinstance(part, dict) else enumerate(part)
            todo += [([*path, key], item) for key, item in entries if isinstance(item, str | dict | list)]


def steps_of(text: str) -> str:
    """Returns the drawing steps for a text, or "" if it should be shown as it was written.

    The text is parsed in cached windows, so when it has grown only its last window is parsed again.
    """
    if _JSON.match(text) or not _may_have_markup(text):
        return ""
    end = len(text) if len(text) <= MOST_DRAWN else text.rfind("\n", 0, MOST_DRAWN) + 1
    pieces, start, lead, size = [], 0, "", _WINDOW
    while start < end:
        is_last = start + size >= end
        window = text[start : end if is_last else max(start, text.rfind("\n", start, start + size) + 1)]
        piece = _piece(lead, window, is_last)
        if piece is None:
            size *= 2
            continue
        pieces.append(piece.steps)
        start, lead, size = start + piece.length, piece.lead, _WINDOW
    steps = "".join(pieces)
    return steps if _NOT_MARKDOWN not in steps and _MARKUP.search(steps) else ""


def _events(text: str) -> Any:
    try:
        import pyromark
    except ImportError:  # the Python API may run in a project's environment, where texts are then left plain
        return ()
    flags = pyromark.Options
    return pyromark.events_with_range(
        text, options=flags.ENABLE_TABLES | flags.ENABLE_STRIKETHROUGH | flags.ENABLE_TASKLISTS
    )


def _may_have_markup(text: str) -> bool:
    return _MARKUP_CHARACTER.search(text) is not None


class _Piece(NamedTuple):
    steps: str
    length: int
    lead: str
    """Text to parse before the next window, so that it continues the same table, list or paragraph."""


@lru_cache(maxsize=512)
def _piece(lead: str, window: str, is_last: bool) -> _Piece | None:
    """Parses a window up to the last point at which parsing can resume, or returns None if there is no such point."""
    parsed = _with_cjk_emphasis(_DEFINITION.sub("];", _SURROGATE.sub("\ufffd", lead + window)))
    walk = _Walk(parsed.encode(), start=len(lead.encode()))
    for event, span in _events(parsed):
        walk.follow(event, span["start"], span["end"])
        if len(walk.open) > _DEEPEST:
            return _Piece(_NOT_MARKDOWN, len(window), lead="")
    if is_last:
        walk.skip_to(len(walk.source))
        return _Piece("".join(walk.steps), len(window), lead="")
    if walk.cut is None:
        return None
    count, at, next_lead = walk.cut
    return _Piece("".join(walk.steps[:count]), len(walk.source[walk.start : at].decode()), next_lead.decode())


def _with_cjk_emphasis(text: str) -> str:
    """Makes the parser recognise emphasis in Chinese, Japanese and Korean text.

    CommonMark ignores asterisks between a punctuation mark and a letter, and CJK text has no spaces to put there. So
    one of those two characters is replaced by another with the same length in bytes.
    """
    if text.isascii():
        return text
    chars = list(text)
    for match in _STARRED.finditer(text):
        for inner, outer in ((match.start(2), match.start() - 1), (match.end(2) - 1, match.end())):
            if text[inner].isalnum() or not 0 <= outer < len(text) or not text[outer].isalnum():
                continue
            if len(text[inner].encode()) == 3:
                chars[inner] = "字"
            elif len(text[outer].encode()) == 3:
                chars[outer] = "。"
    return "".join(chars)


class _Open(NamedTuple):
    """An element that has been opened and not yet closed."""

    name: str
    start: int
    is_drawn: bool
    """False if its markup characters are shown as they were written."""


class _Walk:
    """Turns the parser's events, whose offsets are in bytes, into steps. The text before `start` already has steps."""

    def __init__(self, source: bytes, start: int) -> None:
        self.source, self.start = source, start
        self.steps: list[str] = []
        self.open: list[_Open] = []
        self.cut: tuple[int, int, bytes] | None = None
        self._done = self._shown = start
        self._table_head = b""
        self._is_ascii = source.isascii()

    def follow(self, event: Any, start: int, end: int) -> None:
        name, detail = _named(event)
        # The parser drops the backslash of an escape, but in a path, a regex or a formula it is part of the text.
        if start > self._shown and self.source[start - 1 : start] == b"\\":
            self._show(start - 1, start)
        if name == "Start":
            self._begin(*_named(detail), start, end)
        elif name == "End":
            self._end(end)
        elif name == "Code":
            ticks = end - start - len(self.source[start:end].lstrip(b"`"))
            self._element("C", start + ticks, end - ticks)
        elif name == "Rule":
            self._element("X", end, end)
        elif name == "TaskListMarker":
            self.skip_to(end)  # in a loose list its paragraph has begun already, and starts after it
            self._add("K'x'." if detail else "K.")
        elif name in ("SoftBreak", "HardBreak") and len(self.open) == 1:
            self._show(start, end)
            self._may_cut(end, lead=b"x\n")
            self._show(end, _match(_INDENT, self.source, end).end())
        else:
            self._show(start, end)

    def _begin(self, name: str, detail: Any, start: int, end: int) -> None:
        source = self.source
        if not self.open:
            self._may_cut(start, lead=b"")
            self._table_head = b""
        elif len(self.open) == 1 and name == "Item":
            self._may_cut(start, lead=_match(_BULLET, source, start)[0] + b" x\n")
        elif len(self.open) == 1 and name == "TableRow":
            self._table_head = self._table_head or source[self.open[0].start : start]
            self._may_cut(start, lead=self._table_head)
        step = self._opening(name, detail, start, end)
        is_plain = step == "P" and not self.open
        if is_plain:
            start = source.rfind(b"\n", 0, start) + 1
            if _PROGRAM.search(source, start, end):
                self.steps.append(_NOT_MARKDOWN)
        if start >= self.start:
            self.skip_to(start)
            self._add(step)
        if is_plain and name == "CodeBlock":  # an indented block, which is often just a log
            self._show(start, end)
        elif is_plain:
            self._show(start, _match(_INDENT, source, start).end())
        elif step == "F":
            self._show_info(start)
        elif not step:
            self._show(start, end)
        self.open.append(_Open(name, start, is_drawn=bool(step)))

    def _show_info(self, fence: int) -> None:
        """Shows the text after an opening code fence, unless it only names a language."""
        start = _match(_LANGUAGE, self.source, fence).end()
        end = self.source.find(b"\n", start) + 1 or len(self.source)
        if self.source[start:end].strip():
            self._show(start, end)

    def _opening(self, name: str, detail: Any, start: int, end: int) -> str:
        """Returns the step that opens an element, or "" if the element and its contents are shown as written."""
        source = self.source
        if self.open and not self.open[-1].is_drawn:
            return ""
        match name:
            case "Heading" if source.startswith(b"#", start) and b"\n" not in source[start:end].rstrip():
                is_like_comment = detail["level"] == "H1" and source[end : end + 1].strip()
                return "G" if is_like_comment else f"H'{detail['level'][1]}'"
            case "CodeBlock" if detail != "Indented":
                return "F"
            case "List" if source.startswith(b"+", start):  # more often a diff's line than a bullet
                return _NOT_MARKDOWN if source[:start].rstrip(b"\n").rpartition(b"\n")[2].startswith(b"-") else ""
            case "List":
                return "U" if detail is None else "O"
            case "Item":
                number = _match(_BULLET, source, start)[2]
                return f"L'{number.decode()}'" if number else "L"
            case "Table":
                return f"T'{''.join(side[0].lower() for side in detail)}'"
            case "Link" | "Image":
                address = ("mailto:" if detail["link_type"] == "Email" else "") + detail["dest_url"]
                is_call = name == "Link" and ":" not in address and self._is_in_a_word(start)  # handlers[0](event)
                return "" if is_call else f"{'A' if name == 'Link' else 'M'}'{quote(address, safe='/:?=&#')}'"
            case "Emphasis" | "Strong" | "Strikethrough" if self._is_accident(start, end):
                return ""
            case "BlockQuote" if source.startswith((b">>>", b">="), start):
                return ""
        return _LETTERS.get(name, "P")

    def _is_in_a_word(self, start: int) -> bool:
        return start > 0 and _INSIDE_A_WORD.match(self.source, start - 1) is not None

    def _is_accident(self, start: int, end: int) -> bool:
        """Returns whether this only looks like emphasis, as in 2*3*4, __init__ and src/*/*.py."""
        written = self.source[start:end]
        if written.startswith(b"~"):
            return not written.startswith(b"~~")
        is_name = written.startswith(b"_") and b" " not in written and b"_" in written[1:-1]
        return is_name or self._is_in_a_word(start) or written.lstrip(b"*").startswith((b"/", b"."))

    def _end(self, end: int) -> None:
        name, start, is_drawn = self.open.pop()
        if not is_drawn or (self.open and start < self.start):
            return
        rest = self.source[self._shown : end]
        if name == "Heading" and b"\n" in rest.rstrip():  # its underline
            self._show(self._shown + rest.index(b"\n"), self._shown + len(rest.rstrip()))
        elif name in ("Link", "Image") and (title := _LINK_TITLE.search(rest)):
            self._show(self._shown + title.start(), self._shown + title.end())
        elif name == "TableRow" and rest.strip(b"| \t\r\n"):  # the parser drops cells that have no heading
            self._element("D", end - len(rest.lstrip(b"| \t")), self._shown + len(rest.rstrip(b"| \t\r\n")))
        self._add(".")

    def _element(self, step: str, start: int, end: int) -> None:
        if end <= self._shown:
            return
        self.skip_to(start)
        self._add(step)
        self._show(start, end)
        self._add(".")

    def _may_cut(self, at: int, lead: bytes) -> None:
        if at > self.start and at >= self._shown and self.source[at - 1 : at] == b"\n":
            self.skip_to(at)
            self._add("")
            self.cut = (len(self.steps), at, lead)

    def _show(self, start: int, end: int) -> None:
        self.skip_to(start)
        self._shown = max(self._shown, end)

    def skip_to(self, at: int) -> None:
        if at > self._shown:
            self._add("")
            self.steps.append(f"-{self._units(self._shown, at)}")
            self._done = self._shown = at

    def _add(self, step: str) -> None:
        if self._shown > self._done:
            self.steps.append(f"+{self._units(self._done, self._shown)}")
            self._done = self._shown
        self.steps.append(step)

    def _units(self, start: int, end: int) -> int:
        return end - start if self._is_ascii else len(self.source[start:end].decode().encode("utf-16-le")) // 2


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _match(pattern: re.Pattern[bytes], source: bytes, at: int) -> re.Match[bytes]:
    match = pattern.match(source, at)
    assert match  # these patterns also match the empty string
    return match
