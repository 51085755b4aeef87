"""An exception as a Failure: what happened, in which node, and what to do next."""

import re
import sys
import traceback

from langgraph.errors import GraphBubbleUp, InvalidUpdateError
from pydantic import ValidationError

from statereel.model.records import Failure

_NODE_NOTE = re.compile(r"(?:During|Before) task with name '(.*?)' and")
_OWN_FRAMES = re.compile(r'  File "[^"]*statereel[/\\]engine[/\\].*\n(?:    .*\n)*')


class Stopped(GraphBubbleUp):
    """Ends a run between steps. Retry policies and tool error handlers let this kind through."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def without_key(text: str, secret: str | None) -> str:
    """Some servers quote the key that they reject."""
    return text.replace(secret, "[key]") if secret and len(secret) >= 6 else text


def failure_of(error: BaseException, node: str | None = None, secret: str | None = None) -> Failure:
    if isinstance(error, Stopped):
        return error.failure
    named = [match[1] for note in getattr(error, "__notes__", ()) if (match := _NODE_NOTE.match(note))]
    node = named[0] if named else node
    message, advice = _explain(error)
    trace = _OWN_FRAMES.sub("", "".join(traceback.format_exception(error)))
    message, trace = without_key(message, secret), without_key(trace, secret)
    return Failure(type(error).__name__, message, None if node == "__start__" else node, trace, advice)


def _explain(error: BaseException) -> tuple[str, str]:
    if explained := _endpoint_trouble(error):
        return explained
    text = str(error).partition("\nFor troubleshooting, visit")[0].strip()
    if isinstance(error, ValidationError):
        faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}, got {e['input']!r:.80}" for e in error.errors()]
        return f"{error.title} rejects {'; '.join(faults)}", "Set the field to a valid value and continue."
    if isinstance(error, InvalidUpdateError) and "one value per step" in text:
        return text, "Give the field a reducer, or let only one node write it in a step."
    if any("langchain_openai" in frame.filename for frame in traceback.extract_tb(error.__traceback__)[-1:]):
        return text, "Check that the base URL is that of an OpenAI-compatible API, then continue."
    return text or type(error).__name__, "Edit the state or mend the code, then continue."


def _endpoint_trouble(error: BaseException) -> tuple[str, str] | None:
    openai = sys.modules.get("openai")  # slow to import, and no error of its own without it
    request = getattr(error, "request", None) if openai and isinstance(error, openai.APIError) else None
    if openai is None or request is None:
        return None
    where = f"The model endpoint at {request.url.netloc.decode()}"
    if isinstance(error, openai.APITimeoutError):
        return f"{where} did not answer in time.", "Check that it is not overloaded, then continue."
    if isinstance(error, openai.APIConnectionError):
        cause: BaseException | None = error
        while cause and type(cause).__name__ not in ("RemoteProtocolError", "ReadError"):
            cause = cause.__cause__
        if cause:
            return f"{where} broke off its answer.", "Look at the server's log, then continue."
        return (
            f"{where} could not be reached.",
            "Check the base URL and that the server is running, then continue.",
        )
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    said = str(body.get("message", body) if isinstance(body, dict) else body or error)[:500]
    what, advice = {
        400: ("rejected the request", "Check the messages that the model was sent, edit them, and continue."),
        401: (
            "rejected the API key",
            "Put the right key in OPENAI_API_KEY or the app's key box, then continue.",
        ),
        403: ("refused this key", "Use a key that may call this model, then continue."),
        404: ("has no such model or path", "Check the model's name, and that the base URL ends in /v1."),
        429: ("is limiting requests", "Wait a little, or check your quota, then continue."),
    }.get(status or 0, ("failed", "Look at the server's log, then continue."))
    return f"{where} {what}{f' ({status})' if status else ''}: {said}", advice
