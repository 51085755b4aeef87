"""The "Try this" steps of a graph's guide, in the sidebar."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from components import browser_session, page_layout
from components.page_layout import plain, refusals
from statereel.errors import Refused
from statereel.model.graph import GuidedExperiment, TargetInfo
from statereel.model.records import EditNote, Target
from statereel.model.requests import Cursor, Options, Start, Try
from statereel.model.run import Run, RunSummary
from statereel.server import run_cache
from statereel.view.experiments import GuidedSetup, guided_setup
from statereel.worker.pool import POOL

_ON_THE_EXAMPLE = "This step did not fit your run, so it was applied to the example."


@dataclass
class _Pressed:
    """The steps that this browser pressed on its way to a run. A branch does not record the steps after its fork."""

    labels: set[str] = field(default_factory=set)
    detour: str = ""
    """A sentence on where the latest step acted, if that was not the end of the run on screen."""
    experiment: str | None = None
    """The label of the latest step, if that was an experiment. Those leave no mark in the run."""


def show(target: Target, info: TargetInfo, id: str, options: Callable[[], Options]) -> None:
    """Draws the steps, performs the one that was pressed, and shows what to expect from the latest."""
    pressed: _Pressed = browser_session.get(f"tried {id}", _Pressed())
    with run_cache.reading(id) as run:
        recorded = [item.guide for item in run.invocations] + [note.guide for note in _edits(run).values()]
        latest, is_cut_short, shown = _latest_step(run), _is_cut_short(run), run.summary()
        has_failed = run.status == "failed"
        own = run_cache.target_of(run.invocations[-1])
        cursor = Cursor(id, target=None if own == run.invocations[-1].target else own)
    tried = pressed.labels | {label for label in recorded if label}
    chosen = _buttons(info, tried)
    if chosen is not None and (experiment := info.tries[chosen].experiment):
        label = info.tries[chosen].label
        with refusals():
            on, guided = _set_up(experiment, id, target)
            browser_session.put(f"tried {on}", _Pressed(tried | {label}, "" if on == id else _ON_THE_EXAMPLE, label))
            browser_session.move(on, guided["at"], guided=guided)
            st.rerun()
    elif chosen is not None:
        label = info.tries[chosen].label
        with refusals():
            made = POOL.call(Try(cursor, chosen, options()))
            with run_cache.reading(made) as run:
                browser_session.put(f"tried {made}", _Pressed(tried | {label}, _detour(shown, run, label)))
            browser_session.move(made)
            st.rerun()
    elif step := next((step for step in info.tries if step.label == (pressed.experiment or latest)), None):
        lesson = step.expect
        if is_cut_short:
            lesson = "The run has not finished. Continue it to see the result."
        elif lesson and has_failed:
            lesson = f"The run failed. Expected: {lesson}"
        if text := f"{pressed.detour} {lesson}".strip():
            st.info(plain(text))
    pair = run_cache.targets().get(info.pair or "")
    if pair and st.button(
        plain(f"Compare with {pair.name}"),
        icon=":material/difference:",
        width="stretch",
        help="The two differ in one line.",
    ):
        page_layout.go("Compare", run=run_cache.run_to_show(target) or id, other=run_cache.run_to_show(pair))


def _set_up(experiment: GuidedExperiment, id: str, target: Target) -> tuple[str, GuidedSetup]:
    """Returns the run that the experiment fits, which is this one or else the example, and what the player is to do."""
    with suppress(Refused), run_cache.reading(id) as run:
        return id, guided_setup(run, experiment)
    example = str(POOL.call(Start(target)))
    with run_cache.reading(example) as run:
        return example, guided_setup(run, experiment)


def _buttons(info: TargetInfo, tried: set[str]) -> int | None:
    """Draws every button and returns the index of the pressed one, so that all stay visible if its step is refused."""
    if info.tries:
        st.markdown("**Try this**")
    upcoming = next((step for step in info.tries if step.label not in tried), None)
    chosen = None
    for i, step in enumerate(info.tries):
        icon = ":material/check:" if step.label in tried else ":material/arrow_forward:"
        kind: Any = "secondary" if step is upcoming else "tertiary"
        if st.button(plain(step.label), key=f"try {i}", icon=icon, type=kind, width="stretch", wrap=True):
            chosen = i
    return chosen


def _edits(run: Run) -> dict[int, EditNote]:
    edited = (run.snapshots[index] for index, item in enumerate(run.outline) if item.has_edit)
    return {snapshot.index: snapshot.edit for snapshot in edited if snapshot.edit}


def _latest_step(run: Run) -> str | None:
    """Returns the label of the step that made the run's current state, or None if the user has changed it since."""
    calls = list(run.invocations)
    while len(calls) > 1 and calls[-1].kind == "continue" and not calls[-1].guide:
        if calls[-1].target != calls[-2].target:
            return None
        calls.pop()  # a plain continue only finishes what the step began
    edits = _edits(run)
    if edits and max(edits) >= calls[-1].first:
        has_continued = len(calls) < len(run.invocations)
        return None if has_continued else edits[max(edits)].guide
    return calls[-1].guide


def _is_cut_short(run: Run) -> bool:
    """Returns whether the step limit or the "Pause before" setting stopped the run early.

    A guide step that starts a run sets its own pauses, so those do not count.
    """
    call = run.invocations[-1]
    if not run.snapshots or run.snapshots[-1].edit or run.miss_at(len(run.snapshots) - 1):
        return False
    is_paused = run.status == "paused" and not run.outcome.interrupts
    return run.status == "stopped" or (is_paused and call.kind != "start" and bool(call.pause_before))


def _detour(shown: RunSummary, made: Run, label: str) -> str:
    if made.tree != shown.tree:
        return "" if made.invocations[0].guide == label else _ON_THE_EXAMPLE
    if made.id != shown.id and made.parent:
        return f"Branched at snapshot {made.parent.at}."
    return ""
