"""Runs the "Try this" steps that a graph's file may carry in a `GUIDE` dict. See docs/try-this.md."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, get_args

from statereel.errors import Refused
from statereel.execution.edit import apply_edit, preview_edit
from statereel.execution.invoke import continue_run, start
from statereel.execution.restore import restore_value
from statereel.execution.session import Session
from statereel.model.calls import ReplayMode
from statereel.model.records import Snapshot, Target
from statereel.model.requests import Answer, ApplyEdit, Continue, Cursor, Edit, Options, Start, Try, item_edit
from statereel.model.run import Run
from statereel.project.targets import parse_target

Step = dict[str, Any]

_MAY_READ_STATE = ("when", "update", "prompt", "id", "input")
_TURN_KEYS = {"prompt", "input"}
_EDIT_KEYS = {"update", "put", "delete"}


class _DoesNotFit(Refused):
    """A step cannot be taken at a snapshot. The message says what is missing."""


def try_step(session: Session, request: Try) -> Run:
    """Takes a step on the given run if it fits there. Otherwise it runs the example, and any earlier steps it needs."""
    run = session.store.load(request.cursor.run)
    # A step may have continued with another graph, but the buttons are still those of the first.
    definition = session.definition(request.cursor.target or run.invocations[0].target)
    steps = definition.guide.get("try", [])
    if not 0 <= request.step < len(steps):
        raise Refused(
            f"The guide of {definition.name} no longer has this step. Press Run to get its steps as they are now."
        )
    step, earlier = steps[request.step], list(steps[: request.step])
    guide = _Guide(session, definition.target, steps, request.options, _config(run, request.options))
    with suppress(_DoesNotFit):
        return guide.take(step, run)
    # The runs on the way are not announced: the step may still be refused.
    quiet = replace(session, progress=replace(session.progress, started=lambda run: None))
    preparing = replace(guide, session=quiet)
    run = preparing.example()
    while True:
        try:
            return guide.take(step, run)
        except _DoesNotFit as misfit:
            if not earlier:
                raise Refused(
                    f'"{step["label"]}" fits neither this run nor the example: {misfit} Change the step in GUIDE.'
                ) from None
        with suppress(_DoesNotFit):
            run = preparing.take(earlier.pop(0), run)


def _config(run: Run, options: Options) -> dict[str, Any] | None:
    used = run.invocations[-1].config
    if options.config is None and used:
        return dict(restore_value(run.table, "The config", used))
    return options.config


@dataclass
class _Guide:
    """The steps of one graph's guide, and the settings to take them with."""

    session: Session
    target: Target | None
    steps: list[Step]
    options: Options
    config: dict[str, Any] | None
    """The config for the runs that a step starts."""

    def example(self) -> Run:
        return self._start({}, label=None)

    def take(self, step: Step, run: Run) -> Run:
        """Takes the step at the best snapshot where it fits. Raises _DoesNotFit if there is none."""
        if step.keys() & {"sample", "why"}:
            raise _DoesNotFit("it is an experiment, which the player starts.")
        if "run" in step:
            return self._start(step["run"], step["label"])
        misfits = []
        for snapshot in _candidates(step, run):
            cursor = Cursor(run.id, snapshot.index, self._other_graph(step))
            try:
                fitted = self._fit(step, run, snapshot, cursor)
            except _DoesNotFit as misfit:
                misfits.append(misfit)
            else:
                return self._act(fitted, run, cursor)
        raise misfits[0] if misfits else _DoesNotFit("the run has no snapshot where `at` or `before` says.")

    def _other_graph(self, step: Step) -> Target | None:
        """Returns the graph that the step switches to, if any. It runs in this process, so with this interpreter."""
        if "graph" not in step:
            return None
        return replace(parse_target(step["graph"]), python=self.target.python if self.target else None)

    def _start(self, given: dict[str, Any], label: str | None) -> Run:
        options = replace(
            self.options,
            context=given.get("context"),
            config=self.config,
            pause_before=given.get("pause_before", []),
            replay=None,
        )
        return start(self.session, Start(self.target, given.get("prompt"), given.get("input"), options, label))

    def _fit(self, step: Step, run: Run, snapshot: Snapshot, cursor: Cursor) -> Step:
        """Checks that the step fits, and returns it with its functions called on the state. Nothing is stored."""
        if run.view_only:
            raise _DoesNotFit("the run is view-only.")
        if not self._knows(step, run.invocation_at(snapshot).target):
            raise _DoesNotFit("the run was continued with another graph.")
        if ("resume" in step or step.get("waiting")) and run.question_at(snapshot.index) is None:
            raise _DoesNotFit("no interrupt is waiting.")
        step = _on_state(step, snapshot)
        if not step.get("when", True):
            raise _DoesNotFit("its `when` is false.")
        if step.keys() & _EDIT_KEYS:
            try:
                snapshot = preview_edit(self.session, self._edit(step, cursor))
            except Refused as refusal:
                raise _DoesNotFit(str(refusal)) from None
        if step.get("continue") and not step.keys() & _TURN_KEYS and not (snapshot.next or snapshot.path):
            raise _DoesNotFit("nothing is next.")
        return step

    def _knows(self, step: Step, target: Target | None) -> bool:
        """Returns whether the step was written for this graph: the guide's own, or one that an earlier step uses."""
        if _address(target) == _address(self.target):
            return True
        earlier = self.steps[: self.steps.index(step)]
        return any(_address(target) == _address(parse_target(other["graph"])) for other in earlier if "graph" in other)

    def _edit(self, step: Step, cursor: Cursor) -> ApplyEdit:
        if len(step.keys() & _EDIT_KEYS) > 1:
            raise Refused("A step makes one edit: `update`, `put` or `delete`.")
        if "update" in step:
            edit = Edit("update", value=step["update"])
        else:
            edit = item_edit("put", step["put"]) if "put" in step else item_edit("delete", step["delete"])
        return ApplyEdit(cursor, edit, self.options, step["label"])

    def _act(self, step: Step, run: Run, cursor: Cursor) -> Run:
        replay = step["replay"] or "none" if "replay" in step else self.options.replay
        if replay not in (None, "none", *get_args(ReplayMode)):
            raise Refused(f'The `replay` of "{step["label"]}" must be none, tools, models or all. Change GUIDE.')
        if step.keys() & _EDIT_KEYS:
            run = apply_edit(self.session, self._edit(step, cursor))
            cursor = Cursor(run.id)
        if not step.get("continue") and not step.keys() & {*_TURN_KEYS, "resume"}:
            return run
        request = Continue(
            cursor,
            prompt=step.get("prompt"),
            message_id=step.get("id"),
            input=step.get("input"),
            answer=Answer(step["resume"]) if "resume" in step else None,
            fresh=step.get("fresh", False),
            new_thread=step.get("new_thread", False),
            options=replace(self.options, context=step.get("context", self.options.context), replay=replay),
            guide=step["label"],
        )
        return continue_run(self.session, request)


def _address(target: Target | None) -> tuple[str, str | None] | None:
    return None if target is None else (target.location, target.attribute)


def _candidates(step: Step, run: Run) -> Iterator[Snapshot]:
    """Yields the snapshots that a step could act on, the best first."""
    at, outline, count = step.get("at"), run.outline, len(run.snapshots)
    named = [at % count] if at is not None and -count <= at < count else []
    if "before" in step:
        found = [index for index in [*named, *reversed(range(count))] if step["before"] in outline[index].next]
    elif at is not None:
        yield from (run.snapshots[index] for index in named)
        return
    else:
        found = _ends(run)
    for snapshot in (run.snapshots[index] for index in found):
        # Skip the step's own earlier edit, or the same edit would be applied twice.
        if snapshot.index == count - 1 or not snapshot.edit or snapshot.edit.guide != step["label"]:
            yield snapshot


def _ends(run: Run) -> list[int]:
    """Returns the index of the last snapshot, then of each one that was edited or continued from, the latest first."""
    pairs = enumerate(pairwise(run.outline))
    left = [index for index, (one, after) in pairs if after.has_edit or after.invocation != one.invocation]
    return [*range(len(run.snapshots))[-1:], *reversed(left)]


def _on_state(step: Step, snapshot: Snapshot) -> Step:
    step = dict(step)
    for key in _MAY_READ_STATE:
        if callable(step.get(key)):
            try:
                state = {name: restore_value(snapshot.table, name, ref) for name, ref in snapshot.state.items()}
                step[key] = step[key](state)
            except Exception as error:
                raise _DoesNotFit(f"its `{key}` raised {error!r}.") from None
    return step
