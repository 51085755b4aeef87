"""Pauses that do not hold, and answers that do not arrive."""

import re
from collections.abc import Iterator
from itertools import pairwise

from statereel.checks.check import Check
from statereel.checks.fixes import cure
from statereel.checks.inspection import listed, node_info, place
from statereel.model.records import Finding, Halt, Severity, Task
from statereel.model.run import Run

_LIKE_AN_ID = re.compile(r"[0-9a-f]{32}")
_BY_ID = cure(
    "Key each answer by its interrupt's id.",
    "waiting = graph.get_state(config).interrupts\n"
    "graph.invoke(Command(resume={item.id: answer for item in waiting}), config)",
)


class InterruptSwallowed(Check):
    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        snapshot = run.snapshots[at]
        info = node_info(run, snapshot, task.node)
        if info is None or not info.swallows_interrupt or task.interrupts or task.ran_before:
            return
        for name in {task.node, *(tool.name for tool in task.tools)}.intersection(info.swallows_interrupt):
            message = (
                f"{place(snapshot, name)} calls interrupt() inside a try that catches every exception. A pause is an "
                "exception too, so the run goes on without asking."
            )
            fix = cure("Let the pause through, before the other handlers.", "except GraphInterrupt:\n    raise")
            yield Finding("interrupt-swallowed", "warning", at, None, task.node, message, fix, subject=name)


class PauseAbandoned(Check):
    """A new input on a paused thread starts a new turn, and what was waiting never runs."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        pauses = {halt.last: halt for halt in run.halts}
        for invocation in run.invocations:
            at, halt = invocation.first, pauses.get(invocation.first - 1)
            if invocation.kind != "turn" or halt is None or halt.error or at >= len(run.snapshots):
                continue
            waiting = [item.node for item in halt.interrupts if item.node] or list(run.outline[at - 1].next)
            if not waiting or run.outline[at].source != "input":
                continue
            message = (
                f"The thread was paused at {listed(waiting)}. This input did not resume it: it started a new turn "
                "from the first node."
            )
            if halt.interrupts:
                fix = cure("Answer the interrupt.", "graph.invoke(Command(resume=answer), config)")
            else:
                fix = cure(
                    "Go on with no input. To change the state first, use update_state.", "graph.invoke(None, config)"
                )
            severity: Severity = "warning" if invocation.watched and halt.interrupts else "note"
            yield Finding("pause-abandoned", severity, at, None, waiting[0], message, fix)


class ResumeIgnored(Check):
    def conclude(self, run: Run) -> Iterator[Finding]:
        first = run.invocations[0]
        if first.watched and first.is_from_nothing:
            for halt in run.halts:
                if halt.interrupts:
                    message = "The graph paused, but it has no checkpointer, so nothing is kept to resume from."
                    fix = cure(
                        "Give the graph a checkpointer.", "graph = builder.compile(checkpointer=InMemorySaver())"
                    )
                    yield _at(halt, "warning", message, fix)
        yield from _answered_by_an_old_one(run)
        answers = {item.first - 1: item.input for item in run.invocations if item.kind == "resume"}
        for asked, after in pairwise(run.halts):
            if asked.interrupts and asked.last == after.last and asked.last in answers:
                yield from _had_no_effect(asked, after, run.view(answers[asked.last]))


def _at(halt: Halt, severity: Severity, message: str, fix: str) -> Finding:
    return Finding("resume-ignored", severity, halt.last, None, halt.interrupts[0].node or None, message, fix)


def _answered_by_an_old_one(run: Run) -> Iterator[Finding]:
    """A program went on with no answer, and the interrupt that was waiting returned all the same."""
    pauses = {halt.last: halt for halt in run.halts}
    later = {item.first: item for item in run.invocations}
    for at, invocation in later.items():
        halt = pauses.get(at - 1)
        if not (invocation.kind == "continue" and invocation.watched and at < len(run.snapshots)):
            continue
        if halt and halt.interrupts and not halt.error and halt.interrupts[0].node in run.outline[at].nodes:
            message = (
                f"{halt.interrupts[0].node} was waiting for an answer, and the thread went on without one. Its "
                "interrupt() did not pause again: it returned the answer that an earlier question had got."
            )
            yield _at(halt, "warning", message, cure("Answer it.", "graph.invoke(Command(resume=answer), config)"))


def _had_no_effect(asked: Halt, after: Halt, answer: object) -> Iterator[Finding]:
    if after.error and "multiple pending interrupts" in after.error.message:
        message = f"{len(asked.interrupts)} interrupts were waiting, and the resume did not say which it answers."
        yield _at(asked, "error", message, _BY_ID)
    elif after.interrupts == asked.interrupts and isinstance(answer, dict):
        is_map = all(_LIKE_AN_ID.fullmatch(key) for key in answer)
        if is_map and answer.keys().isdisjoint(item.id for item in asked.interrupts):
            message = (
                "The resume changed nothing. LangGraph takes a dict that is empty, or whose keys are 32 hex digits, "
                "for answers by interrupt id, and none of its keys is a waiting interrupt's."
            )
            yield _at(asked, "warning", message, _BY_ID)
