"""Finds copies of texts and numbers in other texts: whole, escaped, reformatted, in another case, or cut short."""

import html
import json
import re
from base64 import b64decode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from urllib.parse import quote

from statereel.export.redaction.secret_patterns import Span

_MOST_LAYERS = 4  # a URL in HTML in JSON in a repr
_UTF_8 = r"{0}[cd]{1}{0}[89ab]{1}|{0}e{1}(?:{0}[89ab]{1}){{2}}|{0}f[0-4](?:{0}[89ab]{1}){{3}}"
_HEX = "[0-9a-f]"
_ESCAPE = re.compile(
    r"(?=[%\\&=])(?i:"
    + "|".join(
        [
            f"(?P<utf_8>{'|'.join(_UTF_8.format(sign, _HEX) for sign in ('%', '=', re.escape(chr(92) + 'x')))})",
            rf"(?P<pair>\\ud[89ab]{_HEX}{{2}}\\ud[c-f]{_HEX}{{2}})",
            rf"(?P<code>(?:%|\\x){_HEX}{{2}}|(?-i:\\U)000{_HEX}{{5}}|\\u{_HEX}{{4}})",
            rf"(?P<entity>&(?:#\d{{1,7}}|#x{_HEX}{{1,6}}|[a-z][a-z\d]{{1,10}});)",
            r"(?P<space>(?-i:\\[nrt]))",
            r"\\[^\w\s]",
        ]
    )
    + ")"
)
_PUNCTUATION, _SPACES = re.compile(r"[\W_]"), re.compile("  +")
# Email breaks base64 into lines.
_BASE64 = re.compile(r"[\w+/-]{12,}(?:(?<=[\w+/-]{60})\r?\n[\w+/-]+)*={0,2}", re.ASCII)
_ORDINARY_WORD = re.compile(r"[A-Z]?[a-z_/-]+")
_SAMPLE = 200

_BETWEEN_THOUSANDS = "_'’ +\u00a0\u2009\u202f"
_DIGIT_GROUPS = re.compile(rf"\d+(?:[.,{_BETWEEN_THOUSANDS}]\d+)*")
_GROUP, _DECIMALS = re.compile(r"\d+"), re.compile(r"\.\d")
_SUFFIX = re.compile(r"[eE]([-+]?\d{1,3})(?!\d)|\s?(%)")
_NOTATIONS = [
    re.compile(
        rf"(?P<whole>\d+|\d{{1,3}}(?P<between>[{comma}{_BETWEEN_THOUSANDS}])(?:\d{{2,3}}(?P=between))*\d{{3}})"
        rf"(?:[{point}](?P<fraction>\d+))?"
    )
    for point, comma in (".,", ",.")
]
_ONLY_A_NUMBER = re.compile(r"[-+]?[$€£¥₹]?[-+]?((?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?(?:e[-+]\d{1,3})?)")
_LONGEST, _MOST_GROUPS = 60, 8
_FEWEST_DIGITS = 3  # a number with fewer, such as 42, is in most texts by chance

# This many consecutive characters count as a copy. Prose shares long phrases by chance, and a key does not.
PROSE_WINDOW, KEY_WINDOW = 24, 12
REACH = 240
"""Whether there is a copy at some position depends only on the text within this many characters of it."""

_ELLIPSIS = re.compile(r"…|\.\.\.")
_SHORTEST_CUT, _SHORTEST_DISTINCTIVE = 3, 6
_SHORTEST_UNFINISHED = 5
_SHORTEST_IN_WORDS = 4  # without its punctuation, "C++" would match any "c"
_SHORTEST_IN_A_WORD = 10  # a shorter text inside a longer word, number or id is there by chance
_MOST_WINDOWS = 500_000  # beyond this they overlap less, to bound memory
_FEW = 200  # up to this many pieces, searching for each is faster than looking up every position
_ESCAPE_BEFORE = re.compile(r"(?:\\[nrt]|\\x[0-9a-f]{2}|%[0-9a-f]{2})$")
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z ]*")
_MORE_OF_A_KEY = re.compile(r"[\w/+=-]|[.:]\S")
_WORD = re.compile(r"[a-z0-9]*")


class Copies:
    """Finds the ranges of a text that are copies of given texts or numbers."""

    def __init__(
        self, texts: Collection[str], window: int, excerpts: Collection[str] = (), numbers: Collection[Decimal] = ()
    ) -> None:
        """Texts are matched exactly, and also by their words alone. `numbers` are matched by value."""
        self._exact = _Pieces(_all_forms(texts), _all_forms(excerpts), window)
        self._words = _Pieces(set(map(_words_of, texts)), set(map(_words_of, excerpts)), window)
        self._numbers = _Numbers(numbers)
        self._is_empty = not (texts or excerpts or numbers)

    def spans(self, text: str) -> Iterator[Span]:
        if self._is_empty:
            return
        yield from self._spans(text)
        yield from (span for span, decoded in _base64_texts(text) if any(self._spans(decoded)))

    def unfinished(self, text: str) -> Iterator[Span]:
        return self._exact.unfinished(text)

    def _spans(self, text: str) -> Iterator[Span]:
        plain = _unescaped(text)
        words = _as_words(plain)
        yield from self._exact.spans(text)
        for start, end in self._words.spans(words.text):  # a space at either end stands for punctuation, which stays
            yield words.original(start + (words.text[start] == " "), end - (words.text[end - 1] == " "))
        for reading in [plain] if plain.text == text else [plain, _Rewritten(text)]:
            for start, end in self._numbers.spans(reading.text):
                if _is_edge(reading.text, start) and _is_edge(reading.text, end):
                    yield reading.original(start, end)


class Fragments:
    """Finds what is left of given texts in a quotation, which may begin or end in the middle of one."""

    def __init__(self, texts: Collection[str]) -> None:
        self._texts = texts

    @cached_property
    def _joined(self) -> str:
        return _lower("\0".join(["", *self._texts, ""]))

    def spans(self, quotation: str) -> Iterator[Span]:
        """Yields all of a quotation that lies inside a text, and otherwise its ends where they overlap one."""
        text = _lower(quotation.strip())
        start = len(quotation) - len(quotation.lstrip())
        end = start + len(text)
        if len(text) < _SHORTEST_CUT:
            return
        if text in self._joined:
            yield start, end
            return
        for length in range(_SHORTEST_CUT, min(len(text), PROSE_WINDOW)):  # `Copies` finds any longer piece
            if text[:length] + "\0" in self._joined:
                yield start, start + length
            if "\0" + text[-length:] in self._joined:
                yield end - length, end


def _words_of(text: str) -> str:
    """Returns a text's words without punctuation, or "" for a number, because "5, 0" is not a copy of 5.0."""
    words = _as_words(_unescaped(text)).text.strip()
    return words if len(words) >= min(len(text), _SHORTEST_IN_WORDS) and number_in(text) is None else ""


class _Pieces:
    """Finds pieces of given texts, ignoring case."""

    def __init__(self, texts: set[str], excerpts: set[str], window: int) -> None:
        """Any `window` consecutive characters of a text count as a copy. Shorter pieces count only from its start or
        end.

        `excerpts` come from the middle of a text, so their starts do not count.
        """
        whole, inner = ({_lower(text) for text in some if text} for some in (texts, excerpts))
        forms = whole | inner
        self._window = window
        self._windows: set[str] = set()
        stride = min(window // 2, 1 + sum(map(len, forms)) // _MOST_WINDOWS)
        for form in forms:
            if len(form) >= window:
                self._windows.update(form[at : at + window] for at in range(0, len(form) - window, stride))
                self._windows.add(form[-window:])
        # Sorted, with the ends reversed, so that a piece of any length is found by bisection.
        self._starts = sorted({form[: window - 1] for form in whole})
        self._ends = sorted({form[:-window:-1] for form in forms})
        self._short = {form for form in whole if len(form) < window}
        self._lengths = sorted({*map(len, self._short), *range(_SHORTEST_DISTINCTIVE, window)})
        self._heads = {form[:_SHORTEST_CUT] for form in whole}
        self._first = re.compile(f"[{re.escape(''.join({head[0] for head in self._heads}))}]") if whole else None

    def spans(self, text: str) -> Iterator[Span]:
        if not self._ends:
            return
        text = _lower(text)
        for start in _positions(text, self._windows):
            yield start, start + self._window
        for start in self._candidates(text):
            yield from ((start, end) for end in self._ends_from(text, start))
        for mark in _ELLIPSIS.finditer(text):
            for length in range(_SHORTEST_CUT, self._window):
                start, end = mark.start() - length, mark.end() + length
                if start >= 0 and _begins_any(text[start : mark.start()], self._starts) and _is_edge(text, start):
                    yield start, mark.start()
                if end <= len(text) and _begins_any(text[mark.end() : end][::-1], self._ends) and _is_edge(text, end):
                    yield mark.end(), end

    def unfinished(self, text: str) -> Iterator[Span]:
        """Yields ranges where a text starts and then stops, like a key in an aborted stream.

        Plain words do not count.
        """
        lower = _lower(text) if self._ends else ""
        for start in self._candidates(lower) if lower else ():
            for end in range(start + _SHORTEST_UNFINISHED, min(len(text) + 1, start + self._window)):
                if not _begins_any(lower[start:end], self._starts):
                    break
                if not _MORE_OF_A_KEY.match(text, end) and not _PLAIN_WORDS.fullmatch(text, start, end):
                    yield start, end

    def _ends_from(self, text: str, start: int) -> Iterator[int]:
        """Yields the end of each short text, or of any text's distinctive start, that begins at `start`."""
        is_at_edge = _is_edge(text, start)
        for length in self._lengths:
            if length < _SHORTEST_IN_A_WORD and not is_at_edge:
                continue
            piece = text[start : start + length]
            if len(piece) < length or (length >= _SHORTEST_DISTINCTIVE and not _begins_any(piece, self._starts)):
                return
            is_copy = piece in self._short or (length >= _SHORTEST_DISTINCTIVE and _is_distinctive(piece))
            if is_copy and (length >= _SHORTEST_IN_A_WORD or _is_edge(text, start + length)):
                yield start + length

    def _candidates(self, text: str) -> Iterable[int]:
        """Returns the positions at which one of the texts may start."""
        if len(self._heads) <= _FEW or self._first is None:
            return {at for head in self._heads for at in _positions(text, [head])}
        places, heads = [match.start() for match in self._first.finditer(text)], self._heads
        return [at for at in places if text[at : at + 3] in heads or text[at : at + 2] in heads or text[at] in heads]


def _begins_any(piece: str, ordered: list[str]) -> bool:
    at = bisect_left(ordered, piece)
    return at < len(ordered) and ordered[at].startswith(piece)


def _all_forms(texts: Iterable[str]) -> set[str]:
    return {form for text in texts for form in _forms(text.strip())}


def _forms(text: str) -> set[str]:
    forms = {text, repr(text)[1:-1], json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    if len(text) < 200:
        forms |= {quote(text, safe="", errors="replace"), repr(text.encode(errors="replace"))[2:-1]}
    return forms


def _lower(text: str) -> str:
    return text.replace("İ", "I").lower()  # the only letter whose lower case is longer, which would shift positions


def _is_distinctive(start: str) -> bool:
    """Returns whether the start of a text, six characters or more, is unlikely to appear by chance."""
    return len(start) >= 12 or sum(map(str.isdigit, start)) >= 3


def _positions(text: str, pieces: Collection[str]) -> Iterator[int]:
    """Yields each position at which one of these pieces starts. All pieces have the same length."""
    if len(pieces) <= _FEW:
        for piece in pieces:
            at = text.find(piece)
            while at >= 0:
                yield at
                at = text.find(piece, at + 1)
    else:
        length = len(next(iter(pieces)))
        yield from [at for at in range(len(text) - length + 1) if text[at : at + length] in pieces]


def _is_edge(text: str, at: int) -> bool:
    """Returns whether a copy may start or end here, which it may not in the middle of a word, a number or an id."""
    pair = text[max(0, at - 1) : at + 1]
    if len(pair) < 2 or not (pair.isascii() and pair.isalnum()) or _ESCAPE_BEFORE.search(text[max(0, at - 4) : at]):
        return True
    if pair.isalpha() or pair.isdigit():
        return False
    word = _word_at(text[max(0, at - 40) : at][::-1])[::-1] + _word_at(text[at : at + 40])
    is_id = re.fullmatch(r"r?[0-9a-f]{4,}", word) or len(re.findall(r"\d+", word)) > 1
    return not is_id


def _word_at(text: str) -> str:
    return next(_WORD.finditer(text))[0]


# Decoding escapes


class _Rewritten:
    """A text after replacements, which can map a range in it back to the original text."""

    def __init__(self, text: str, earlier: "_Rewritten | None" = None) -> None:
        self.text, self._earlier = text, earlier
        self._new: list[Span] = []
        self._old: list[Span] = []

    def sub(self, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]) -> "_Rewritten":
        made, shift = _Rewritten("", self), 0

        def noted(match: re.Match[str]) -> str:
            nonlocal shift
            new, start = replacement(match), match.start() + shift
            made._new.append((start, start + len(new)))
            made._old.append(match.span())
            shift += len(new) - len(match[0])
            return new

        made.text = pattern.sub(noted, self.text)
        return made

    def original(self, start: int, end: int) -> Span:
        """Returns the range of the original text that this range came from."""
        if (at := bisect_right(self._new, start, key=lambda span: span[0]) - 1) >= 0:
            past = start - self._new[at][1]
            start = self._old[at][0] if past < 0 else self._old[at][1] + past
        if (at := bisect_left(self._new, end, key=lambda span: span[0]) - 1) >= 0:
            end = self._old[at][1] + max(0, end - self._new[at][1])
        return self._earlier.original(start, end) if self._earlier else (start, end)


def _unescaped(text: str) -> _Rewritten:
    """Decodes the escapes of URLs, HTML, JSON, email and repr, including one inside another."""
    made = _Rewritten(text)
    for _ in range(_MOST_LAYERS):
        earlier, made = made, made.sub(_ESCAPE, _character)
        if made.text == earlier.text:
            return earlier
    return made


def _as_words(plain: _Rewritten) -> _Rewritten:
    """Replaces whatever separates two words, such as a +, a quote or a line break, with one space."""
    return _Rewritten(_PUNCTUATION.sub(" ", plain.text), plain).sub(_SPACES, lambda _: " ")


def _character(match: re.Match[str]) -> str:
    digits = re.sub(r"%|=|\\[xuU]", "", match[0], flags=re.IGNORECASE)
    match match.lastgroup:
        case "utf_8":
            return bytes.fromhex(digits).decode(errors="replace")
        case "pair":
            return bytes.fromhex(digits).decode("utf-16-be")
        case "code":
            return chr(int(digits, 16))
        case "entity":
            return html.unescape(match[0]) or " "
        case "space":
            return " "
    return match[0][1]


def _base64_texts(text: str) -> Iterator[tuple[Span, str]]:
    """Yields each range that is the base64 of a text, with that text."""
    for match in _BASE64.finditer(text):
        if _ORDINARY_WORD.fullmatch(match[0]):
            continue
        digits = "".join(match[0].rstrip("=").split())
        for skip in range(4 if match.start() == 0 and len(digits) > _SAMPLE else 1):  # an excerpt may start anywhere
            sample = _decoded(digits[skip : skip + _SAMPLE])
            if sample.count("\ufffd") <= len(sample) // 20:
                yield match.span(), _decoded(digits[skip:])
                break


def _decoded(digits: str) -> str:
    whole = digits[:-1] if len(digits) % 4 == 1 else digits
    return b64decode(whole + "==", altchars=b"-_").decode(errors="replace")


# Numbers


def number_in(text: str) -> Decimal | None:
    """Returns the absolute value if the whole text is a number, such as "49.90" or "$1,250"."""
    match = _ONLY_A_NUMBER.fullmatch(text) if len(text) <= _LONGEST else None
    return Decimal(match[1].replace(",", "")) if match else None


class _Numbers:
    """Finds given numbers in a text by their value, however they are formatted."""

    def __init__(self, values: Iterable[Decimal]) -> None:
        self._values = sorted(set(values))

    def spans(self, text: str) -> Iterator[Span]:
        """Yields the matches. A comma or a space may be inside a number or between two, so both readings are tried."""
        for run in _DIGIT_GROUPS.finditer(text) if self._values else ():
            groups = [group.span() for group in _GROUP.finditer(text, *run.span())]
            for first, (start, _) in enumerate(groups):
                for _, end in groups[first : first + _MOST_GROUPS]:
                    if end - start <= _LONGEST:
                        yield from self._read(text, start, end)

    def _read(self, text: str, start: int, end: int) -> Iterator[Span]:
        suffix, may_be_rounded = _SUFFIX.match(text, end), not _DECIMALS.match(text, end)
        for match in filter(None, (notation.fullmatch(text, start, end) for notation in _NOTATIONS)):
            whole, fraction = "".join(_GROUP.findall(match["whole"])), match["fraction"] or ""
            if not fraction and len(whole.lstrip("0")) < _FEWEST_DIGITS and not (suffix and suffix[1]):
                continue
            if self._has(Decimal(f"{whole}.{fraction}"), may_be_rounded):
                yield start, end
            if suffix and self._has(Decimal(f"{whole}.{fraction}e{suffix[1] or -2}"), may_be_rounded):
                yield start, suffix.end() if suffix[1] else end

    def _has(self, written: Decimal, may_be_rounded: bool) -> bool:
        """Returns whether `written` is one of the values, or one of them rounded to at least three digits."""
        _, digits, exponent = written.as_tuple()
        slack = Decimal(5).scaleb(int(exponent) - 1) if may_be_rounded and len(digits) >= _FEWEST_DIGITS else 0
        at = bisect_left(self._values, written)
        # A float has 17 significant digits, and any digits after those are noise.
        slack = max(slack, written.scaleb(-15)) if int(exponent) < 0 else slack
        return any(abs(value - written) <= slack for value in self._values[max(0, at - 1) : at + 1])
