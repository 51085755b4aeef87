"""Checks for interrupts that do not pause the graph, and for answers that do not reach them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from statereel.checks.check import Check
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import join_names, node_info, node_path
from statereel.model.records import Finding, Severity, Task, UnfinishedStep
from statereel.model.run import Run

_LIKE_AN_ID = re.compile(r"[0-9a-f]{32}")
_UPDATE_AND_RESUME = "graph.invoke(Command(resume=answer, update=update), config)"
_BY_ID = make_fix(
    "Key each answer by its interrupt's id.",
    "waiting = graph.get_state(config).interrupts\n"
    "graph.invoke(Command(resume={item.id: answer for item in waiting}), config)",
)


class InterruptSwallowed(Check):
    """Finds `interrupt()` inside a `try` that catches every exception."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        snapshot = run.snapshots[at]
        info = node_info(run, snapshot, task.node)
        if info is None or not info.swallows_interrupt or task.interrupts or task.ran_before:
            return
        for name in {task.node, *(tool.name for tool in task.tools)}.intersection(info.swallows_interrupt):
            message = (
                f"{node_path(snapshot, name)} calls interrupt() inside a try that catches every exception. interrupt() "
                "pauses by raising an exception, so the run continues without asking."
            )
            fix = make_fix("Re-raise GraphInterrupt, before the other handlers.", "except GraphInterrupt:\n    raise")
            yield Finding("interrupt-swallowed", "warning", at, None, task.node, message, fix, subject=name)


class PauseAbandoned(Check):
    """Finds a new input on a paused thread. It starts a new turn, and the waiting nodes never run."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        pauses = {unfinished.last: unfinished for unfinished in run.unfinished_steps}
        for invocation in run.invocations:
            at, unfinished = invocation.first, pauses.get(invocation.first - 1)
            if invocation.kind != "turn" or unfinished is None or unfinished.error or at >= len(run.snapshots):
                continue
            waiting = [item.node for item in unfinished.interrupts if item.node] or list(run.outline[at - 1].next)
            if not waiting or run.outline[at].source != "input":
                continue
            message = (
                f"The thread was paused at {join_names(waiting)}. This input did not resume it: it started a new turn "
                "from the first node."
            )
            if unfinished.interrupts:
                fix = make_fix("Answer the interrupt.", "graph.invoke(Command(resume=answer), config)")
            else:
                fix = make_fix(
                    "Continue with None as the input. To change the state first, use update_state.",
                    "graph.invoke(None, config)",
                )
            severity: Severity = "warning" if invocation.watched and unfinished.interrupts else "note"
            yield Finding("pause-abandoned", severity, at, None, waiting[0], message, fix)


class ResumeIgnored(Check):
    """Finds a resume that cannot work, that had no effect, or that reused an earlier answer."""

    def conclude(self, run: Run) -> Iterator[Finding]:
        first = run.invocations[0]
        if first.watched and first.is_from_nothing:
            for unfinished in run.unfinished_steps:
                if unfinished.interrupts:
                    message = "The graph paused, but it has no checkpointer, so nothing is kept to resume from."
                    fix = make_fix(
                        "Give the graph a checkpointer.", "graph = builder.compile(checkpointer=InMemorySaver())"
                    )
                    yield _resume_finding(unfinished, "warning", message, fix)
        yield from _old_answer_reused(run)
        yield from _nothing_was_asked(run)
        answers = {item.first - 1: item.input for item in run.invocations if item.kind == "resume"}
        for asked, after in pairwise(run.unfinished_steps):
            if asked.interrupts and asked.last == after.last and asked.last in answers:
                yield from _had_no_effect(asked, after, run.view(answers[asked.last]))


def _resume_finding(unfinished: UnfinishedStep, severity: Severity, message: str, fix: str) -> Finding:
    return Finding(
        "resume-ignored", severity, unfinished.last, None, unfinished.interrupts[0].node or None, message, fix
    )


def _old_answer_reused(run: Run) -> Iterator[Finding]:
    """Finds where a traced program continued without an answer, and the waiting interrupt returned anyway."""
    pauses = {unfinished.last: unfinished for unfinished in run.unfinished_steps}
    later = {item.first: item for item in run.invocations}
    for at, invocation in later.items():
        unfinished = pauses.get(at - 1)
        if not (invocation.kind == "continue" and invocation.watched and at < len(run.snapshots)):
            continue
        if (
            unfinished
            and unfinished.interrupts
            and not unfinished.error
            and unfinished.interrupts[0].node in run.outline[at].nodes
        ):
            message = (
                f"{unfinished.interrupts[0].node} was waiting for an answer, and the thread was continued without "
                "one. Its interrupt() did not pause again: it returned the answer to an earlier interrupt."
            )
            yield _resume_finding(
                unfinished,
                "warning",
                message,
                make_fix("Answer the interrupt.", "graph.invoke(Command(resume=answer), config)"),
            )


def _nothing_was_asked(run: Run) -> Iterator[Finding]:
    """Finds where a traced program sent an answer to a thread that was not waiting for one."""
    for item in run.invocations:
        last = run.outline[item.first - 1] if item.kind == "resume" and item.watched and item.first else None
        if last and _ends_the_pause(run, item.first):
            message = "update_state ended the pause, so Command(resume=...) found no interrupt, and its answer is lost."
            fix = make_fix("Leave a paused thread alone, or pass the update with the answer.", _UPDATE_AND_RESUME)
            yield Finding("resume-ignored", "warning", item.first, None, None, message, fix)
        elif last and not last.next and last.task is None and run.unfinished_step_at(item.first - 1) is None:
            message = "The thread had finished, so no interrupt was waiting, and Command(resume=...) did nothing."
            advice = "Resume only if the thread is waiting. Otherwise send a new input."
            code = 'given = Command(resume=answer) if graph.get_state(config).interrupts else {"messages": [answer]}'
            yield Finding("resume-ignored", "warning", item.first - 1, None, None, message, make_fix(advice, code))


def _ends_the_pause(run: Run, at: int) -> bool:
    """Returns whether this snapshot is an edit that passed over the nodes which were waiting for an answer."""
    pause, after = run.unfinished_step_at(at - 1), run.outline[at : at + 1]
    is_an_edit = bool(after) and after[0].source == "edit"
    return bool(pause and pause.interrupts and is_an_edit) and set(run.outline[at - 1].next).isdisjoint(after[0].next)


def _had_no_effect(asked: UnfinishedStep, after: UnfinishedStep, answer: object) -> Iterator[Finding]:
    if after.error and "multiple pending interrupts" in after.error.message:
        message = f"{len(asked.interrupts)} interrupts were waiting, and the resume did not say which it answers."
        yield _resume_finding(asked, "error", message, _BY_ID)
    elif after.interrupts == asked.interrupts and isinstance(answer, dict):
        is_map = all(_LIKE_AN_ID.fullmatch(key) for key in answer)
        if is_map and answer.keys().isdisjoint(item.id for item in asked.interrupts):
            message = (
                "The resume changed nothing. If a dict is empty or its keys are 32 hex digits, LangGraph reads it as "
                "answers by interrupt id, and this one has the id of no waiting interrupt."
            )
            yield _resume_finding(asked, "warning", message, _BY_ID)
