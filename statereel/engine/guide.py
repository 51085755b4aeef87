"""Runs the "Try this" steps that a graph's file may carry in a `GUIDE` dict. See docs/guides.md."""

from dataclasses import replace
from typing import Any

from statereel.engine.edit import apply_edit
from statereel.engine.invoke import go_on, start
from statereel.engine.session import Session
from statereel.engine.thread import revive_named
from statereel.errors import Refused
from statereel.model.requests import Answer, ApplyEdit, Continue, Cursor, Edit, Start, Try
from statereel.model.run import Run
from statereel.targets import parse_target


def try_step(session: Session, request: Try) -> Run:
    place = session.place(replace(request.cursor, at=None), request.options)
    run, options = place.run, request.options
    step = place.origin.guide["try"][request.step]
    label = step["label"]
    if "run" in step:
        given = step["run"]
        options = replace(options, context=given.get("context"), pause_before=given.get("pause_before", []))
        return start(session, Start(place.origin.target, given.get("prompt"), given.get("input"), options, label))

    def given_now(key: str) -> Any:
        """A step's value may be a function of the state that it acts on."""
        value = step.get(key)
        if not callable(value):
            return value
        try:
            snapshot = run.at(cursor.at)
            return value({name: revive_named(run.table, name, ref) for name, ref in snapshot.state.items()})
        except (LookupError, StopIteration, AttributeError):
            raise Refused(f'"{label}" does not fit this run as it is now. Press Run, then try it again.') from None

    cursor = Cursor(run.id, step.get("at"), parse_target(step["graph"]) if "graph" in step else None)
    if "update" in step:
        run = apply_edit(session, ApplyEdit(cursor, Edit("update", value=given_now("update")), options, label))
        cursor = Cursor(run.id)
    if step.keys() & {"continue", "prompt", "input", "resume"}:
        answer = Answer(step["resume"]) if "resume" in step else None
        options = replace(options, context=step.get("context", options.context))
        fresh = step.get("fresh", False)
        run = go_on(
            session,
            Continue(cursor, step.get("prompt"), step.get("id"), given_now("input"), answer, fresh, options, label),
        )
    return run
