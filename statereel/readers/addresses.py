"""What kind of address a source is, and a URL's password, taken out so that the URL can be shown."""

import re
from urllib.parse import quote, unquote

_SCHEME = r"[\w+]+://"
_BEFORE_HOST = re.compile(rf"({_SCHEME}[^:/?]*):(?!\d+/[^@]*\?)(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"(?<=[?&])password=([^&]*)&?")


def is_url(source: str) -> bool:
    return bool(re.match(_SCHEME, source)) and not source.startswith("sqlite://")


def is_server(source: str) -> bool:
    return source.strip().lower().startswith(("http://", "https://"))


def split_password(source: str) -> tuple[str, str]:
    """The source without its password, and the password. A path has none."""
    password = ""
    if not is_url(source):
        return source, password
    if found := _IN_QUERY.search(source):
        source, password = _IN_QUERY.sub("", source).rstrip("?&"), found[1]
    if found := _BEFORE_HOST.match(source):
        source, password = f"{found[1]}@{source[found.end() :]}", password or found[2]
    return source, unquote(password)


def with_password(url: str, password: str) -> str:
    if not password:
        return url
    return f"{url}{'&' if '?' in url else '?'}password={quote(password, safe='')}"
