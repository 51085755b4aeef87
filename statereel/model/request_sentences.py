"""Cuts a request into the sentences that a search may leave out, and builds the request without some of them.

The request stays valid: every message, tool, id and signed block remains, and a text that is JSON still parses.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from statereel.model.experiments import Cause, Place
from statereel.model.request_changes import RequestChange, Rewrite
from statereel.model.request_parts import SYSTEM, TOOL_PREFIX, RequestData, TextPath, message_names, message_text_paths

_NOTHING_LEFT = "…"
"""Stands for a text that has lost every sentence, since providers reject an empty one."""
_FEWEST_WORDS_OF_PROSE = 4
_WRAPPED_LINE = 50

_END = r"""[.!?…]+["')\]”’*]*(?=\s)|[。！？]+[”’」』）]*"""
_ABBREVIATION = re.compile(r"(?:(?:\b[a-z]\.|\b)[a-z]|\b(?:mrs?|ms|dr|st|vs|cf|approx|fig)|^\W*\d{1,3})\.\Z", re.I)
_BREAK = re.compile(rf"{_END}|\r?\n")
_BREAK_IN_JSON = re.compile(r"""(?:\\[rn])+|\\u3002|\\uff0[1f]|\\.|[.!?…]+(?:\\"|[')\]”’])*(?= )|[。！？]+""")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_VALUE = re.compile(rf"(?P<key>{_STRING}\s*:\s*)?(?:(?P<text>{_STRING})|(?P<open>[\[{{])|[^\s,\]}}]+)")
_JSON_PADDING = re.compile(r"(?:\s|\\[rnt])*")


class _Span(NamedTuple):
    start: int
    end: int
    said: str
    """The sentence as a person would read it."""
    blank: str = ""


def _sentences(text: str) -> Iterator[_Span]:
    start = 0
    for found in [*_BREAK.finditer(text), None]:
        end = found.end() if found else len(text)
        if found and _goes_on(text, start, found):
            continue
        piece = text[start:end]
        if any(map(str.isalnum, piece)):
            lead = len(piece) - len(piece.lstrip())
            yield _Span(start + lead, start + len(piece.rstrip()), piece.strip())
        start = end


def _goes_on(text: str, start: int, found: re.Match[str]) -> bool:
    """Returns whether a sentence runs on past this full stop or line break."""
    if not found[0].endswith("\n"):
        return bool(_ABBREVIATION.search(text[max(start, found.end() - 12) : found.end()])) and (
            found.end() - start < 12 or not text[found.start() - 1].isdigit()
        )
    line = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
    following = re.match(r"[ \t]*([a-z]+)[ ,.]", text[found.end() : found.end() + 60])
    return len(line) >= _WRAPPED_LINE and line[-1] not in ".!?:;{}" and following is not None


def _json_values(text: str) -> Iterator[_Span]:
    """Yields each value of a JSON text that has a key, and each sentence of its strings."""
    for found in _JSON_VALUE.finditer(text):
        key, string = found["key"] or "", found["text"]
        inside = list(_sentences_in_json(text, found.start("text") + 1, found.end() - 1)) if string else []
        is_prose = len(inside) > 1 or any(len(span.said.split()) >= _FEWEST_WORDS_OF_PROSE for span in inside)
        if is_prose or not key:
            yield from inside
        elif not found["open"] and found[0][len(key) :] not in ("null", '""'):
            yield _Span(*found.span(), found[0], key + ('""' if string else "null"))


def _sentences_in_json(text: str, start: int, stop: int) -> Iterator[_Span]:
    for found in [*_BREAK_IN_JSON.finditer(text, start, stop), None]:
        is_line_break = found is not None and found[0].startswith((r"\r", r"\n"))
        if found and not is_line_break and (re.fullmatch(r"\\.", found[0]) or _goes_on(text, start, found)):
            continue
        end = stop if found is None else found.start() if is_line_break else found.end()
        padding = _JSON_PADDING.match(text, start, end)
        start = padding.end() if padding else start
        said = json.loads(f'"{text[start:end]}"', strict=False)
        if any(map(str.isalnum, said)):
            yield _Span(start, end, said.strip())
        start = found.end() if found else stop


def _spans(text: str) -> list[_Span]:
    try:
        is_json = text.lstrip().startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        is_json = False
    return list(_json_values(text) if is_json else _sentences(text))


def _cut(text: str, spans: Iterable[_Span]) -> str:
    """Returns the text without these spans. A line that is left empty goes too."""
    pieces, position = list[str](), 0
    for start, end, _, blank in sorted(spans):
        pieces += filter(None, [text[position:start], blank])
        position = end
        if not blank:
            starts_a_line = not pieces or pieces[-1].endswith("\n")
            gap = re.match(r"[ \t]*(\r?\n)?" if starts_a_line else r"[ \t]*", text[end : end + 80])
            position += gap.end() if gap else 0
    result = "".join([*pieces, text[position:]])
    return result if result.strip() else _NOTHING_LEFT


@dataclass
class _Sentence:
    """Equal sentences count as one, because leaving out one copy would change nothing."""

    said: str
    spans: list[tuple[str, int, _Span]]
    """The part, the text and the span of each copy."""


class RequestSentences:
    """The sentences of one request, numbered in their order.

    The user's latest question is needed for nearly any reply, so it is not among them unless `with_question` is set.
    """

    def __init__(self, request: RequestData, with_question: bool = False) -> None:
        self._texts = request.texts()
        messages = dict(zip(message_names(request.messages), request.messages, strict=True))
        asked = next((name for name in reversed(messages) if messages[name].get("type") == "human"), None)
        found: dict[str, _Sentence] = {}
        self.keeps_question = False
        for part, texts in self._texts.items():
            paths: list[TextPath] = message_text_paths(messages[part]) if part in messages else [[]] * len(texts)
            spans = [
                (position, span)
                for position, (text, path) in enumerate(zip(texts, paths, strict=True))
                # A short argument of an earlier tool call is a name or an id, and no sentence.
                if path[:1] != ["tool_calls"] or len(text.split()) >= _FEWEST_WORDS_OF_PROSE
                for span in _spans(text)
            ]
            for position, span in spans:
                if part == asked and not with_question and (len(spans) == 1 or span.said.endswith(("?", "？"))):
                    self.keeps_question = True
                else:
                    found.setdefault(span.said, _Sentence(span.said, [])).spans.append((part, position, span))
        self._sentences = list(found.values())

    def __len__(self) -> int:
        return len(self._sentences)

    def by_part(self) -> list[list[int]]:
        """Returns the numbers of the sentences that first stand in each part."""
        parts = defaultdict(list)
        for number, sentence in enumerate(self._sentences):
            parts[sentence.spans[0][0]].append(number)
        return list(parts.values())

    def change_without(self, numbers: Iterable[int]) -> RequestChange:
        """Returns the change that leaves these sentences out."""
        spans = defaultdict(list)
        for part, position, span in (copy for number in numbers for copy in self._sentences[number].spans):
            spans[part, position].append(span)
        texts = ((part, position, self._texts[part][position], cut) for (part, position), cut in spans.items())
        return RequestChange(rewrites=[Rewrite(old, _cut(old, cut), part, text) for part, text, old, cut in texts])

    def cause(self, numbers: list[int]) -> Cause:
        """Returns these sentences, which are all of one part, as a cause."""
        sentences = [self._sentences[number] for number in numbers]
        places = []
        for part, position, span in (copy for sentence in sentences for copy in sentence.spans):
            text = self._texts[part][position]
            quote = text[span.start : span.end]
            places.append(Place(part, position, quote, _starts_of(quote, text).index(span.start), span.blank))
        said = " ".join(sentence.said for sentence in sentences)
        part = places[0].part
        return Cause(
            "system" if part == SYSTEM else "tool" if part.startswith(TOOL_PREFIX) else "message", said, places
        )


def _starts_of(quote: str, text: str) -> list[int]:
    return [found.start() for found in re.finditer(f"(?={re.escape(quote)})", text)]


def texts_without(request: RequestData, causes: list[Cause]) -> dict[tuple[str, int], str]:
    """Returns each text that holds one of the causes, without them, by its part and its position there."""
    texts, spans = request.texts(), defaultdict(list)
    for place in (place for cause in causes for place in cause.places):
        start = _starts_of(place.quote, texts[place.part][place.text])[place.nth]
        spans[place.part, place.text].append(_Span(start, start + len(place.quote), "", place.blank))
    return {(part, position): _cut(texts[part][position], cut) for (part, position), cut in spans.items()}
