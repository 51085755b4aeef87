"""The errors that reach the user as one message, with no traceback."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches


class Refused(Exception):
    """A request was rejected before anything ran or was stored.

    The message is written for the user: it names the cause and what to do next. An exception inside a graph is not a
    Refused. It gives a run whose `status` is "failed".
    """


class StoreError(Refused):
    """The data folder cannot be read or written."""


class Gone(Refused):
    """A run was deleted while it was being read."""


class TooDeep(Refused):
    """Subgraphs are nested deeper than the limit."""


class NotAllowed(Refused):
    """The request needs a real effect that the user has not allowed. `name` is the program, host or tool."""

    def __init__(self, reason: str, name: str) -> None:
        super().__init__(f"{reason} Allow that with --live {name}, or name a model to send the request to.")
        self.reason, self.name = reason, name


def broken_environment(error: Exception) -> Refused:
    """Returns the refusal for an interpreter in which LangGraph cannot be imported."""
    return Refused(
        f"LangGraph cannot be imported in {sys.executable}: {type(error).__name__}: {error}\n"
        "Install the project's dependencies there again, or name another interpreter with --python PATH."
    )


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that `name` is most likely a misspelling of, if any is close."""
    close = get_close_matches(name, list(known), n=1)
    return close[0] if close else None


def unknown(kind: str, name: str, known: Iterable[str]) -> Refused:
    """Returns the refusal for a name that does not exist. It suggests the nearest name, and lists the known ones."""
    names = list(known)
    if not names:
        return Refused(f"There is no {kind} {name!r}, nor any other.")
    close = nearest(name, names)
    hint = f" Did you mean {close!r}?" if close else ""
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return Refused(f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(names[:30])}{more}.")
