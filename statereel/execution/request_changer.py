"""Decides which changes each model call of a running graph gets, and makes them."""

import sys
from dataclasses import dataclass, field
from operator import is_
from typing import Any, Self
from uuid import UUID

from statereel.compat.interceptor import ModelRequest
from statereel.compat.nodes import called_task_number
from statereel.compat.patches.install import install
from statereel.compat.task_context import current_context
from statereel.execution.changed_requests import changed
from statereel.loading.endpoint_model import NamedModel
from statereel.model.calls import ModelCall
from statereel.model.model_calls import scope_of
from statereel.model.request_changes import RequestChange, Scope
from statereel.model.run import Position
from statereel.model.values import Values
from statereel.recording.node_activity import OpenTask, plain_branch
from statereel.recording.recorder import Recorder


@dataclass
class Changes:
    """What to change in a graph's model calls. Graph calls that share it make a change to one call only once."""

    requests: list[RequestChange]
    swap: NamedModel | None
    """The model that answers in place of the graph's own."""
    visits: dict[int, list[str]] = field(default_factory=dict)
    """By the id of a scope that is one call: the ids of the tasks that have come to such a call, in order."""

    def __bool__(self) -> bool:
        return bool(self.requests or self.swap)


class RequestChanger(Recorder):
    """A recorder that changes model requests while its `with` block lasts. Its records tell one call from another."""

    def __init__(
        self, table: Values, position: Position, count: int, changes: Changes, secret: str | None = None
    ) -> None:
        super().__init__(table, position, count, secret)
        self._changes, self.changes_requests = changes, bool(changes)
        self._changed_calls: set[UUID] = set()

    def __enter__(self) -> Self:
        install()
        self.active.add(self)
        if self.changes_requests:
            self.changing.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.active.discard(self)
        self.changing.discard(self)

    def change_request(self, request: ModelRequest, run_id: UUID, metadata: Any) -> ModelRequest | None:
        if run_id in self._changed_calls:
            return None
        changes = self.changes_for(*self.scope_of_next_call(metadata))
        swap = None if current_context().is_in_a_model else self._changes.swap
        if not changes and not swap:
            return None
        new = changed(request, changes, swap)
        is_same = len(new.messages) == len(request.messages) and all(map(is_, new.messages, request.messages))
        if is_same and new.model is request.model and new.options == request.options:
            return None
        self._changed_calls.add(run_id)
        self.guarded(self.note_original, request, run_id, self.metadata_of_task(metadata))
        return new

    def scope_of_next_call(self, metadata: Any) -> tuple[Scope, OpenTask]:
        """Describes the model call that the running code is about to make, and returns its task too."""
        metadata = self.metadata_of_task(metadata)
        task = self.task_of(metadata)
        call = ModelCall("", "", order=sys.maxsize, branch=plain_branch(current_context().branch))
        call.task_number = called_task_number(metadata)
        with self.lock:
            return scope_of(self.place_of(task.record.id, metadata), task.record, call), task

    def changes_for(self, call: Scope, task: OpenTask) -> list[RequestChange]:
        """Returns the changes for a call. One that a model makes inside itself gets only those meant just for it."""
        is_inner = current_context().is_in_a_model
        return [
            change
            for change in self._changes.requests
            if (change.is_for_one_call or not is_inner)
            and (not change.scope or self.is_covered(change.scope, call, task))
        ]

    def is_covered(self, scope: Scope, call: Scope, task: OpenTask) -> bool:
        """Returns whether a call is in the scope. In a loop, a scope of one call covers only one run of its node."""
        if scope.call is None or not scope.covers(call):
            return scope.covers(call)
        with self.lock:
            tasks = self._changes.visits.setdefault(id(scope), [])
            tasks += [] if task.record.id in tasks else [task.record.id]
            return tasks.index(task.record.id) == scope.visit
