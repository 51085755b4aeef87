"""Turns an exception into a Failure, which says what happened, in which node, and what to do next."""

import re
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from functools import partial

from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError

from statereel.codec.api_keys import keys_in, without_keys
from statereel.compat.channels import refusing_channel
from statereel.compat.names import START, error_text, failed_node, is_write_conflict
from statereel.errors import TooDeep
from statereel.loading.importing import variable_advice
from statereel.loading.model_errors import explain_endpoint_error, explain_model_error, models_in_use
from statereel.model.records import Failure

_OWN_PACKAGES = "compat|execution|loading|recording|replay|tracing"
_OWN_FRAMES = re.compile(rf'  File "[^"]*statereel[/\\](?:{_OWN_PACKAGES})[/\\].*\n(?:    .*\n)*')


class Stopped(GraphBubbleUp):
    """Ends a run between steps. Retry policies and tool error handlers let this kind through."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def key_remover(secret: str | None, error: BaseException) -> Callable[[str], str]:
    """Returns a function that removes API keys from this error's texts. Some servers quote the key that they reject."""
    # The client that raised is in one of the innermost frames, wherever the graph keeps it.
    clients = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)][-6:]
    found = [key for holder in (clients, *models_in_use(error)) for key in keys_in(holder)]
    return partial(without_keys, keys={secret or "", *found})


def without_key(text: str, secret: str | None, error: BaseException) -> str:
    """Removes API keys from one text of this error."""
    return key_remover(secret, error)(text)


def own_fault(error: BaseException) -> Failure:
    """Returns the Failure for an error in statereel's own recording code."""
    if isinstance(error, TooDeep):
        return Failure("Incomplete", str(error), advice="The snapshots so far are kept.")
    message = f"statereel failed while recording, not your graph. {type(error).__name__}: {error}"
    trace = "".join(traceback.format_exception(error))
    advice = "The snapshots so far are kept. Please report this, with the traceback."
    return Failure("StatereelError", without_key(message, None, error), None, without_key(trace, None, error), advice)


def failure_of(error: BaseException, node: str | None = None, secret: str | None = None) -> Failure:
    """Returns the Failure for an error from the graph, without API keys or statereel's own traceback frames."""
    if isinstance(error, Stopped):
        return error.failure
    node = failed_node(error) or node
    message, advice = _explain(error)
    trace = _OWN_FRAMES.sub("", "".join(traceback.format_exception(error)))
    message, trace = without_key(message, secret, error), without_key(trace, secret, error)
    node = None if node == START else node
    return Failure(type(error).__name__, message, node, trace, advice, channel=refusing_channel(error))


def model_failure(error: Exception, secrets: list[str | None]) -> Failure:
    """Returns the Failure for an error from a model that was called apart from its graph, without API keys."""
    message, advice = explain_model_error(error)
    for secret in secrets or [None]:
        message = without_key(message, secret, error)
    return Failure(type(error).__name__, message, advice=advice)


def _explain(error: BaseException) -> tuple[str, str]:
    """Returns the message and the advice for an error."""
    if explained := explain_endpoint_error(error):
        return explained
    text = error_text(error)
    if advice := variable_advice(error):
        return text, advice
    if isinstance(error, BdbQuit):
        return "The debugger was quit, or had no input.", "From the command line, only pdb gets the terminal."
    if isinstance(error, ValidationError):
        faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}, got {e['input']!r:.80}" for e in error.errors()]
        return f"{error.title} rejects {'; '.join(faults)}", "Set the field to a valid value and continue."
    if is_write_conflict(error):
        return text, "Give the field a reducer, or let only one node write it in a step."
    return text or type(error).__name__, "Edit the state or fix the code, then continue."
