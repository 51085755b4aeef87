"""Finds each call's answer: a recorded one, or the person's choice. A call with neither is a miss."""

import inspect
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from statereel.codec.encoder import Encoder
from statereel.compat.loop import namespace_around
from statereel.compat.task_context import here
from statereel.compat.tool_use import ToolUse, is_runtime
from statereel.compat.watcher import Missed, Stalled
from statereel.loading.source_analysis import function_of, parameter_reads
from statereel.model.allowed_differences import Passed
from statereel.model.calls import Answered, Call, Decided, Effect, HttpCall, Miss, ModelCall, ToolRun
from statereel.model.continuation import RunPolicy
from statereel.model.json_text import brief
from statereel.model.messages import calls_of, messages_in
from statereel.model.misses import call_phrase
from statereel.model.records import Invocation, calls_in, to_json
from statereel.model.replay_report import OLDER_RECORDING, is_older_recording
from statereel.model.run import Place, Run
from statereel.model.values import Ref, Values, refs_in
from statereel.recording.call_recorder import OpenCall
from statereel.recording.recorder import Recorder
from statereel.replay.matching import Library, request_name
from statereel.replay.recorded_calls import Recorded

# Whether what a tool reads is as it was when its result was recorded.

_MANAGED = ("remaining_steps", "is_last_step")
"""They follow from the step limit, not from the state."""


def fields_in(table: Values, parameter: str, ref: Ref) -> dict[str, Ref]:
    return table.entries(ref) if table.kind(ref) == "dict" else {parameter: ref}


def offered_fields(table: Values, run: ToolRun) -> dict[str, Ref]:
    return {name: ref for item in run.offered.items() for name, ref in fields_in(table, *item).items()}


Alike = Callable[[Recorded, Ref | None, Ref | None, str], bool]
"""Whether a recorded value and a new one, under this name, count as the same."""


def has_same_answers(alike: Alike, recorded: Recorded, run: ToolRun) -> bool:
    """To the questions that the tool has asked."""
    then, now = recorded.tool.answers, run.answers
    return len(then) == len(now) and all(alike(recorded, *pair, "answer") for pair in zip(then, now, strict=True))


class ToolReads:
    """What one call would read. A tool that hands its state on to other code is taken to read all of it.

    That is unless the recording saw that no code looked at the state.
    """

    def __init__(self, use: ToolUse, run: ToolRun, encoder: Encoder, invocation: Invocation, alike: Alike) -> None:
        self._use, self._run, self._encoder, self._invocation = use, run, encoder, invocation
        self._alike = alike
        function = function_of(use.tool) or use.tool._run
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = {*code.co_names, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} if code else set()
        self._fields: dict[str, list[str] | None] = {}
        """By parameter; None for all."""
        self._runtimes = {parameter for parameter, value in use.injected().items() if is_runtime(value)}
        hands_on = False
        for parameter, value in use.injected().items():
            state = value.state if is_runtime(value) else value
            reads = parameter_reads(function, parameter, is_runtime(value), type(state))
            is_split = encoder.table.kind(run.offered[parameter]) == "dict"
            self._fields[parameter] = reads.fields if reads.complete and (is_split or is_runtime(value)) else None
            hands_on = hands_on or (is_runtime(value) and not reads.complete)
        has_runtime = any(map(is_runtime, use.injected().values())) or "get_runtime" in names
        self._settings = ["context"] if hands_on or (has_runtime and "context" in names) else []
        if names & {"config", "get_config", "ensure_config"}:
            self._settings.append("config")

    def changed(self, recorded: Recorded) -> dict[str, tuple[Ref | None, Ref | None]]:
        """Each part as it was, in the recording's table, and as it is now."""
        changed = {name: pair for name, pair in self._parts(recorded).items() if not self._alike(recorded, *pair, name)}
        if not has_same_answers(self._alike, recorded, self._run):
            changed["answer"] = _last(recorded.tool.answers), _last(self._run.answers)
        return changed

    def _parts(self, recorded: Recorded) -> dict[str, tuple[Ref | None, Ref | None]]:
        earlier, table = recorded.tool, self._encoder.table
        parts: dict[str, tuple[Ref | None, Ref | None]] = {}
        for parameter, fields in self._fields.items():
            if fields is None and parameter in self._runtimes and "state" in earlier.untouched:
                continue
            now = fields_in(table, parameter, self._run.offered[parameter])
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

    def _then(self, recorded: Recorded, earlier: ToolRun, parameter: str, now: dict[str, Ref]) -> dict[str, Ref]:
        if parameter in earlier.offered:
            return fields_in(recorded.table, parameter, earlier.offered[parameter])
        state = recorded.state or {}
        if parameter in now:  # one field, under the parameter's name. Which one is not known
            return {parameter: now[parameter]} if now[parameter] in state.values() else {}
        return state


def _last(refs: list[Ref]) -> Ref | None:
    return refs[-1] if refs else None


# Finds each call's answer: a recorded one, or the person's choice. A call with neither is a miss.

_SETTLING_SECONDS = 120
_STALLING_SECONDS = 5


class Finder:
    def __init__(
        self, recorder: Recorder, run: Run, library: Library, decided: list[Decided], policy: RunPolicy, *, accept: bool
    ) -> None:
        """With `accept`, a miss takes the nearest answer that is left."""
        self.recorder, self.run, self.library, self.policy = recorder, run, library, policy
        self._matcher, self._decided, self._accept = library.matcher, list(decided), accept
        self._miss: Miss | None = None
        self._about_to_be_made: dict[OpenCall, Decided] = {}
        self._allowed: dict[str, list[Decided]] = {}
        """By task id, the connections and programs that a person has let through."""

    @property
    def miss(self) -> Miss | None:
        """The first one, with the choices that no call has used yet."""
        return self._miss and replace(self._miss, decided=[*self._miss.decided, *self._decided])

    @property
    def continues_a_miss(self) -> bool:
        """Whether its step starts again only because replay stopped it, right here in this run."""
        halt = self.library.last_try
        return not self.policy.is_rerun and halt is not None and halt.miss is not None

    @contextmanager
    def working_on(self, opened: OpenCall) -> Iterator[None]:
        """Raised into the graph, a fault of ours would pass for the model's or the tool's, and start a fallback."""
        try:
            with self.recorder.lock:
                yield
        except Exception as error:
            self.recorder.failed(error)
            raise self.missed(opened) from None

    def place(self, opened: OpenCall) -> Place:
        return self.recorder.place_of(opened.task.record.id, opened.metadata)

    def find(self, opened: OpenCall, is_replayed: bool, reads: ToolReads | None = None) -> Recorded | None:
        """Marks the call as answered. None where it is to be made for real.

        A call that is not replayed still gets the answer that it had before a miss made its node start again.
        """
        call, table, place, library = opened.call, self.run.table, self.place(opened), self.library

        def fits(item: Recorded) -> bool:
            return not (reads and reads.changed(item))

        shelved = library.take(table, call, place, fits) if is_replayed else None
        tried = library.take_tried(table, call, place, fits) if is_replayed or self.continues_a_miss else None
        if self.continues_a_miss and not (shelved or tried):
            tried = library.take_made_again(table, call, opened.task.record.id)
        if decided := self.take_decided(opened, only_overriding=bool(shelved or tried)):
            return self.as_decided(opened, decided)
        if tried and self.continues_a_miss:
            return self._given(opened, tried, tried.call.answered)
        if found := shelved or tried:
            return self._given(opened, found)
        if not is_replayed:
            return None
        if excused := library.take_excused(table, call, place, fits):
            self._note(call, request_name(call), excused[1])
            return self._given(opened, excused[0])
        if opened.use and opened.use.is_refused_by_its_schema():
            return None
        if self._accept and (found := library.take_nearest(table, call, place.node)):
            return self._given(opened, found, "borrowed")
        raise self.stop(opened, self._explained(opened, place.node, reads))

    def _given(self, opened: OpenCall, found: Recorded, answered: Answered | None = None) -> Recorded:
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
        """The call gives no answer, as it gave none then, so that its caller gives it up again."""
        deadline = time.monotonic() + 2 * seconds + _STALLING_SECONDS

        def has_waited_too_long() -> bool:
            if is_over := time.monotonic() > deadline:
                self.lost(opened, "The recorded call was cancelled before it answered, and this one was not.")
            return is_over

        return Stalled(has_waited_too_long)

    def alike(self, item: Recorded, then: Ref | None, now: Ref | None, name: str) -> bool:
        """Whether a value that a tool reads counts as the same."""
        passed = self._matcher.between(item, then, self.run.table, now, name)
        self._matcher.excuses.note(self.recorder.count, name, passed or [])
        return passed is not None

    def _note(self, call: Call, name: str, passed: list[Passed]) -> None:
        self._matcher.excuses.note(self.recorder.count, name, passed)
        shown = [f"{brief(item.before, 40)} is now {brief(item.after, 40)}: {item.why}" for item in passed[:3]]
        call.excused = "; ".join(shown)

    # What a person chose

    def take_decided(self, opened: OpenCall, only_overriding: bool = False) -> Decided | None:
        for decided in self._decided:
            if (decided.overrides or not only_overriding) and (
                self._is_about(decided.call, opened.call) or self._is_made_again(decided, opened)
            ):
                self._decided.remove(decided)
                return decided
        return None

    def as_decided(self, opened: OpenCall, decided: Decided) -> Recorded | None:
        if decided.how == "live":
            self._about_to_be_made[opened] = decided
            return None
        found = Recorded(self.run, decided.call, self.place(opened), self.run.invocations[-1])
        return self._given(opened, found, "typed" if decided.how == "typed" else "borrowed")

    def keep_choice_for(self, opened: OpenCall) -> None:
        """The call is not made after all, so a choice to make it holds for the next try."""
        if decided := self._about_to_be_made.pop(opened, None):
            self._decided.append(decided)

    def _as_recorded(self, call: Call) -> Recorded:
        return Recorded(self.run, call, Place((), (), "", None), self.run.invocations[-1])

    def _is_made_again(self, decided: Decided, opened: OpenCall) -> bool:
        is_its_task = decided.task == opened.task.record.id and not isinstance(decided.call, Effect)
        return is_its_task and self._matcher.is_made_again(self.run.table, opened.call, self._as_recorded(decided.call))

    def _is_about(self, chosen: Call, call: Call) -> bool:
        """Of two calls in the history with the same arguments, a choice is for the one that was shown."""
        if isinstance(chosen, Effect) and isinstance(call, Effect):
            # A command line may name a temporary file, which is another when the node starts again.
            return chosen.target == call.target and (call.effect == "process" or chosen.detail == call.detail)
        table, shown = self.run.table, self._as_recorded(chosen)
        if isinstance(chosen, ModelCall):  # its own counters may have moved on, and nothing has told of them yet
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
        """For a connection or a program. A person's leave holds for the rest of its task."""
        allowed = self._allowed.setdefault(opened.task.record.id, [])
        if not any(self._is_about(item.call, opened.call) for item in allowed):
            if (decided := self.take_decided(opened)) is None:
                raise self.stop(opened, Miss(self.place(opened).node, wanted=replace(opened.call)))
            allowed.append(decided)

    def claim_id(self, id: str | None) -> bool:
        """Whether an answer's message can keep its recorded id. In a replay of a whole run, each does what it did."""
        if id is None or self.policy.is_whole_replay:
            return True
        is_free = id not in self._message_ids
        self._message_ids.add(id)
        return is_free

    @cached_property
    def _message_ids(self) -> set[str]:
        return {message["id"] for message in self.messages()}

    def messages(self) -> list[dict[str, Any]]:
        """Those in the state of each graph that is under way."""
        refs = [ref for snapshot in self.recorder.position.latest.values() for ref in snapshot.state.values()]
        return [message for ref in refs for message in messages_in(self.run.table, ref)]

    # A miss

    def _explained(self, opened: OpenCall, node: str, reads: ToolReads | None) -> Miss:
        call, table = opened.call, self.run.table
        nearest = self.library.nearest(table, call, node)
        if nearest is None:
            is_older = isinstance(call, HttpCall) and any(map(is_older_recording, self.library.own_line))
            return Miss(node, wanted=replace(call), note=OLDER_RECORDING if is_older else "")
        miss = Miss(node, wanted=replace(call), reason="differs", nearest=self.taken_over(nearest))
        if self._matcher.is_exact(table, call, nearest):
            miss.changed = reads.changed(nearest) if reads else {}
            miss.reason = "reads" if miss.changed else "repeated"
        elif isinstance(call, HttpCall) and isinstance(nearest.call, HttpCall) and call.request == nearest.call.request:
            miss.note = "It differs in a value that is named like a credential, and so is not recorded."
        table.take(nearest.table, [then for then, _ in miss.changed.values() if then])
        return miss

    def taken_over(self, item: Recorded) -> Call:
        """Its call, with its values brought into this run's table."""
        self.run.table.take(item.table, refs_in(to_json(item.call).decode()))
        return item.call

    def lost(self, opened: OpenCall, what: str) -> Missed:
        """For a call whose recorded answer lacks something. `what` is a sentence that says what."""
        wanted = replace(opened.call, answered="live", error=None)
        with self.recorder.lock:
            return self.stop(opened, Miss(self.place(opened).node, wanted, reason="lost", note=what))

    def stop(self, opened: OpenCall, miss: Miss) -> Missed:
        if self._miss is None:
            self._miss, record = miss, opened.task.record
            miss.task, miss.decided = record.id, self._allowed.get(record.id, [])
            again = [call_phrase(effect) for effect in record.effects]
            again += [call_phrase(opened.outer.call)] if opened.outer and not opened.outer.was_given else []
            if here().watcher is not self.recorder:
                thread = threading.current_thread().name
                miss.note += f" It came from the thread {thread}, which the node may have handed work to."
            if again:
                repeated = f"Going on starts the node again, so it once more {' and '.join(again)}."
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
