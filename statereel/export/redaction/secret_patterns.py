"""Recognizes keys and passwords in code and prose, by their shape or by the name that they are stored under."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, Literal

MASK = "[masked]"
PRIVATE_KEY = "PRIVATE KEY-----"
REACH = 4_200
"""The most characters that a rule reads, except for a private key or a single long word."""

_BETWEEN_TEXTS = "\n|\n"  # no rule reads across this
_SCANNED_AT_ONCE = 4_000_000
Span = tuple[int, int]
_Certainty = Literal["sure", "likely", "perhaps"]

# Names are matched in snake case. The less certain the name, the more its value has to look like a secret.
_NAMES: dict[_Certainty, re.Pattern[str]] = {
    "sure": re.compile(
        r"(?:passw(?:or)?d|passphrase|(?:^|_)secret|api_?key|(?:secret|access|private|subscription|account)_key|"
        r"(?:access|auth|refresh|api|bot|session|bearer|service)_?token)$"
    ),
    "likely": re.compile(r"(?:^|_)(?:credentials?|authorization|cookies?|pwd)$|_pass$"),
    "perhaps": re.compile(r"(?:^|_)(?:token|auth)$|_key$"),
}
_HARMLESS_NAME = re.compile(
    r"(?:cache|idempotency|primary|foreign|sort|partition|public|object|s3|row|page|next|continuation)_(?:key|token)$"
)
_PLACEHOLDER = re.compile(
    r"[$%]\(?[A-Za-z_]+\)?s?|.*(?:\$[{(]|\{\w*\}|\{\{|\.\.\.|…|xxxx|\*\*\*).*|<.*>|\{.*\}|\[.*\]|\W*|"
    r"none|null|nil|true|false|empty|undefined|(?:your|my|example|dummy|fake|insert)[-_ ][a-z_ -]*|"
    r"(?:(?:api|access|auth|client|private|x|key|token|secret|pass|password|passwd|pwd|value)[-_ ]?)+",
    re.IGNORECASE,
)
_CONSTANT = re.compile(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+")
_EXPRESSION = re.compile(r"[*&]*_*[A-Za-z][A-Za-z\d]*(?:[._]+[A-Za-z][A-Za-z\d]*)+|.*[(\[{<`].*")
_ESCAPE = re.compile(r"\\{1,8}(?:[nrt]|x[0-9a-f]{2})")

# The start of a key whose stream was aborted. A locale such as sk-SK does not match.
_UNFINISHED_KEY = (
    r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|lsv2_|gsk_|tvly-|xox[abprs]-|AIza)"
    r"(?![A-Z]{2}\Z)(?=[a-z_-]{0,14}[\dA-Z])[A-Za-z0-9_-]{2,15}"
)
# The first group of each pattern is what is masked. Kingfisher's rules have the exact shapes; these are looser.
# The patterns are slow, so each is tried only on a text that contains one of the words in its key, ignoring case.
_SHAPES = [
    (words.split(), re.compile(pattern))
    for words, pattern in {
        "k- k_": r"(?<![A-Za-z0-9-])((?:sk|pk|rk)[-_](?=[\w-]{0,200}?[\dA-Z])[A-Za-z0-9_-]{16,})",
        "_ glpat- tvly- xox aiza": (
            r"(?<![A-Za-z0-9])((?:gh[pousr]_|github_pat_|glpat-|hf_|lsv2_|gsk_|tvly-|xox[abprs]-|AIza)"
            r"(?=[\w-]{0,200}?[\dA-Z])[A-Za-z0-9_-]{16,})"
        ),
        "k- k_ gh git glpat- lsv2_ tvly- xox aiza": rf"(?<![A-Za-z0-9_-])({_UNFINISHED_KEY})\Z",
        "akia asia": r"(?<![A-Za-z0-9])((?:AKIA|ASIA)[A-Z0-9]{16})",
        "eyj": r"(?<![A-Za-z0-9_-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[A-Za-z0-9_-]{8,})",
        "-----begin": (
            rf"-----BEGIN [A-Z ]*{PRIVATE_KEY}\s++(?:[\w-]+: .*+\s++){{0,4}}"
            r"([A-Za-z0-9+/]{16}[A-Za-z0-9+/=\s]*[A-Za-z0-9+/=])"
        ),
        "bearer": r"Bearer +(?![A-Za-z][a-z_-]*\.?(?![\w.~+/=-]))([A-Za-z0-9_.~+/=-]{11,}[A-Za-z0-9_=-])",
        "author": (
            r"(?i:authorization)\W{1,8}(?i:basic|bearer|token|apikey|bot) +(?![A-Z]?[a-z]+\b(?!=))"
            r"([A-Za-z0-9_.~+/=-]{6,})"
        ),
        # A web address may have a port and then an @ in its path.
        "@": (
            r"(?:(?<!http)(?<!https)://[^\s:/@]{0,100}:|://[^\s:/@]{0,100}:(?!\d+[/?]))"
            r"([^\s\"'<>@]{1,200}(?:@[^\s\"'<>@/,]{1,100})?)@(?=[\w\[])"
        ),
        "curl": r"curl [^\n]{0,300}?(?:-u|--user) +[\"']?[^\s:]{1,100}:([^\s\"']{4,})",
        "password 密码": (
            r"(?i:password is|密码[是为：])\s*[\"']?(?=[!-~]{0,60}\d)([!#-&(-+\--~]{3,}[A-Za-z0-9!#$%&*@])"
        ),
    }.items()
]
_NAMED_WORDS = ("key", "token", "secret", "pass", "pwd", "credential", "auth", "cookie", "sig")
_NAMED = re.compile(
    r"(?i:key|token|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|auth(?:orization)?|cookie|sig(?:nature)?)"
    r"(?P<sign>\\{0,7}[\"']?\]?(?:: ?(?:str|string) ?=| ?:=| ?=>| ?[:=])[ \t]*)"
    r"(?=b?\\{0,7}(?P<quote>[\"'])(?P<quoted>[^\n]{4,2000}?)\\{0,7}(?P=quote)"
    r"|(?P<bare>[!#-%(*+\--:<-\[^-z{|~]{4,2000}))"
)
_NAME_BEFORE = re.compile(r"[A-Za-z0-9_-]*$")
_COOKIE = re.compile(r"(?:^|; ?)[\w.-]+=([^\s;\"'\\]{8,})")
_SETTING_BEFORE, _SETTING_AFTER = re.compile(r"\w=[\w.]+ $"), re.compile(r" \w+=\w")


def is_word(secret: str) -> bool:
    """Returns whether a password is an ordinary word. It is then masked only where it is used as a password."""
    return bool(re.fullmatch(r"[A-Z]?[a-z]{1,11}", secret))


def is_unfinished_key(secret: str) -> bool:
    return bool(re.fullmatch(_UNFINISHED_KEY, secret))


def is_secret_name(name: str) -> bool:
    return _certainty(name) is not None


def is_named_secret(name: str | None, value: Any) -> bool:
    """Returns whether a value in data is a secret, judging by its key `name` and by how the value looks."""
    if (
        not name
        or not isinstance(value, str | int)
        or isinstance(value, bool)
        or (certainty := _certainty(name)) is None
    ):
        return False
    text = str(value)
    if len(text) < 4 or (_PLACEHOLDER.fullmatch(text[:200]) and not _is_random(text)):
        return False
    if certainty == "sure" or (name.isupper() and "_" in name and " " not in text):
        return True
    if certainty == "likely":
        return bool(_is_mixed(text) or re.fullmatch(r"\S{12,}|(?:Basic|Bearer|Token) \S+|[\w.-]+=\S+(?:; .*)?", text))
    return _is_random(text) or (name.lower().endswith("token") and len(text) >= 8 and _is_mixed(text))


def name_within(name: str | None) -> str | None:
    """Returns the name that the entries of a dict under `name` are judged by.

    It is a less certain one, because a dict under "password" may be a schema.
    """
    return "auth" if name and _certainty(name) in ("sure", "likely") else None


def named_secrets(value: Any, name: str | None = None) -> Iterator[str]:
    """Yields the values in plain data whose keys show that they are secrets."""
    if isinstance(value, dict):
        inherited = name_within(name)
        for key, part in value.items():
            yield from named_secrets(part, key if _certainty(key) else inherited)
    elif isinstance(value, list):
        is_pair = len(value) == 2 and all(isinstance(part, str) for part in value)
        if is_pair and _is_random(value[1].rpartition(" ")[2]):  # perhaps a header
            yield from named_secrets(value[1], value[0])
        for part in value:
            if name or isinstance(part, dict | list):
                yield from named_secrets(part, name)
    elif is_named_secret(name, value):
        yield re.sub(r"^(?:Basic|Bearer|Token) ", "", str(value))


def secrets_in(texts: Iterable[str]) -> set[str]:
    """Returns the secrets that statereel's rules or Kingfisher's find in these texts."""
    found, batch, length = set[str](), list[str](), 0
    for text in texts:
        found.update(text[start:end] for start, end in secret_spans(text))
        batch.append(text)
        length += len(text)
        if length > _SCANNED_AT_ONCE:
            found |= _known_shapes(_BETWEEN_TEXTS.join(batch))
            batch, length = [], 0
    return found | _known_shapes(_BETWEEN_TEXTS.join(batch))


def secret_spans(text: str) -> Iterator[Span]:
    """Yields the ranges in which statereel's own rules find a secret."""
    text = _without_escapes(text)
    has = text.casefold().__contains__
    for words, shape in _SHAPES:
        if any(map(has, words)):
            yield from (match.span(1) for match in shape.finditer(text) if not _is_placeholder(match[1]))
    if any(map(has, _NAMED_WORDS)):
        for match in _NAMED.finditer(text):
            yield from _named_spans(text, match)


def _without_escapes(text: str) -> str:
    """Replaces escapes with as many newlines, so that the n of an escaped newline does not join the next word."""
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda match: "\n" * len(match[0]), text)


def _named_spans(text: str, match: re.Match[str]) -> Iterator[Span]:
    lead = text[max(0, match.start() - 60) : match.start("sign")]
    name = next(_NAME_BEFORE.finditer(lead))[0]
    before, sign = lead.removesuffix(name), match["sign"]
    group = "quoted" if match["quote"] else "bare"
    start, value = match.start(group), match[group] if match["quote"] else match[group].rstrip(".:?")
    after = text[start + len(value) : start + len(value) + 40]
    if name.lower().endswith("cookie"):
        for cookie in _COOKIE.finditer(text[start : start + 4000].partition("\n")[0]):
            if _is_mixed(cookie[1]) and not _is_placeholder(cookie[1]):
                yield start + cookie.start(1), start + cookie.end(1)
        return
    certainty = _certainty(name)
    if len(value) < 4 or _is_placeholder(value):
        return
    if before.endswith(("?", "&")) and sign == "=" and group == "bare":  # in an address
        value = value.partition("#")[0]
        is_secret = certainty == "sure" or _is_random(value) or (name == "token" and len(value) >= 6)
    elif certainty is None:
        return
    elif group == "quoted":
        is_secret = _is_secret_literal(name, certainty, value)
    else:
        is_setting = sign == "=" and _is_setting(before, name, after)
        is_secret = _is_secret_word(name, certainty, value, is_setting, ends_line=after[:1] in ("", "\n"))
    if is_secret:
        yield start, start + len(value)


def _is_setting(before: str, name: str, after: str) -> bool:
    """Returns whether name=value is part of an environment, a command line or a connection string, and not code."""
    if after.startswith((",", ")")):
        return False
    in_a_row = before.endswith(";") or _SETTING_BEFORE.search(before) or _SETTING_AFTER.match(after)
    return name.isupper() or name.startswith("--") or bool(in_a_row)


def _is_secret_literal(name: str, certainty: _Certainty, value: str) -> bool:
    if " " in value:
        return "pass" in name.lower() and bool(re.fullmatch(r"[a-z]+(?: [a-z\d]+){2,}", value)) and "pass" not in value
    if certainty == "sure":
        return value[0] not in "),]};"  # else the quote closed a text such as "Password:"
    return _is_random(value) or (certainty == "likely" and len(value) >= 8 and _is_mixed(value))


def _is_secret_word(name: str, certainty: _Certainty, value: str, is_setting: bool, ends_line: bool) -> bool:
    """Judges an unquoted value, which is usually a variable, a type or the next word of a sentence."""
    if _EXPRESSION.fullmatch(value) or value[0] in "=/":
        return _is_random(value) and value[0] != "="
    if is_setting and (certainty == "sure" or (name.isupper() and "_" in name)):
        return True
    if certainty == "perhaps":
        return _is_random(value)
    is_phrase = certainty == "sure" and ends_line and re.fullmatch(r"[a-z]+(?:-[a-z]+)+|\d+", value)
    return bool(is_phrase) or _is_random(value) or (len(value) >= 6 and _is_mixed(value))


@lru_cache(maxsize=4096)
def _certainty(name: str) -> _Certainty | None:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", name[-100:]).lower()
    if _HARMLESS_NAME.search(name):
        return None
    return next((certainty for certainty, pattern in _NAMES.items() if pattern.search(name)), None)


def _is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value[:200]) or _CONSTANT.fullmatch(value)) and "\n" not in value


def _is_mixed(value: str) -> bool:
    return bool(" " not in value and re.search(r"[A-Za-z]", value) and re.search(r"[\d!#$%*@^]", value))


def _is_random(value: str) -> bool:
    """Returns whether a value is long and not made of words."""
    if not re.fullmatch(r"[A-Za-z0-9_.~+/=%:-]{12,}", value):
        return False
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", value)
    has_letter = any(piece[0].isalpha() for piece in pieces)
    return has_letter and (len(value) / len(pieces) < 3.3 or bool(re.fullmatch(r"[0-9a-f-]{24,}", value)))


@cache
def _scanner() -> Any:
    from kingfisher_sdk import Scanner  # loading its rules takes half a second, which only an export should pay

    return Scanner()


def _known_shapes(text: str) -> set[str]:
    """Returns what Kingfisher's rules find. It only scans, and sends nothing anywhere to be validated."""
    # Kingfisher mistakes text that starts with zero bytes for UTF-16.
    data = _without_escapes(text).replace("\0", "\n").encode(errors="replace")
    found = set()
    for finding in _scanner().scan(data):
        if finding.visible and finding.is_base64_encoded:
            found.add(data[finding.location["start_offset"] : finding.location["end_offset"]].decode(errors="replace"))
        elif finding.visible and not _is_placeholder(finding.secret):
            found.add(finding.secret)
    return found
