"""Checks that what a model needs reaches it: the system prompt, the user's task, and the results that it asked for."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from statereel.checks.check import Check, Namespace
from statereel.checks.inspection import as_message, changes_a_chat, messages_of, new_messages, who
from statereel.checks.senders import Sent, known_requests
from statereel.model.calls import Middleware
from statereel.model.json_text import brief
from statereel.model.message_writers import MessageWriters
from statereel.model.messages import Message, calls_of, text_of
from statereel.model.records import Finding, Snapshot, Task
from statereel.model.request_parts import is_system
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_PLAIN_WORDS = re.compile(r"\w[\w ]{0,40}")
_MOST_KEPT = 4
_SHORTEST_CLEARED = 40


def _sample_of(text: str) -> str:
    """Returns a piece of a text by which it is known again, even after quotes and line breaks were escaped."""
    return max(_PLAIN_WORDS.findall(text[:300]), key=len, default="")


def _text_in(table: Values, ref: Ref) -> str:
    return text_of((as_message(table, ref) or {}).get("content"))


def _whole_text(table: Values, request: Ref) -> str:
    return "\n".join(text_of(message["content"]) for _, message in messages_of(table, table.items(request)))


@dataclass
class _LastCall:
    """What a node's previous call was sent, and what the reply asked for."""

    messages: Ref
    task: Ref | None
    """The user's task, if it was in the request."""
    asked: list[str]


@dataclass
class _Conversation:
    """What has happened in one namespace since its last input."""

    chat: Ref | None = None
    """The history that the input was added to, as it is now."""
    name: str = ""
    task: Ref | None = None
    earlier_tasks: list[Ref] = field(default_factory=list)
    results: dict[str, Ref] = field(default_factory=dict)
    """The tool results since the last model call, by call id."""
    other_requests: list[Ref] = field(default_factory=list)
    """The latest requests that were not the conversation itself, such as those for a summary."""
    removal: tuple[int, str | None] | None = None
    """The snapshot and node that removed messages from the history since the last model call."""
    nodes: dict[str, _LastCall] = field(default_factory=dict)


@dataclass
class NotSent(Check):
    """Finds what trimming, a summary or a middleware kept from a node that sends the conversation to a model."""

    conversations: dict[int, _Conversation] = field(default_factory=dict)

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        table, known = run.table, self.conversations.get(namespace.first)
        for task in snapshot.tasks if known else ():
            if known and task.calls:
                yield from _see_calls(known, known_requests(run, snapshot, task))
        for change in snapshot.changes:
            if not change.after or not changes_a_chat(table, change):
                continue
            if snapshot.source == "input":
                last = table.last(change.after)
                is_asked = last and (as_message(table, last) or {}).get("type") == "human"
                nodes = {name: replace(call, asked=[]) for name, call in known.nodes.items()} if known else {}
                earlier = [*known.earlier_tasks, known.task][-_MOST_KEPT:] if known and known.task else []
                known = _Conversation(change.after, change.field, last if is_asked else None, earlier, nodes=nodes)
                self.conversations[namespace.first] = known
            elif known and change.field == known.name:
                known.chat = change.after
                if snapshot.source == "edit":  # the user chose what the model reads
                    known.task, known.results, known.nodes = None, {}, {}
                    continue
                if change.removed:
                    known.removal = snapshot.index, next((write.node for write in change.writes), None)
                if any(call.asked for call in known.nodes.values()):
                    added = [item for item in new_messages(table, change) if item[1]["type"] == "tool"]
                    known.results = {str(message["tool_call_id"]): ref for ref, message in added} | known.results

    def end_namespace(self, namespace: Namespace) -> Iterable[Finding]:
        self.conversations.pop(namespace.first, None)
        return ()

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        for call in task.calls[-1:]:
            if call.middleware:
                yield from _prompt_overwritten(Sent(run, run.snapshots[at], task, call))


def _see_calls(known: _Conversation, calls: list[Sent]) -> Iterator[Finding]:
    if not calls:
        return
    sent = replace(calls[-1], call=calls[-1].call.original or calls[-1].call)
    table, before = sent.run.table, known.nodes.get(sent.task.node)
    others = [other.call.messages for other in calls[:-1]]
    added = table.appended(before.messages, sent.call.messages) if before else None
    expected = {known.results.get(id) for id in before.asked} | ({known.task} - {before.task}) if before else set()
    has_task = bool(before and before.task == known.task and added is not None)
    if added is None or not expected - {None} <= set(added):
        request = _Request(sent, known, before, [*known.other_requests, *others])
        if not request.is_the_conversation:
            known.other_requests = [*known.other_requests, *others, sent.call.messages][-_MOST_KEPT:]
            return
        yield from request.losses()
        has_task = request.has_task
    else:
        has_task = has_task or known.task in added
    reply = as_message(table, calls[-1].call.reply) or {}
    asked = [str(call.get("id")) for call in calls_of(reply)]
    known.nodes[sent.task.node] = _LastCall(sent.call.messages, known.task if has_task else None, asked)
    known.other_requests = [*known.other_requests, *others][-_MOST_KEPT:]
    known.results, known.removal = {}, None


@dataclass
class _Request:
    """A request that is not just the node's previous one with new messages at its end."""

    sent: Sent
    known: _Conversation
    before: _LastCall | None
    other_requests: list[Ref]

    @cached_property
    def items(self) -> list[Ref]:
        return self.sent.items

    @cached_property
    def history(self) -> list[Ref]:
        return self.sent.run.table.items(self.known.chat) if self.known.chat else []

    @cached_property
    def messages(self) -> list[Message]:
        return [message for _, message in messages_of(self.sent.run.table, self.items)]

    @cached_property
    def text(self) -> str:
        return _whole_text(self.sent.run.table, self.sent.call.messages)

    @property
    def is_the_conversation(self) -> bool:
        if self.sent.is_an_agents or not set(self.items[-3:]).isdisjoint(self.history):
            return True
        return self.before is not None and all(map(is_system, self.messages))

    @cached_property
    def has_task(self) -> bool:
        return self.known.task is not None and self._has(self.known.task)

    def _has(self, ref: Ref) -> bool:
        """Returns whether the request has this message, a new version of it, or its text inside another."""
        if ref in self.items:
            return True
        wanted = as_message(self.sent.run.table, ref) or {}
        has_id = wanted.get("id") and any(message.get("id") == wanted["id"] for message in self.messages)
        return bool(has_id) or _sample_of(text_of(wanted.get("content"))) in self.text

    def _may_be_summarized(self, ref: Ref) -> bool:
        """Returns whether another model call read this message, and the request has text that may be its summary."""
        table = self.sent.run.table
        sample, earlier = (
            _sample_of(_text_in(table, ref)),
            set(table.items(self.before.messages) if self.before else ()),
        )
        has_new_text = any(
            item not in earlier and message["type"] != "tool" and not calls_of(message)
            for item, message in messages_of(table, self.items)
        )
        return has_new_text and any(sample in _whole_text(table, other) for other in self.other_requests)

    def losses(self) -> Iterator[Finding]:
        table, task, before = self.sent.run.table, self.known.task, self.before
        if prompt := self._lost_prompt():
            yield self._finding("prompt-not-sent", "the system prompt", prompt)
        if task and not self.has_task and self._should_have(task) and not self._may_be_summarized(task):
            yield self._finding("task-not-sent", "the user's message", task)
        elif task and self.has_task and (older := self._older_question(task)):
            message = (
                f"The request from {self.sent.node} ends on an earlier question, {brief(_text_in(table, older), 50)}, "
                f"which now stands after the user's message {brief(_text_in(table, task), 50)}."
            )
            fix = self.sent.fix("To change a message in place, keep its id. A message with a new id is appended.", "")
            finding = Finding(
                "task-not-sent", "warning", self.sent.snapshot.index, None, self.sent.task.node, message, fix
            )
            yield self.sent.moved_to_writer(finding, older, MessageWriters(self.sent.run)) or finding
        for id in before.asked if before else ():
            ref = self.known.results.get(id)
            is_missing = ref and ref not in self.items and self._lacks_result(id, _text_in(table, ref))
            if ref and is_missing and not self._may_be_summarized(ref):
                name = (as_message(table, ref) or {}).get("name") or "its tool"
                yield self._finding("result-not-sent", f"the newest result of {name}", ref)

    def _should_have(self, task: Ref) -> bool:
        """Returns whether the task should be there. A node may also be meant to work from something else."""
        before = self.before
        if before:
            return before.task == task or (before.task is not None and task in self.history)
        return not self.other_requests and all(message["type"] != "human" for message in self.messages)

    def _older_question(self, task: Ref) -> Ref | None:
        """Returns the request's last message, if it is one that the user had sent before the task."""
        table, last = self.sent.run.table, self.items[-1]
        if last == task or self.messages[-1]["type"] != "human" or not (self.before and self.before.task):
            return None
        text = _text_in(table, last)
        is_older = self.before.task != task and any(text == _text_in(table, ref) for ref in self.known.earlier_tasks)
        return last if is_older and text != _text_in(table, task) else None

    def _lost_prompt(self) -> Ref | None:
        table = self.sent.run.table

        def leading(items: list[Ref]) -> list[Ref]:
            return [ref for ref, message in messages_of(table, items[:2]) if is_system(message)]

        earlier, own = leading(table.items(self.before.messages)) if self.before else [], leading(self.items)
        if own:
            # A node's own prompt may change. One that came with the input has an id, and should stay.
            wanted = [ref for ref in earlier[len(own) :] if (as_message(table, ref) or {}).get("id")]
        else:
            wanted = earlier or (leading(self.history) if len(self.items) > 1 or self.sent.call.middleware else [])
        return next((ref for ref in wanted if not self._has(ref)), None)

    def _lacks_result(self, call_id: str, text: str) -> bool:
        results = [item for item in self.messages if item["type"] == "tool" and str(item["tool_call_id"]) == call_id]
        if results:
            given = text_of(results[0]["content"])
            return len(text) >= _SHORTEST_CLEARED and len(given) * 2 < len(text) and text[:10] not in given
        is_asked = any(str(call.get("id")) == call_id for message in self.messages for call in calls_of(message))
        return not is_asked and _sample_of(text) not in self.text  # if the call is there, BrokenPairs reports it

    def _finding(self, code: str, what: str, ref: Ref) -> Finding:
        sent, known = self.sent, self.known
        lost = f"The request from {sent.node} lacked {what}, {brief(_text_in(sent.run.table, ref), 60)}."
        finding = Finding(
            code, "warning", sent.snapshot.index, None, sent.task.node, "", _fix_for(sent, code, known.name)
        )
        if known.removal and ref not in self.history:
            at, node = known.removal
            how = (
                "and the request for a summary did not hold it" if self.other_requests else "and no model summarized it"
            )
            message = f"{lost} {who(sent.run.snapshots[at], node)} removed it from {known.name}, {how}."
            return replace(
                finding, at=at, node=node, field=known.name, message=message, fix=_fix_for_removal(sent, node)
            )
        middleware = sent.changer("messages", lambda items: ref not in items)
        if code == "prompt-not-sent" and ref not in self.history:
            middleware = sent.changer("system")
        return sent.blamed(replace(finding, message=f"{lost} {sent.sender(middleware)} left it out."), middleware)


def _fix_for(sent: Sent, code: str, name: str) -> str:
    history = f'{"request.state" if sent.is_an_agents else "state"}["{name}"]'
    if code == "prompt-not-sent":
        advice = "Keep the system prompt when you trim: trim_messages has include_system=True."
        return sent.fix(advice, f"[*(m for m in {history}[:1] if m not in messages), *messages]")
    turn = f'max(at for at, m in enumerate({history}) if m.type == "human")'
    advice = "Trim only whole earlier turns, and send all of the current one."
    return sent.fix(advice, f'[*(m for m in messages if m.type == "system"), *{history}[{turn} :]]')


def _fix_for_removal(sent: Sent, node: str | None) -> str:
    if node and node.startswith("SummarizationMiddleware"):
        advice = (
            "SummarizationMiddleware trims what it summarizes, and writes a placeholder if nothing is left or its "
            "model fails. Give it trim_tokens_to_summarize=None, and a model that can read the whole history."
        )
    else:
        advice = (
            f"In {node}, remove only whole earlier turns, or put what they say into a summary. Keep the system prompt."
        )
    return sent.fix(advice, "")


def _prompt_overwritten(sent: Sent) -> Iterator[Finding]:
    """Finds a middleware that replaced the system prompt, and with it what an earlier middleware had added."""
    table = sent.run.table
    adder: tuple[Middleware, str] | None = None
    for middleware in sent.call.middleware:
        if middleware.added is not None:
            text = str(table.view(middleware.added))
            adder = adder or ((middleware, text) if _sample_of(text) not in _text_in(table, sent.items[0]) else None)
        elif adder and "system" in middleware.changed:
            message = (
                f"{sent.sender(middleware)} replaced the whole system prompt, so the model was not sent what "
                f"{adder[0].name} had added to it: {brief(adder[1].strip(), 60)}."
            )
            fix = sent.fix(
                f"List {middleware.name} before {adder[0].name}, or have it add to request.system_message.", ""
            )
            finding = Finding("prompt-not-sent", "warning", sent.snapshot.index, None, sent.task.node, message, fix)
            yield sent.blamed(finding, middleware)
            return
