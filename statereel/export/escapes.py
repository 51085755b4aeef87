"""A text with its escapes undone, and the way back from a place in it to that place in the original."""

import html
import re
from base64 import b64decode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

from statereel.export.masking import Span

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
# Mail breaks it into lines.
_BASE64 = re.compile(r"[\w+/-]{12,}(?:(?<=[\w+/-]{60})\r?\n[\w+/-]+)*={0,2}", re.ASCII)
_ORDINARY_WORD = re.compile(r"[A-Z]?[a-z_/-]+")
_SAMPLE = 200


class Rewritten:
    """A text in which the matches of a pattern were replaced."""

    def __init__(self, text: str, earlier: "Rewritten | None" = None) -> None:
        self.text, self._earlier = text, earlier
        self._new: list[Span] = []
        self._old: list[Span] = []

    def sub(self, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]) -> "Rewritten":
        made, shift = Rewritten("", self), 0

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
        """What this stretch was made from."""
        if (at := bisect_right(self._new, start, key=lambda span: span[0]) - 1) >= 0:
            past = start - self._new[at][1]
            start = self._old[at][0] if past < 0 else self._old[at][1] + past
        if (at := bisect_left(self._new, end, key=lambda span: span[0]) - 1) >= 0:
            end = self._old[at][1] + max(0, end - self._new[at][1])
        return self._earlier.original(start, end) if self._earlier else (start, end)


def unescaped(text: str) -> Rewritten:
    """Less the escapes of URLs, HTML, JSON, mail and a repr, also where one is inside another."""
    made = Rewritten(text)
    for _ in range(_MOST_LAYERS):
        earlier, made = made, made.sub(_ESCAPE, _character)
        if made.text == earlier.text:
            return earlier
    return made


def as_words(plain: Rewritten) -> Rewritten:
    """With one space for all that stands between two words, be it a +, a doubled quote or a line break."""
    return Rewritten(_PUNCTUATION.sub(" ", plain.text), plain).sub(_SPACES, lambda _: " ")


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


def base64_texts(text: str) -> Iterator[tuple[Span, str]]:
    """Each stretch that is the base64 of a text, and that text."""
    for match in _BASE64.finditer(text):
        if _ORDINARY_WORD.fullmatch(match[0]):
            continue
        digits = "".join(match[0].rstrip("=").split())
        for skip in range(4 if match.start() == 0 and len(digits) > _SAMPLE else 1):  # an excerpt starts anywhere
            sample = _decoded(digits[skip : skip + _SAMPLE])
            if sample.count("\ufffd") <= len(sample) // 20:
                yield match.span(), _decoded(digits[skip:])
                break


def _decoded(digits: str) -> str:
    whole = digits[:-1] if len(digits) % 4 == 1 else digits
    return b64decode(whole + "==", altchars=b"-_").decode(errors="replace")
