"""Reaches the model object that made a recorded call, with its client, its key and its bound tools.

A node may build its model, and middleware may choose one, so only the graph's code knows which it is. The call's node
is therefore run up to that call. All that it does before is replayed, no other node runs, and nothing is stored.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from statereel.codec.api_keys import keys_in
from statereel.compat.interceptor import Missed, ModelRequest
from statereel.compat.nodes import send_index
from statereel.errors import NotAllowed, Refused
from statereel.execution.changed_requests import changed
from statereel.execution.invoke import Continuation, prepared_continuation, unstored_branch
from statereel.execution.request_scope import restart_for
from statereel.execution.runner import Runner, call_graph
from statereel.execution.session import ProgressHooks, Session
from statereel.loading.event_loop import EventLoop
from statereel.model.calls import name_of
from statereel.model.misses import call_phrase
from statereel.model.model_calls import FoundCall, find_call
from statereel.model.records import Outcome, Snapshot, stopped
from statereel.model.request_changes import Scope
from statereel.model.requests import Continue, Cursor, Options
from statereel.project.endpoints import STAND_IN_KEY
from statereel.recording.failures import Stopped
from statereel.recording.steps import NamespaceRecorder
from statereel.replay.outside_steps import calls_blocked


@dataclass
class ReachedModel:
    """The request that the graph's code was about to send."""

    request: ModelRequest
    loop: EventLoop
    """The event loop that an async model's client belongs to."""


class _Seeker(Runner):
    """A runner that stops at one model call, and keeps its request."""

    wanted: Scope
    request: ModelRequest | None = None

    def keep(self, snapshot: Snapshot) -> None:
        snapshot.bind(self.encoder.table)

    def before_tasks(self, observer: NamespaceRecorder) -> None:
        """Leaves out the nodes that run in parallel with the way to the call."""
        way, depth = [*self.wanted.path, self.wanted.node], len(observer.address.path)
        if observer.address.is_restored and observer.address.path == way[:depth] and depth < len(way):
            place = way[depth], self.wanted.sends[depth]
            observer.loop.keep_only([task for task in observer.loop.tasks() if (task.name, send_index(task)) == place])

    def before_applying(self, observer: NamespaceRecorder) -> None:
        super().before_applying(observer)
        if observer.address.is_restored and len(observer.address.path) <= len(self.wanted.path):
            raise Stopped(stopped("It finished without calling the model."))

    def change_request(self, request: ModelRequest, run_id: UUID, metadata: Any) -> ModelRequest | None:
        scope, task = self.scope_of_next_call(metadata)
        if self.request is None and not self.is_covered(self.wanted, scope, task):
            return super().change_request(request, run_id, metadata)
        self.request = self.request or changed(request, self.changes_for(scope, task))
        task.has_missed = True
        raise Missed(lambda: True)


@contextmanager
def own_model(session: Session, cursor: Cursor, found: FoundCall, options: Options) -> Iterator[ReachedModel]:
    """Reaches the model of a recorded call. The graph stays loaded until the block ends.

    Raises Refused if the graph cannot be loaded, or does not come to that call.
    """
    session = replace(session, progress=ProgressHooks(stop=session.progress.stop))
    run = session.store.load(cursor.run)  # a copy, so that the values which are encoded on the way are never stored
    found = find_call(run, found.at, found.number)
    options = replace(options, replay="all", pause_before=[])
    request = Continue(replace(cursor, at=found.at), options=options, call=found.number)
    with ExitStack() as stack:
        with calls_blocked(options, cursor.target or found.invocation(run).target):
            continuation = stack.enter_context(prepared_continuation(session, run, request))
            reached = _seek(session, continuation, found)
        yield ReachedModel(reached, continuation.call.loaded.loop)


def _seek(session: Session, continuation: Continuation, found: FoundCall) -> ModelRequest:
    assert found.task is not None
    call, run = continuation.call, continuation.point.run
    # Only a tool that leads to a subagent, a connection or a program can be allowed. The rest has recorded answers.
    answered = {name_of(item) for item in found.task.all_calls if not getattr(item, "entered", None)}
    call.policy = replace(call.policy, live=call.policy.live - answered, has_store_overlay=True, is_rerun=True)
    call.accepts_nearest, call.needs_own_keys = True, call.swap is None
    session, branch = unstored_branch(session, continuation)
    seeker = _Seeker(session, branch, continuation.position, call)
    seeker.wanted, seeker.changes_requests = restart_for(run, found).scope, True
    outcome = call_graph(session, branch, call, seeker)
    if seeker.request is None:
        raise _obstacle(found.node, seeker, outcome)
    return seeker.request


def _obstacle(node: str, seeker: _Seeker, outcome: Outcome | None) -> Refused:
    """Says why the node did not come to the call, and what to do."""
    opening = f"To use the graph's own model, statereel runs the node {node} up to this call."
    instead = "or name a model to send the request to"
    if miss := seeker.replayer.miss if seeker.replayer else None:
        reason = f"{opening} On the way it {call_phrase(miss.wanted)}, which is not done unasked."
        return NotAllowed(reason, name_of(miss.wanted))
    if outcome and outcome.status == "failed" and (error := outcome.error):
        return Refused(f"{opening} It failed on the way: {error.type}: {error.message}\nFix that, {instead}.")
    return Refused(f"{opening} With today's code it did not make that call. Record the run again, {instead}.")


def check_has_its_key(model: Any) -> None:
    """Refuses a model that was built with a stand-in, because its key was missing when the graph was imported."""
    if STAND_IN_KEY in keys_in(model):
        raise Refused(
            "The graph's own model has no API key. Set the key where the graph's code reads it and start statereel "
            "again, or name a model to send the request to."
        )
