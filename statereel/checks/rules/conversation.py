"""Checks for chat messages that are repeated, have the wrong role, are unfinished, or never reach the model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from statereel.checks import fixes
from statereel.checks.check import Check, FieldWrite, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import (
    as_message,
    change_to,
    changes_a_chat,
    chat_in,
    is_chat,
    messages_of,
    new_messages,
    node_info,
    node_path,
    role_and_text,
    shape_of,
)
from statereel.checks.senders import Sent, known_requests
from statereel.model.calls import ModelCall
from statereel.model.json_text import brief
from statereel.model.message_writers import MessageWriters
from statereel.model.messages import Message, calls_of, messages_in, text_of
from statereel.model.records import Change, Finding, Severity, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Ref, Values

_PROMPT_LENGTH = 4  # how many messages at the start are searched for a repeated system prompt
_SHORTEST_ADDITION = 12
_CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_FIX_FOR_A_REPLY = make_fix(
    "Check the reply before you use it. If it is cut off or empty, ask again, with a higher token limit.",
    'if reply.response_metadata.get("finish_reason") == "length" or not (reply.text or reply.tool_calls):\n'
    "    reply = model.invoke(messages, max_tokens=8192)",
)


@dataclass
class HistoryResent(Check):
    """Finds an input that sent earlier messages again without their ids.

    Messages that a later edit removes do not count, so the findings wait for `conclude`.
    """

    suspects: list[tuple[int, Change]] = field(default_factory=list)
    """The inputs that had two or more messages which the history already had, by snapshot index."""
    edited_out: set[str] = field(default_factory=set)
    """The ids of the messages that edits removed."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        table = run.table
        if snapshot.edit:
            self.edited_out.update(id for change in snapshot.changes for id in change.removed)
            for change in snapshot.changes:
                if change.after and table.kind(change.after) == "list" and _has_shrunk(table, change):
                    self._forget_if_repaired(table, change)
        if snapshot.source != "input":
            return ()
        for change in snapshot.changes:
            if change.before not in (None, EMPTY_LIST) and changes_a_chat(table, change) and not change.removed:
                came = [role_and_text(message) for _, message in new_messages(table, change)] if change.reducer else []
                earlier = set(map(role_and_text, chat_in(table, change.before))) if len(came) > 1 else set()
                if sum(line in earlier for line in came) > 1 or any(map(_is_a_reply, earlier.intersection(came))):
                    self.suspects.append(
                        (snapshot.index, Change(change.field, before=change.before, after=change.after))
                    )
        return ()

    def _forget_if_repaired(self, table: Values, change: Change) -> None:
        """Handles edits that `edited_out` misses, because the messages have no ids or have each id twice."""
        pairs = [
            pair
            for pair in pairwise(map(role_and_text, chat_in(table, change.after)))
            if "ai" in (pair[0][0], pair[1][0])
        ]
        if len(pairs) == len(set(pairs)) and not change.removed:
            self.suspects = [item for item in self.suspects if item[1].field != change.field]

    def conclude(self, run: Run) -> Iterator[Finding]:
        for at, change in self.suspects:
            came = [message for _, message in new_messages(run.table, change) if message["id"] not in self.edited_out]
            if _repeats_turns(chat_in(run.table, change.before), came):
                name = change.field
                message = f"The input sent earlier messages again without their own ids, so {name} holds them twice."
                fix = make_fix(
                    "The thread already has the history. Send only the new message.", f'given["{name}"] = [new_message]'
                )
                yield Finding("history-resent", "warning", at, name, None, message, fix, came[0]["id"])


def _has_shrunk(table: Values, change: Change) -> bool:
    before, after = change.before or EMPTY_LIST, change.after or EMPTY_LIST
    return table.kind(before) == table.kind(after) == "list" and table.length(after) < table.length(before)


def _repeats_turns(history: list[Message], came: list[Message]) -> bool:
    lines = list(map(role_and_text, history))
    # It takes a reply of the model, or two different turns, because a user may well repeat a single message.
    earlier = {pair for pair in pairwise(lines) if "ai" in (pair[0][0], pair[1][0])}
    earlier |= {pair for pair in pairwise(line for line in lines if line[0] == "human") if pair[0] != pair[1]}
    is_reply_repeated = any(map(_is_a_reply, set(lines).intersection(map(role_and_text, came))))
    return is_reply_repeated or not earlier.isdisjoint(pairwise(map(role_and_text, came)))


def _is_a_reply(line: tuple[str, str]) -> bool:
    return line[0] == "ai" and len(line[1]) >= _SHORTEST_ADDITION


class MessageRepeated(Check):
    """Finds a system message that is added again, and a node that repeats the user's last message."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        change, table = written.change, written.run.table
        if written.write is not change.writes[-1] or not is_chat(table, change.before) or not change.after:
            return
        assert change.before is not None
        came = table.appended(change.before, change.after) if table.kind(change.after) == "list" else None
        # With as many new items as old, it may be the whole history again, which has its own finding.
        if not came or len(came) > max(table.length(change.before), 2) or _is_old_list(written, came):
            return
        for position, (_, message) in enumerate(messages_of(table, came)):
            if message["type"] == "system":
                yield from _another_system_message(written, message)
            elif message["type"] == "human" and written.write.node and not position:
                yield from _echo(written, message)

    def is_repaired(self, run: Run, edit: Snapshot, finding: Finding) -> bool:
        change = change_to(edit, finding.field)
        if change is None or not _has_shrunk(run.table, change):
            return False
        return finding.message_id is None or finding.message_id in change.removed


def _is_old_list(written: FieldWrite, came: list[Ref]) -> bool:
    table, before = written.run.table, written.change.before
    assert before is not None
    return len(came) >= table.length(before) and came[: table.length(before)] == table.items(before)


def _another_system_message(written: FieldWrite, new: Message) -> Iterator[Finding]:
    name = written.field.name
    earlier = [
        role_and_text(old) for old in chat_in(written.run.table, written.change.before) if old["type"] == "system"
    ]
    if role_and_text(new) not in earlier and not (earlier and written.snapshot.source == "input"):
        return
    message = (
        f"{written.who} added {'the same' if role_and_text(new) in earlier else 'another'} system message to {name}, "
        "which already has one. They pile up, and all but the first are in the middle of the history."
    )
    if written.field.merges_by_id:
        fix = make_fix(
            "Give it a fixed id, so that it replaces the old one.", 'system = SystemMessage(text, id="system")'
        )
    else:
        fix = make_fix(
            "Keep it out of the state, and put it before the history at each model call.",
            f"reply = model.invoke([SystemMessage(text), *{fixes.read_field(written.graph, name)}])\n"
            + fixes.appending(written.graph, name, "[reply]"),
        )
    finding = written.finding("message-repeated", "warning" if role_and_text(new) in earlier else "note", message, fix)
    finding.message_id = new["id"]
    yield finding


def _echo(written: FieldWrite, new: Message) -> Iterator[Finding]:
    table, name = written.run.table, written.field.name
    last = as_message(table, table.last(written.change.before or EMPTY_LIST))
    is_an_answer = written.task and written.task.ran_before  # an answer to an interrupt may rightly repeat
    if last and role_and_text(last) == role_and_text(new) and role_and_text(new)[1] and not is_an_answer:
        message = f"{written.who} added {brief(text_of(new['content']), 50)} to {name}, which already ended with it."
        fix = make_fix(
            "The history already has the user's message. Return only the reply.",
            fixes.appending(written.graph, name, "[reply]"),
        )
        finding = written.finding("message-repeated", "warning", message, fix)
        finding.message_id = new["id"]
        yield finding


class WrongRole(Check):
    """Finds a node that returned a bare string, which `add_messages` turns into a human message."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        table, write = written.run.table, written.write
        if not written.field.merges_by_id or not write.node or not written.change.added:
            return
        given = write.raw or write.value
        if table.kind(given) == "list" and table.type(given) != "tuple":
            given = table.last(given) or given
        if shape_of(table, given) != "text":
            return
        text, task = table.view(given), written.task
        replies = [reply for call in (task.calls if task else ()) for reply in messages_in(table, call.reply)]
        is_models = any(text_of(reply["content"]) == text for reply in replies)
        message = (
            f"{written.who} returned {'what the model said' if is_models else brief(text, 40)} as a bare string, so "
            f"{written.field.name} holds it as a human message."
        )
        fix = make_fix(
            "Wrap the text in a message that has the right role.",
            fixes.returning(written.field.name, "[AIMessage(text)]"),
        )
        severity: Severity = "warning" if is_models else "note"
        yield written.finding("wrong-role", severity, message, fix)


class SentToModel(Check):
    """Finds a node that sent its model a message twice, or sent only the last message of the history."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        for task in snapshot.tasks:
            for call in task.calls:
                if not call.within and run.table.kind(call.messages) == "list":
                    yield from _sent_twice(run, snapshot, task, call)
                    yield from _sent_alone(run, snapshot, task, call)


def _sent_twice(run: Run, snapshot: Snapshot, task: Task, call: ModelCall) -> Iterator[Finding]:
    table = run.table
    sent = table.items(call.messages)
    prompts = [
        role_and_text(message)
        for _, message in messages_of(table, sent[:_PROMPT_LENGTH])
        if message["type"] == "system"
    ]
    last = as_message(table, sent[-1]) if len(sent) > 1 else None
    before_last = as_message(table, sent[-2]) if last and last["type"] == "human" else None
    if len(set(prompts)) < len(prompts):
        what = "the same system message twice"
    elif last and (
        (before_last and role_and_text(before_last) == role_and_text(last)) or (last["id"] and sent.count(sent[-1]) > 1)
    ):
        what = f"{brief(text_of(last['content']), 40)} twice"
    else:
        return
    chats = [chat_in(table, change.before) for change in snapshot.changes if is_chat(table, change.before)]
    if any(_has_a_repeat(chat) for chat in chats):
        return  # the repeat is in the state, so this node did not cause it
    name = next((name for name, ref in snapshot.state.items() if is_chat(table, ref)), "messages")
    message = f"{node_path(snapshot, task.node)} sent the model {what}, though the state has it at most once."
    code = f"reply = model.invoke({fixes.read_field(run.graph_at(snapshot), name)})"
    fix = make_fix("Do not add a message to the prompt if the history already has it.", code)
    yield Finding("message-repeated", "warning", snapshot.index, None, task.node, message, fix)


def _has_a_repeat(chat: list[Message]) -> bool:
    prompts = [role_and_text(message) for message in chat if message["type"] == "system"]
    is_echo = len(chat) > 1 and role_and_text(chat[-1]) in map(role_and_text, chat[:-1])
    return is_echo or len(set(prompts)) < len(prompts)


def _sent_alone(run: Run, snapshot: Snapshot, task: Task, call: ModelCall) -> Iterator[Finding]:
    table = run.table
    if table.length(call.messages) > 2 or not (replies := messages_in(table, call.reply)):
        return
    sent = [role_and_text(message) for message in chat_in(table, call.messages) if message["type"] != "system"]
    for change in snapshot.changes:
        if len(sent) != 1 or not change.before or not is_chat(table, change.before) or table.length(change.before) < 3:
            continue
        last = as_message(table, table.last(change.before))
        answer = as_message(table, table.last(change.after)) if is_chat(table, change.after) and change.after else None
        node = node_info(run, snapshot, task.node)
        if (
            last
            and answer
            and role_and_text(last)[1] == sent[0][1]
            and role_and_text(answer) == role_and_text(replies[0])
            and node
        ):
            message = (
                f"{node_path(snapshot, task.node)} sent the model only the last of the {table.length(change.before)} "
                f"messages in {change.field}, so it answered without the conversation."
            )
            fix = make_fix(
                "Send the history.", f"reply = model.invoke({fixes.read_field(run.graph_at(snapshot), change.field)})"
            )
            yield Finding("history-not-sent", "note", snapshot.index, change.field, task.node, message, fix)


@dataclass
class PromptGrows(Check):
    """Finds a system prompt to which the same text is added again at each call, as when a shared object is changed."""

    prompts: dict[str, Ref] = field(default_factory=dict)
    """The first message of each node's latest request."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterator[Finding]:
        for task in snapshot.tasks:
            for sent in known_requests(run, snapshot, task)[-1:] if task.calls else ():
                for ref in sent.items[:1]:
                    earlier, self.prompts[sent.node] = self.prompts.get(sent.node, ref), ref
                    if earlier != ref:
                        yield from _added_again(sent, *(as_message(run.table, item) or {} for item in (earlier, ref)))


def _added_again(sent: Sent, old: Message, new: Message) -> Iterator[Finding]:
    before, now = text_of(old.get("content")), text_of(new.get("content"))
    added = now.replace(before, "", 1).strip() if before in now else ""
    if new.get("type") == "system" and len(added) >= _SHORTEST_ADDITION and added in before:
        middleware = sent.changer("system")
        message = f"{sent.sender(middleware)} sent a system prompt that gains {brief(added, 50)} again at each call."
        fix = sent.fix("Build the prompt anew for each call. Do not change the shared text, list or message.", "")
        finding = Finding("message-repeated", "warning", sent.snapshot.index, None, sent.task.node, message, fix)
        yield sent.blamed(finding, middleware)


class ReplyUnfinished(Check):
    """Finds a run that ends on a reply which is empty or cut off, and a tool call that was cut off."""

    def see_write(self, written: FieldWrite) -> Iterator[Finding]:
        for call in written.task.calls[-1:] if written.task and written.change.messages else ():
            reply = as_message(written.run.table, call.reply)
            if (
                reply
                and reply.get("tool_calls")
                and _finish_reason(reply) in _CUT_OFF
                and reply["id"] in written.change.added
            ):
                message = (
                    f"{written.who} kept a call of {reply['tool_calls'][-1]['name']} from a reply that reached its "
                    "token limit, so the call's arguments may be incomplete."
                )
                yield written.finding("reply-unfinished", "warning", message, _FIX_FOR_A_REPLY)

    def conclude(self, run: Run) -> Iterator[Finding]:
        table, last = run.table, run.snapshots[-1]
        reply = (
            as_message(table, table.last(last.state["messages"]))
            if is_chat(table, last.state.get("messages"))
            else None
        )
        if last.next or last.path or not reply or reply["type"] != "ai" or calls_of(reply):
            return
        reason, has_text = _finish_reason(reply), bool(text_of(reply["content"]).strip())
        blocks = (
            [block for block in reply["content"] if isinstance(block, dict)]
            if isinstance(reply["content"], list)
            else []
        )
        if any(block.get("type") not in ("text", "thinking", "reasoning") for block in blocks) or (
            has_text and reason not in _CUT_OFF
        ):
            return
        [writer] = MessageWriters(run).of([table.last(last.state["messages"])], last.index)
        if writer and writer.node and (reason or any(task.calls for task in run.snapshots[writer.at].tasks)):
            message = (
                f"The run ended on a reply from {node_path(run.snapshots[writer.at], writer.node)} that is "
                f"{'cut off' if has_text else 'empty'}{f', with the finish reason {reason}' if reason else ''}."
            )
            yield Finding(
                "reply-unfinished",
                "warning",
                writer.at,
                "messages",
                writer.node,
                message,
                _FIX_FOR_A_REPLY,
                reply["id"],
            )


def _finish_reason(reply: Message) -> str:
    about = reply.get("response_metadata") or {}
    reasons = (
        about.get("finish_reason"),
        about.get("stop_reason"),
        (about.get("incomplete_details") or {}).get("reason"),
    )
    return str(next(filter(None, reasons), "")).lower()
