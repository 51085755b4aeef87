"""Finds the answer for each call: a recorded one, or one that the user chose. A call with neither is a miss.

A tool's recorded result is used only if the state, context, config and store items that it reads are unchanged too.
"""

import inspect
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from statereel.compat.interceptor import Missed, Stalled
from statereel.compat.loop import namespace_around
from statereel.compat.task_context import current_context
from statereel.compat.tool_use import ToolUse, is_runtime
from statereel.loading.source_analysis import function_of, parameter_reads
from statereel.model.allowed_differences import AllowedDifference
from statereel.model.calls import Answered, Call, Decided, Effect, HttpCall, Miss, ModelCall, ToolRun
from statereel.model.continuation import RunPolicy
from statereel.model.json_text import brief
from statereel.model.long_term_store import ItemKey, place_of, written_before
from statereel.model.messages import calls_of, messages_in
from statereel.model.misses import call_phrase
from statereel.model.records import StoreAccess, calls_in, to_json
from statereel.model.replay_report import OLDER_RECORDING, is_older_recording
from statereel.model.run import Run, TaskPlace
from statereel.model.values import Ref, Values, refs_in
from statereel.recording.call_recorder import OpenCall
from statereel.recording.recorder import Recorder
from statereel.replay.matching import RecordedAnswers, request_name
from statereel.replay.recorded_calls import RecordedCall

_MANAGED = ("remaining_steps", "is_last_step")
"""Fields that follow from the step limit, not from the state, and so are not compared."""


_SETTLING_SECONDS = 120
_STALLING_SECONDS = 5


Alike = Callable[[RecordedCall, Ref | None, Ref | None, str], bool]
"""Whether a recorded value and a new one, under this name, count as the same."""


def _fields_in(table: Values, parameter: str, ref: Ref) -> dict[str, Ref]:
    return table.entries(ref) if table.kind(ref) == "dict" else {parameter: ref}


def offered_fields(table: Values, run: ToolRun) -> dict[str, Ref]:
    """Returns the state fields that were injected into a tool call."""
    return {name: ref for item in run.offered.items() for name, ref in _fields_in(table, *item).items()}


def has_same_answers(alike: Alike, recorded: RecordedCall, run: ToolRun) -> bool:
    """Returns whether the tool's interrupts have had the same answers so far as in the recorded call."""
    then, now = recorded.tool.answers, run.answers
    return len(then) == len(now) and all(alike(recorded, *pair, "answer") for pair in zip(then, now, strict=True))


class ToolReads:
    """The state fields and settings that one tool call would read, found from the tool's source.

    A tool that passes its state on to other code counts as reading all of it, unless the recording shows that no code
    looked at the state.
    """

    def __init__(self, use: ToolUse, run: ToolRun, finder: "AnswerFinder") -> None:
        self._use, self._run, self._finder, self._alike = use, run, finder, finder.alike
        self._encoder, self._invocation = finder.recorder.encoder, finder.run.invocations[-1]
        function = function_of(use.tool) or use.tool._run
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = {*code.co_names, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} if code else set()
        self._fields: dict[str, list[str] | None] = {}
        """The fields that are read, by parameter. None means all of them."""
        self._runtimes = {parameter for parameter, value in use.injected().items() if is_runtime(value)}
        passes_it_on = False
        for parameter, value in use.injected().items():
            state = value.state if is_runtime(value) else value
            reads = parameter_reads(function, parameter, is_runtime(value), type(state))
            is_split = self._encoder.table.kind(run.offered[parameter]) == "dict"
            self._fields[parameter] = reads.fields if reads.complete and (is_split or is_runtime(value)) else None
            passes_it_on = passes_it_on or (is_runtime(value) and not reads.complete)
        has_runtime = any(map(is_runtime, use.injected().values())) or "get_runtime" in names
        self._settings = ["context"] if passes_it_on or (has_runtime and "context" in names) else []
        if names & {"config", "get_config", "ensure_config"}:
            self._settings.append("config")

    def changed(self, recorded: RecordedCall) -> dict[str, tuple[Ref | None, Ref | None]]:
        """Returns each value that has changed since the recorded call, as its recorded ref and its ref now."""
        changed = {name: pair for name, pair in self._parts(recorded).items() if not self._alike(recorded, *pair, name)}
        if not has_same_answers(self._alike, recorded, self._run):
            changed["answer"] = _last(recorded.tool.answers), _last(self._run.answers)
        for then, now in self._store_items(recorded):
            if not self._alike(recorded, then, now, "store"):
                return changed | {"store": (then, now)}
        return changed

    def _store_items(self, recorded: RecordedCall) -> Iterator[tuple[Ref | None, Ref | None]]:
        """Yields the recorded and the current value of each item that the tool read and that either run has written.

        The store itself is not read: a search may cost a request, and what others wrote there is outside the run.
        The replay of a whole run needs none of this, because it compares every write.
        """
        accesses = recorded.task.store if recorded.task and not self._finder.policy.is_whole_replay else []
        reads = [item for item in accesses if item.tool == recorded.call.order and not item.is_write]
        if not reads:
            return
        run = self._finder.run
        then = written_before(recorded.run, recorded.after, moment=reads[0].order or math.inf)
        now = written_before(run, len(run.snapshots) - 1)
        for item in {**then, **now}:
            if covering := [read for read in reads if _covers(read, item)]:
                got = next((read.value for read in covering if read.op == "get"), None)
                yield then.get(item, got), now.get(item)

    def _parts(self, recorded: RecordedCall) -> dict[str, tuple[Ref | None, Ref | None]]:
        earlier, table = recorded.tool, self._encoder.table
        parts: dict[str, tuple[Ref | None, Ref | None]] = {}
        for parameter, fields in self._fields.items():
            if fields is None and parameter in self._runtimes and "state" in earlier.untouched:
                continue
            now = _fields_in(table, parameter, self._run.offered[parameter])
            then = self._then(recorded, earlier, parameter, now)
            names = [name for name in {**then, **now} if name not in _MANAGED] if fields is None else fields
            parts |= {name: (then.get(name), now.get(name)) for name in names}
        for channel, then_read in earlier.read.items():
            value: Any = self._use.read(channel)
            parts[channel] = then_read, None if value is None else self._encoder.put(value, channel, role="read")
        if recorded.invocation.kind != "open":  # saved data does not say what they were
            settings = [name for name in self._settings if name not in earlier.untouched]
            parts |= {name: (getattr(recorded.invocation, name), getattr(self._invocation, name)) for name in settings}
        return parts

    def _then(self, recorded: RecordedCall, earlier: ToolRun, parameter: str, now: dict[str, Ref]) -> dict[str, Ref]:
        if parameter in earlier.offered:
            return _fields_in(recorded.table, parameter, earlier.offered[parameter])
        state = recorded.state or {}
        if parameter in now:  # one field, under the parameter's name. Which one is not known
            return {parameter: now[parameter]} if now[parameter] in state.values() else {}
        return state


def _covers(read: StoreAccess, item: ItemKey) -> bool:
    """Returns whether a write to this item could change the result of this read."""
    if read.op == "get":
        return place_of(read) == item
    prefix = place_of(read)[0] if read.namespace else ()
    return item[0][: len(prefix)] == prefix


def _last(refs: list[Ref]) -> Ref | None:
    return refs[-1] if refs else None


class AnswerFinder:
    """Finds the answers for one invocation's calls, and remembers its first miss."""

    def __init__(
        self,
        recorder: Recorder,
        run: Run,
        answers: RecordedAnswers,
        decided: list[Decided],
        policy: RunPolicy,
        *,
        accept: bool,
    ) -> None:
        """With `accept`, a miss takes the nearest answer that is left."""
        self.recorder, self.run, self.answers, self.policy = recorder, run, answers, policy
        self._matcher, self._decided, self._accept = answers.matcher, list(decided), accept
        self._miss: Miss | None = None
        self._about_to_be_made: dict[OpenCall, Decided] = {}
        self._allowed: dict[str, list[Decided]] = {}
        """By task id, the connections and programs that the user has allowed."""

    @property
    def miss(self) -> Miss | None:
        """The first miss, with the user's choices that no call has used yet."""
        return self._miss and replace(self._miss, decided=[*self._miss.decided, *self._decided])

    @property
    def continues_a_miss(self) -> bool:
        """Whether the step is starting again only because a miss stopped it, at this point of this run."""
        unfinished = self.answers.last_try
        return not self.policy.is_rerun and unfinished is not None and unfinished.miss is not None

    @contextmanager
    def working_on(self, opened: OpenCall) -> Iterator[None]:
        """Holds the recorder's lock, and stops the run if statereel's own code raises.

        Raised into the graph, that error would look like the model's or the tool's, and could start a fallback.
        """
        try:
            with self.recorder.lock:
                yield
        except Exception as error:
            self.recorder.failed(error)
            raise self.missed(opened) from None

    def place(self, opened: OpenCall) -> TaskPlace:
        return self.recorder.place_of(opened.task.record.id, opened.metadata)

    def find(self, opened: OpenCall, is_replayed: bool, reads: ToolReads | None = None) -> RecordedCall | None:
        """Returns the call's answer and marks it as answered. Returns None if the call is to be made for real.

        Raises Missed if a replayed call has no answer. A call that is not replayed still gets the answer that it had
        before a miss made its node start again.
        """
        call, table, place, answers = opened.call, self.run.table, self.place(opened), self.answers

        def fits(item: RecordedCall) -> bool:
            return not (reads and reads.changed(item))

        queued = answers.take(table, call, place, fits) if is_replayed else None
        tried = answers.take_tried(table, call, place, fits) if is_replayed or self.continues_a_miss else None
        if self.continues_a_miss and not (queued or tried):
            tried = answers.take_made_again(table, call, opened.task.record.id)
        if decided := self.take_decided(opened, only_overriding=bool(queued or tried)):
            return self.as_decided(opened, decided)
        if tried and self.continues_a_miss:
            return self._given(opened, tried, tried.call.answered)
        if found := queued or tried:
            return self._given(opened, found)
        if not is_replayed:
            return None
        if match := answers.take_allowed(table, call, place, fits):
            self._note(call, request_name(call), match[1])
            return self._given(opened, match[0])
        if opened.use and opened.use.is_refused_by_its_schema():
            return None
        if self._accept and (found := answers.take_nearest(table, call, place.node)):
            return self._given(opened, found, "borrowed")
        raise self.stop(opened, self._explained(opened, place.node, reads))

    def _given(self, opened: OpenCall, found: RecordedCall, answered: Answered | None = None) -> RecordedCall:
        call, then = opened.call, found.call
        call.answered = answered or (then.answered if then.answered in ("typed", "borrowed") else "recorded")
        opened.was_given = True
        if then.was_cancelled:
            raise self._stalled(opened, then.ms / 1000)
        if isinstance(call, ModelCall) and isinstance(then, ModelCall):
            call.own_state = then.own_state
        elif isinstance(call, ToolRun) and isinstance(then, ToolRun):
            call.untouched = then.untouched
        return found

    def _stalled(self, opened: OpenCall, seconds: float) -> Stalled:
        """Returns what makes a call wait without an answer, as the recorded one did until its caller cancelled it."""
        deadline = time.monotonic() + 2 * seconds + _STALLING_SECONDS

        def has_waited_too_long() -> bool:
            if is_over := time.monotonic() > deadline:
                self.lost(opened, "The recorded call was cancelled before it answered, and this one was not.")
            return is_over

        return Stalled(has_waited_too_long)

    def alike(self, item: RecordedCall, then: Ref | None, now: Ref | None, name: str) -> bool:
        """Returns whether a value that a tool reads counts as unchanged, and notes any allowed difference."""
        allowed = self._matcher.between(item, then, self.run.table, now, name)
        self._matcher.rules.note(self.recorder.count, name, allowed or [])
        return allowed is not None

    def _note(self, call: Call, name: str, allowed: list[AllowedDifference]) -> None:
        self._matcher.rules.note(self.recorder.count, name, allowed)
        shown = [f"{brief(item.before, 40)} is now {brief(item.after, 40)}: {item.why}" for item in allowed[:3]]
        call.excused = "; ".join(shown)

    # The user's choices

    def decide(self, decided: Decided) -> None:
        self._decided.append(decided)

    def take_decided(self, opened: OpenCall, only_overriding: bool = False) -> Decided | None:
        """Returns the user's choice for this call, if there is one, and uses it up."""
        for decided in self._decided:
            if (decided.overrides or not only_overriding) and (
                self._is_about(decided.call, opened.call) or self._is_made_again(decided, opened)
            ):
                self._decided.remove(decided)
                return decided
        return None

    def as_decided(self, opened: OpenCall, decided: Decided) -> RecordedCall | None:
        """Returns the answer that the user chose, or None if the choice is to make the call for real."""
        if decided.how == "live":
            self._about_to_be_made[opened] = decided
            return None
        found = RecordedCall(self.run, decided.call, self.place(opened), self.run.invocations[-1])
        return self._given(opened, found, "borrowed" if decided.how == "recorded" else decided.how)

    def keep_choice_for(self, opened: OpenCall) -> None:
        """Keeps a choice to make this call for the next try, since the call is not made after all."""
        if decided := self._about_to_be_made.pop(opened, None):
            self._decided.append(decided)

    def _as_recorded(self, call: Call) -> RecordedCall:
        return RecordedCall(self.run, call, TaskPlace((), (), "", None), self.run.invocations[-1])

    def _is_made_again(self, decided: Decided, opened: OpenCall) -> bool:
        is_its_task = decided.task == opened.task.record.id and not isinstance(decided.call, Effect)
        return is_its_task and self._matcher.is_made_again(self.run.table, opened.call, self._as_recorded(decided.call))

    def _is_about(self, chosen: Call, call: Call) -> bool:
        """Returns whether a choice is for this call. Among equal calls, it is for the one that was shown."""
        if isinstance(chosen, Effect) and isinstance(call, Effect):
            # A command line may name a temporary file, which differs when the node starts again.
            return chosen.target == call.target and (call.effect == "process" or chosen.detail == call.detail)
        table, shown = self.run.table, self._as_recorded(chosen)
        if isinstance(chosen, ModelCall):  # parameters are skipped: the model's own counters may have changed
            is_same = self._matcher.key(table, chosen) == self._matcher.key(table, call)
        else:
            is_same = self._matcher.is_exact(table, call, shown)
        if not is_same or not isinstance(chosen, ToolRun) or not isinstance(call, ToolRun):
            return is_same
        history = {asked.get("id") for message in self.messages() for asked in calls_of(message)}
        return call.call_id in (None, chosen.call_id) or not {call.call_id, chosen.call_id} <= history

    def is_chosen_live(self, tool: str) -> bool:
        chosen = [item.call for item in self._decided if item.how == "live"]
        return any(isinstance(call, ToolRun) and call.name == tool for call in chosen)

    def allow_or_stop(self, opened: OpenCall) -> None:
        """Stops at a connection or a program, unless the user allowed it. That lasts for the rest of its task."""
        allowed = self._allowed.setdefault(opened.task.record.id, [])
        if not any(self._is_about(item.call, opened.call) for item in allowed):
            if (decided := self.take_decided(opened)) is None:
                raise self.stop(opened, Miss(self.place(opened).node, wanted=replace(opened.call)))
            allowed.append(decided)

    def claim_id(self, id: str | None) -> bool:
        """Returns whether an answer's message can keep its recorded id. In the replay of a whole run it always can."""
        if id is None or self.policy.is_whole_replay:
            return True
        is_free = id not in self._message_ids
        self._message_ids.add(id)
        return is_free

    @cached_property
    def _message_ids(self) -> set[str]:
        return {message["id"] for message in self.messages()}

    def messages(self) -> list[dict[str, Any]]:
        """Returns the messages in the state of each graph and subgraph that is under way."""
        refs = [ref for snapshot in self.recorder.position.latest.values() for ref in snapshot.state.values()]
        return [message for ref in refs for message in messages_in(self.run.table, ref)]

    # Misses

    def _explained(self, opened: OpenCall, node: str, reads: ToolReads | None) -> Miss:
        """Returns the miss for a call, with the nearest recorded call and the reason why that does not match."""
        call, table = opened.call, self.run.table
        nearest = self.answers.nearest(table, call, node)
        if nearest is None:
            is_older = isinstance(call, HttpCall) and any(map(is_older_recording, self.answers.own_line))
            return Miss(node, wanted=replace(call), note=OLDER_RECORDING if is_older else "")
        miss = Miss(node, wanted=replace(call), reason="differs", nearest=self.taken_over(nearest))
        if self._matcher.is_exact(table, call, nearest):
            miss.changed = reads.changed(nearest) if reads else {}
            miss.reason = "reads" if miss.changed else "repeated"
        elif isinstance(call, HttpCall) and isinstance(nearest.call, HttpCall) and call.request == nearest.call.request:
            miss.note = "It differs in a value that is named like a credential, and so is not recorded."
        table.take(nearest.table, [then for then, _ in miss.changed.values() if then])
        return miss

    def taken_over(self, item: RecordedCall) -> Call:
        """Returns the recorded call, after copying its values into this run's table."""
        self.run.table.take(item.table, refs_in(to_json(item.call).decode()))
        return item.call

    def lost(self, opened: OpenCall, what: str) -> Missed:
        """Records a miss for a call whose recorded answer is incomplete. `what` is a sentence on what it lacks."""
        wanted = replace(opened.call, answered="live", error=None)
        with self.recorder.lock:
            return self.stop(opened, Miss(self.place(opened).node, wanted, reason="lost", note=what))

    def stop(self, opened: OpenCall, miss: Miss) -> Missed:
        """Records the miss, if it is the first, and returns the exception to raise."""
        if self._miss is None:
            self._miss, record = miss, opened.task.record
            miss.task, miss.decided = record.id, self._allowed.get(record.id, [])
            again = [call_phrase(effect) for effect in record.effects]
            again += [call_phrase(opened.outer.call)] if opened.outer and not opened.outer.was_given else []
            if current_context().interceptor is not self.recorder:
                thread = threading.current_thread().name
                miss.note += f" It came from the thread {thread}, which the node may have handed work to."
            if again:
                repeated = f"Continuing starts the node again, so it once more {' and '.join(again)}."
                miss.note += f" {repeated}"
            miss.note = miss.note.strip()
        return self.missed(opened)

    def missed(self, opened: OpenCall) -> Missed:
        """Marks the tasks around the call, so that their steps are not applied even if a node catches this."""
        recorder, deadline = self.recorder, time.monotonic() + _SETTLING_SECONDS
        ending: OpenCall | None = opened
        while ending:
            ending.task.has_missed = True
            recorder.under_way.discard(ending)
            ending = ending.outer
        for _, task_id in calls_in(namespace_around(opened.metadata)):
            recorder.open_task(task_id).has_missed = True
        return Missed(lambda: not recorder.under_way or time.monotonic() > deadline)
