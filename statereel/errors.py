"""The errors that reach a person as one message, with no traceback."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches


class Refused(Exception):
    """A request that was turned down before anything ran or was stored."""


class StoreError(Refused):
    """The data folder cannot be read or written."""


class Gone(Refused):
    """A run was deleted while it was being read."""


def broken_environment(error: Exception) -> Refused:
    return Refused(
        f"LangGraph cannot be imported in {sys.executable}: {type(error).__name__}: {error}\n"
        "Install the project's dependencies there again, or name another interpreter with --python PATH."
    )


def nearest(name: str, known: Iterable[str]) -> str | None:
    close = get_close_matches(name, list(known), n=1)
    return close[0] if close else None


def unknown(kind: str, name: str, known: Iterable[str]) -> Refused:
    """A refusal that names what does exist."""
    names = list(known)
    if not names:
        return Refused(f"There is no {kind} {name!r}, nor any other.")
    close = nearest(name, names)
    hint = f" Did you mean {close!r}?" if close else ""
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return Refused(f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(names[:30])}{more}.")
