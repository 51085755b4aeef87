"""Turns HTTP requests and responses into plain JSON data, with credentials withheld.

A credential is text under a name such as `api_key`, or any copy of the value of a header or an environment variable
with such a name. Only the credential is replaced, so the rest of a body keeps its exact bytes.
"""

import hashlib
import html
import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, unquote_plus

from statereel.compat.http import Request, Response
from statereel.compat.http.exchange import Headers, header

WITHHELD = "[credential not recorded]"

_SPACE = r"(?: |\+|%(?:25)*2[0Bb]|\\u0020|\\040|&#32;)"
_WITHHELD_WORDS = re.compile(f"credential{_SPACE}not{_SPACE}recorded")
_QUOTED_WITHHELD = re.compile(rf"(?:\[|%(?:25)*5[Bb]){_WITHHELD_WORDS.pattern}(?:\]|%(?:25)*5[Dd])")

# These three are for names in snake_case.
_CREDENTIAL = re.compile(
    r"(?:(?:api|access|secret|private|subscription|admin|account|app|application|auth|client|consumer|encryption|"
    r"functions|goog|license|master|signing)_?keys?|secret|passw(?:or)?d|passphrase|(?<![a-z])(?:pwd|pass|appid)|"
    r"authentication|(?<!allow_)credentials?|cookies?|"
    r"authorization|(?<![a-z])auth|auth_header|jwt|token)(?:_?value)?$"
)
_ORDINARY_TOKEN = re.compile(  # a paging cursor, an idempotency token, or a token of a model's text
    r"(?:page|paging|pagination|next|prev|previous|continuation|continue|cursor|scroll|sync|delta|skip|resume|"
    r"resumption|idempotency|(?<![a-z])(?:bos|eos|pad|unk|sep|cls|mask|stop|start|end))_?token$"
)
_MAY_BE_DATA = re.compile(  # a currency is a token too, and a file has a key
    r"key|(?!.*(?:access|refresh|auth|api|bearer|session|secret|private|security|bot|csrf|xsrf|(?<![a-z])id)).*token"
)
_LONGEST_SYMBOL = 5
_OPTION = re.compile(r"""(--?([\w-]+)[= ]|([\w-]+): *)(?:(?:Bearer|Basic) )?("[^"]*"|'[^']*'|[^\s"']+)""")
_SIGNATURE = re.compile(r"signature$|(?<![a-z])sig$")
_LONG_AND_RANDOM = re.compile(r"(?=\D*\d|.{32})(?:[\w:-]{16,}|[\w+/]{16,}=+)")
_RECURS_BY_CHANCE = re.compile(r".{0,5}|[A-Za-z]{6,8}")  # a dummy such as "none", "ollama" or "postgres"
_LOGPROB = re.compile(r"(?:log_?)?prob(?:ability)?", re.IGNORECASE)
_INCIDENTAL_HEADER = re.compile(
    r"(?:x-)?(?:(?:.*-)?user-agent|host|content-length|transfer-encoding|accept-encoding|connection|keep-alive|"
    r"(?:amz-|ms-)?date|.*idempotency.*|.*(?:request|correlation|trace)-?id|traceparent|tracestate|baggage|"
    r"(?:sentry|langsmith)-trace|cloud-trace-context|goog-api-client|(?:stainless|amz-sdk|b3|datadog)-.*)"
)

# Patterns for a name and for the value after it. Each is bounded or cannot fail, to keep the search linear.
_NAME = r"([\w.:%\[\]-]{1,80})"
_IN_QUOTES = r'[^"\\\n]*(?:\\.[^"\\\n]*)*'
_STRING = re.compile(rf'"({_IN_QUOTES})("?)')
_MEMBER = re.compile(r'"([\w.: -]{1,80})"\s*:\s*(?=["\[])'), re.compile(rf'"{_IN_QUOTES}"?|\[(?:\s*"{_IN_QUOTES}",?)*')
_GROUP = re.compile(r'"([\w.: -]{1,80})"\s*:\s*(?=\{)'), re.compile(r"\{(?:[^{}]++|\{[^{}]*+\}?)*+")
_RANDOM_VALUE = re.compile(r'(:\s*")((?=[^"\d]*\d)[\w.+/=~-]{16,})(?="|\Z)')
_PARAMETER = re.compile(rf"(?:^|[?&;#]){_NAME}=")
_IN_QUERY = _PARAMETER, re.compile(r"[^&]*")
_IN_TEXT = _PARAMETER, re.compile(rf"""{re.escape(WITHHELD)}|(?!['"])[^\s&"<>#\\]*(?<!['),.;])""")
_ATTRIBUTE_VALUE = re.compile(r"""(?<=")[^"<\n]*|(?<=')[^'<\n]*""")
_ELEMENT = rf"<{_NAME}(?:\s[^<>]{{0,500}})?(?<!/)>"
_IN_MARKUP = [
    (re.compile(_ELEMENT + r"(?!\s*<)"), re.compile(r"[^<]*(?=</|\Z)")),
    (re.compile(_ELEMENT + r"\s*<!\[CDATA\["), re.compile(r".*?(?=\]\]>|\Z)", re.DOTALL)),
    (re.compile(rf"""\s{_NAME}=["']"""), _ATTRIBUTE_VALUE),
    (re.compile(rf"""name=["']{_NAME}["'][^<>]{{0,200}}?\s(?:value|content)=["']"""), _ATTRIBUTE_VALUE),
]
_IN_MULTIPART = (
    re.compile(rf'; name="?{_NAME}"?(?:[^\r\n]{{0,500}}\r\n){{1,6}}?\r\n'),
    re.compile(r".*?(?=\r\n--(?!---END)|\Z)", re.DOTALL),
)
_USERINFO = re.compile(r"""://([^\s/?#"<>\\]{1,2000})@""")
_COOKIE = re.compile(r"^([^=;]*=|)([^;]*)")
_PERCENT_ENCODED = re.compile(r"=([\w.~+*-]*%[\w.~+*%-]*)")


@lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", unquote(name)).strip("_").lower()


@lru_cache(maxsize=4096)
def _is_credential(name: str) -> bool:
    name = _snake_case(name)
    return bool(_CREDENTIAL.search(name)) and not _ORDINARY_TOKEN.search(name)


def _holds_credentials(name: str) -> bool:
    """Returns whether a JSON object of this name, such as `tokens`, holds credentials under other names."""
    return _is_credential(name) or _is_credential(name.removesuffix("s"))


@lru_cache(maxsize=4096)
def _may_authenticate(name: str) -> bool:
    """Tests the name of a header or a URL parameter. These include `key` and `signature`, which in JSON are data."""
    return _is_credential(name) or name.lower() == "key" or bool(_SIGNATURE.search(_snake_case(name)))


def _authenticates(name: str, value: str) -> bool:
    if name.lower() == "key":
        return bool(_LONG_AND_RANDOM.fullmatch(unquote(value)))
    return bool(value) and _may_authenticate(name)


def _header_secrets(headers: Headers) -> set[str]:
    """Returns the values of the authentication headers, and the parts of them that a server might repeat."""
    found = set()
    for name, value in headers:
        if _authenticates(name, value):
            scheme, _, rest = value.partition(" ")
            found |= {value, rest} if scheme.isalpha() else {value}
            if "cookie" in name.lower():
                cookies = value.partition(";")[0] if name.lower() == "set-cookie" else value
                found.update(filter(_LONG_AND_RANDOM.search, re.findall(r'="?([^;"]+)', cookies)))
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    user, _, password = (pair := b64decode(rest).decode("latin-1")).partition(":")
                    found |= {pair, password or user}
    return found


def _environment_secrets() -> set[str]:
    return {
        value
        for name, value in os.environ.copy().items()
        if _is_credential(name) or (name.upper().endswith("_KEY") and _LONG_AND_RANDOM.fullmatch(value))
    }


def _is_logprob(text: str, name: re.Match[str], end: int) -> bool:
    """Returns whether a `token` in JSON text has a probability in the same object, and so is a model's token."""
    before = re.split("[{}]", text[max(0, name.start() - 200) : name.start()])[-1]
    after = re.split("[{}]", text[end : end + 200])[0]
    return any(map(_LOGPROB.fullmatch, re.findall(r'"(\w+)"\s*:', before + after)))


class _CredentialFilter:
    """Replaces credentials with WITHHELD: the known `secrets` anywhere, and other values by their names."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        known = {secret for secret in {*secrets, *_environment_secrets()} if not _RECURS_BY_CHANCE.fullmatch(secret)}
        for secret in list(known):
            raw = secret.encode(errors="replace")
            known |= {quote(raw), quote(raw, safe=""), quote_plus(raw), html.escape(secret)}
        self._known = sorted(known, key=lambda secret: (-len(secret), secret))
        self.found: set[str] = set()
        """The values that were withheld because of their names."""
        self.doubtful: set[str] = set()
        """Those of them with an ambiguous name such as `key`, which may be ordinary data."""

    def text(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, WITHHELD)
        if '"' in text:
            if "\\" in text:
                text = _STRING.sub(self._in_json_string, text)
            text = self._named(text, *_MEMBER, _is_credential, self._member)
            text = self._named(text, *_GROUP, _holds_credentials, self._group)
        if "@" in text:
            text = _USERINFO.sub(self._userinfo, text)
        if "=" in text:
            text = self._named(text, *_IN_TEXT, _may_authenticate, self._parameter)
            text = _PERCENT_ENCODED.sub(self._in_percent_encoded, text)
            text = self._named(text, *_IN_MULTIPART, _is_credential, self._whole)
        for names, values in _IN_MARKUP if "<" in text else ():
            text = self._named(text, names, values, _is_credential, self._whole)
        return text

    def query(self, text: str) -> str:
        """Like `text`, for a URL or a form, where only `&` ends a value."""
        return self.text(self._named(text, *_IN_QUERY, _may_authenticate, self._parameter))

    def data(self, value: Any, is_named: bool = False) -> Any:
        if isinstance(value, str):
            return WITHHELD if is_named and value else self.text(value)
        if isinstance(value, list | tuple):
            return [self.data(item, is_named) for item in value]
        if isinstance(value, dict):
            is_logprob = "token" in value and any(_LOGPROB.fullmatch(str(key)) for key in value)
            return {
                self.data(key) if isinstance(key, str) else key: self.data(
                    item, _is_credential(str(key)) and not (is_logprob and key == "token")
                )
                for key, item in value.items()
            }
        return value

    def _named(
        self,
        text: str,
        names: re.Pattern[str],
        values: re.Pattern[str],
        is_wanted: Callable[[str], bool],
        hidden: Callable[[re.Match[str], re.Match[str]], str],
    ) -> str:
        """Replaces the value after each name that `is_wanted` accepts with what `hidden` returns."""
        pieces, done = [], 0
        for name in names.finditer(text):
            if is_wanted(name[1]) and name.start() >= done and (value := values.match(text, name.end())):
                pieces += [text[done : value.start()], hidden(name, value)]
                done = value.end()
        return "".join([*pieces, text[done:]])

    def _withhold(self, value: str, name: str = "") -> str:
        if name and _MAY_BE_DATA.fullmatch(_snake_case(name)) and not _WITHHELD_WORDS.search(value):
            if len(value) <= _LONGEST_SYMBOL and value.isalpha() and value.isupper():
                return value
            self.doubtful.add(value)
        self.found.add(value)
        return WITHHELD if value else ""

    def _whole(self, name: re.Match[str], value: re.Match[str]) -> str:
        return self._withhold(value[0], name[1])

    def _parameter(self, name: re.Match[str], value: re.Match[str]) -> str:
        return self._withhold(unquote_plus(value[0]), name[1]) if _authenticates(name[1], value[0]) else value[0]

    def _member(self, name: re.Match[str], value: re.Match[str]) -> str:
        if name[1] == "token" and _is_logprob(name.string, name, value.end()):
            return value[0]
        return _STRING.sub(lambda string: f'"{self._withhold(string[1], name[1])}{string[2]}', value[0])

    def _group(self, name: re.Match[str], value: re.Match[str]) -> str:
        """Withholds only the random-looking values of an object, which may also hold a type, a scope or a user name."""
        return _RANDOM_VALUE.sub(lambda found: found[1] + self._withhold(found[2]), value[0])

    def _userinfo(self, match: re.Match[str]) -> str:
        if ":" not in match[1] and not match.string.endswith(("http", "https"), 0, match.start()):
            return match[0]  # only a user, as in ssh://git@host
        return f"://{self._withhold(unquote(match[1].rpartition(':')[2]) or match[1])}@"

    def _in_json_string(self, match: re.Match[str]) -> str:
        """Searches a JSON string with its escapes decoded, since they can hide a URL or more JSON."""
        if "\\" in match[1]:
            with suppress(ValueError):
                plain = json.loads(f'"{match[1]}"')
                if (hidden := self.text(plain)) != plain:
                    return json.dumps(hidden)[:-1] + match[2]
        return match[0]

    def _in_percent_encoded(self, match: re.Match[str]) -> str:
        plain = unquote_plus(match[1])
        return match[0] if (hidden := self.text(plain)) == plain else "=" + quote_plus(hidden)


def _text(body: bytes) -> str:
    """Decodes a body without losing bytes, so that the text in a binary body can be searched too."""
    return body.decode(errors="surrogateescape")


def _text_or_base64(text: str) -> dict[str, Any]:
    body = text.encode(errors="surrogateescape")
    try:
        return {"text": body.decode()}
    except UnicodeDecodeError:
        return {"base64": b64encode(body).decode()}


def _request_body(text: str, kind: str, credentials: _CredentialFilter) -> dict[str, Any]:
    # urllib calls every body a form.
    is_form = "x-www-form-urlencoded" in kind and not re.search(r'[\s"<]', text)
    data = _text_or_base64(
        _QUOTED_WITHHELD.sub(WITHHELD, credentials.query(text) if is_form else credentials.text(text))
    )
    with suppress(KeyError, ValueError, RecursionError):  # the body does not match its content type
        if is_form:
            pairs = parse_qsl(data["text"], keep_blank_values=True, strict_parsing=True, errors="strict")
            return {"form": [list(pair) for pair in pairs]}
        if "json" in kind:
            return {"json": json.loads(data["text"], parse_constant=int)}  # int rejects NaN
    return data


def request_data(request: Request) -> dict[str, Any]:
    """Returns a request as JSON data. Requests that differ only in credentials or incidental headers are equal."""
    credentials = _CredentialFilter(_header_secrets(request.headers))
    kind, text = header(request.headers, "content-type"), _text(request.body or b"")
    headers = {
        name: _QUOTED_WITHHELD.sub(WITHHELD, credentials.text(value))
        for name in sorted({name.lower() for name, _ in request.headers})
        if not _INCIDENTAL_HEADER.fullmatch(name) and not _authenticates(name, value := header(request.headers, name))
    }
    if boundary := re.search(r'boundary="?([^";]+)"?', kind):
        headers["content-type"] = credentials.text(kind.replace(boundary[0], "boundary=boundary"))
        text = text.replace(f"--{boundary[1]}", "--boundary")
    url = _QUOTED_WITHHELD.sub(WITHHELD, credentials.query(request.url))
    data = {"method": request.method, "url": url, "headers": headers}
    if request.body is None:
        return data | {"unread": True}
    return data | _request_body(text, kind.lower(), credentials) if text else data


def request_digests(request: Request) -> list[str]:
    """Returns short hashes of the withheld values that may be data, so that a replay can still compare them.

    The hashes are too short to reveal a value.
    """
    credentials = _CredentialFilter()
    credentials.query(request.url)
    credentials.query(_text((request.body or b"")[:20_000]))
    values = credentials.doubtful - _environment_secrets() - _header_secrets(request.headers)
    return sorted({hashlib.sha256(value.encode(errors="replace")).hexdigest()[:4] for value in values})


def command_without_credentials(line: str) -> str:
    """Returns a command line with the values of options such as `--password`, and of such headers, withheld."""

    def option(found: re.Match[str]) -> str:
        if _is_credential(found[2] or found[3]):
            return found[1] + WITHHELD
        return found[1] + _OPTION.sub(option, found[0].removeprefix(found[1]))

    return _CredentialFilter().text(_OPTION.sub(option, line))


def response_data(response: Response, request: Request) -> dict[str, Any]:
    """Returns a response as JSON data, without its `error`. The request's credentials are withheld from it too."""
    sent = _CredentialFilter()
    sent.query(request.url)
    sent.text(_text((request.body or b"")[:20_000]))  # each value found costs a pass over the response
    credentials = _CredentialFilter(sent.found | _header_secrets(request.headers + response.headers))

    def hidden(text: str) -> str:
        # With brackets before its host, a URL could not be parsed.
        return credentials.text(text).replace(f"://{WITHHELD}@", f"://{quote(WITHHELD)}@")

    def hidden_header(name: str, value: str) -> str:
        if name.lower() == "set-cookie":  # quoted, because some clients reject a cookie with spaces
            return _COOKIE.sub(lambda m: f'{m[1]}"{WITHHELD}"' if m[2].strip('" ') else m[0], value)
        return WITHHELD if _authenticates(name, value) else hidden(value)

    reason, text = hidden(response.reason), hidden(_text(response.body))
    headers = [[name, hidden_header(name, value)] for name, value in response.headers]
    data = {"status": response.status, "reason": reason, "headers": headers, **_text_or_base64(text)}
    if not response.is_whole:
        data["is_whole"] = False
    if response.is_too_large:
        data["is_too_large"] = True
    if any(map(_WITHHELD_WORDS.search, [reason, text, *(value for _, value in headers)])):
        data["withheld"] = True
    return data


def response_from(data: dict[str, Any]) -> Response:
    """Rebuilds a response from the result of `response_data`."""
    return Response(
        data["status"],
        data["reason"],
        [(name, value) for name, value in data["headers"]],
        b64decode(data["base64"]) if "base64" in data else data["text"].encode(),
        is_whole=data.get("is_whole", True),
        is_too_large=data.get("is_too_large", False),
    )


def without_credentials(value: Any) -> Any:
    """Returns a copy of JSON data with each credential withheld, at any depth."""
    return _CredentialFilter().data(value)


def holds_withheld(request: Request) -> bool:
    """Returns whether a request contains WITHHELD, which the program got in a replay and took for a credential."""
    values = [value for _, value in request.headers]
    texts = [request.url, *values, *_header_secrets(request.headers), _text(request.body or b"")]
    return any(map(_WITHHELD_WORDS.search, texts))
