"""Checks for requests that cost more than they need to: they overflow, old results fill them, or no cache can hit."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from statereel.checks.check import Check, Namespace
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import as_message, messages_of
from statereel.checks.senders import Sent, known_requests
from statereel.model.calls import Middleware, ModelCall
from statereel.model.deltas import common_length
from statereel.model.json_text import brief, dumps
from statereel.model.message_writers import MessageWriters
from statereel.model.messages import Message, calls_of, text_of
from statereel.model.records import Finding, Severity, Snapshot
from statereel.model.request_parts import RequestData, is_system, tool_name
from statereel.model.run import Run
from statereel.model.token_estimates import cached_tokens, counted_tokens, message_tokens, tool_tokens
from statereel.model.values import Ref

_CROWDED_TOKENS = 50_000
_CROWDED_SHARE = 0.75
_OLD_TURNS = 3
_SMALLEST_CACHED = 1_024  # tokens
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{4000}")
_DIGITS = re.compile(r"[0-9a-f-]*\d[0-9a-f-]*")
_TOOLS = "the tools' definitions"
_CLEARED = (
    '[m.model_copy(update={{"content": "[cleared]"}}) if m.type == "tool" and at < len(messages) - {keep} else m '
    "for at, m in enumerate(messages)]"
)


# What fills a request


def _groups(messages: list[Message]) -> dict[str, list[int]]:
    """Returns the positions of the messages of each kind, under words that name the kind."""
    names = {call.get("id"): call.get("name") for message in messages for call in calls_of(message)}
    groups = defaultdict(list)
    for at, message in enumerate(messages):
        if message["type"] == "tool":
            groups[f"results of {message.get('name') or names.get(message.get('tool_call_id')) or 'tools'}"].append(at)
        else:
            groups[f"{'AI' if message['type'] == 'ai' else message['type']} messages"].append(at)
    return groups


def overflow_finding(sent: Sent, error: str, writers: MessageWriters) -> Finding:
    """Returns the finding for a request that was too large, which names what fills it."""
    request = RequestData.of(sent.run.table, sent.call)
    sizes, groups = list(map(message_tokens, request.messages)), _groups(request.messages)
    totals = Counter({name: sum(sizes[at] for at in group) for name, group in groups.items()})
    totals[_TOOLS] = sum(map(tool_tokens, request.tools))
    [(name, size)] = totals.most_common(1)
    what = name if name == _TOOLS else f"the {name} ({len(groups[name]):,} of {len(sizes):,} messages)"
    whole = totals.total() or 1
    shares = [(other, part / whole) for other, part in totals.most_common(3)[1:]]
    others = [f", {share:.0%} {other.removeprefix('the ')}" for other, share in shares if share >= 0.1]
    message = (
        f"The request from {sent.node} was too large: {error} Of its {totals.total():,} tokens, by estimate, "
        f"{size / whole:.0%} are {what}{''.join(others)}."
    )
    finding = Finding("request-too-large", "error", sent.snapshot.index, None, sent.task.node, message, "")
    if name == _TOOLS:
        return replace(finding, fix=sent.fix("Offer only the tools that this step needs.", ""))
    largest = max(groups[name], key=sizes.__getitem__)
    if sizes[largest] * 2 > totals.total() or name == "system messages":
        finding.fix = sent.fix("Shorten that message where it is made, or keep its content in a file or a store.", "")
    else:
        finding.fix = _fix_for_old(sent, request.messages, are_results=name.startswith("results"))
    finding.message += (
        f" The largest of the {name} has {sizes[largest]:,} tokens{_binary_hint(request.messages[largest])}."
    )
    ref = sent.items[largest]
    middleware = sent.changer("system" if is_system(request.messages[largest]) else "messages")
    return sent.moved_to_writer(finding, ref, writers) or sent.blamed(finding, middleware)


def _binary_hint(message: Message) -> str:
    return ", and holds base64 data as text" if _is_binary(message) else ""


def _is_binary(message: Message) -> bool:
    return bool(_BASE64.search(text_of(message.get("content"))))


def _fix_for_old(sent: Sent, messages: list[Message], are_results: bool) -> str:
    if not are_results:
        half = sum(map(message_tokens, messages)) // 2
        options = 'token_counter="approximate", start_on="human", include_system=True'
        trimmed = f"trim_messages(messages, max_tokens={half}, {options})"
        return sent.fix("Send only the newest turns, or summarize the older ones.", trimmed)
    newest = next((at for at, message in enumerate(reversed(messages)) if message["type"] != "tool"), 0)
    return sent.fix("Leave the text of old results out of the request.", _CLEARED.format(keep=max(newest, 1)))


@dataclass
class RequestCrowded(Check):
    """Finds a node whose latest request is mostly the results of earlier turns, or holds binary data as text."""

    latest: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each node, the snapshot of its latest call and its task's position there."""

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for number, task in enumerate(snapshot.tasks):
            if task.calls:
                self.latest["|".join([*snapshot.path, task.node])] = snapshot.index, number
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        writers = MessageWriters(run)
        if any(unfinished.error and unfinished.last == len(run.snapshots) - 1 for unfinished in run.unfinished_steps):
            return  # if the size made it fail, RequestRefused says so
        for at, number in self.latest.values():
            snapshot = run.snapshots[at]
            for sent in known_requests(run, snapshot, snapshot.tasks[number])[-1:]:
                listed = messages_of(run.table, sent.items)
                if found := _binary_text(sent, listed) or _old_results(sent, listed):
                    yield sent.moved_to_writer(*found, writers) or found[0]


def _binary_text(sent: Sent, listed: list[tuple[Ref, Message]]) -> tuple[Finding, Ref] | None:
    for ref, message in listed:
        if _is_binary(message) and len(set(text_of(message["content"])[-2000:])) > 2 * len("0123456789"):
            text = (
                f"{sent.node} sent base64 data as the text of a {message['type']} message, about "
                f"{message_tokens(message):,} tokens. A model cannot read an image or a file in that form."
            )
            block = 'content = [{"type": "image", "base64": data, "mime_type": "image/png"}]'
            fix = make_fix("Return it as a content block, or save it and return its path.", block)
            return Finding("request-too-large", "warning", sent.snapshot.index, None, sent.task.node, text, fix), ref
    return None


def _old_results(sent: Sent, listed: list[tuple[Ref, Message]]) -> tuple[Finding, Ref] | None:
    if sent.run.table.size(sent.call.messages) < _CROWDED_TOKENS:
        return None
    messages = [message for _, message in listed]
    sizes, turns = (
        list(map(message_tokens, messages)),
        [at for at, item in enumerate(messages) if item["type"] == "human"],
    )
    old = [at for at in range(turns[-1]) if messages[at]["type"] == "tool"] if len(turns) > _OLD_TURNS else []
    size = sum(sizes[at] for at in old)
    largest = sorted(old, key=sizes.__getitem__)[::-1]
    if size < max(_CROWDED_TOKENS, _CROWDED_SHARE * sum(sizes)) or sum(sizes[at] for at in largest[:2]) > 0.9 * size:
        return None
    text = (
        f"{len(old):,} tool results from earlier turns make up {size / sum(sizes):.0%} of the request from "
        f"{sent.node}, about {size:,} tokens, and are sent again at every call. The largest has {sizes[largest[0]]:,}."
    )
    fix = _fix_for_old(sent, messages, are_results=True)
    finding = Finding("request-too-large", "warning", sent.snapshot.index, None, sent.task.node, text, fix)
    return finding, listed[largest[0]][0]


# The provider's cache


@dataclass
class _Caller:
    """One node's calls so far."""

    messages: Ref
    tools: Ref | None
    followed: int = 0
    """How many of them went on with the conversation of the call before."""
    broken: int = 0
    """How many of those changed the start of the request too."""
    finding: Finding | None = None


@dataclass
class CacheNeverHits(Check):
    """Finds a node whose requests keep changing near their start. A provider caches only an unchanged beginning."""

    callers: dict[str, _Caller] = field(default_factory=dict)

    def see(self, run: Run, snapshot: Snapshot, namespace: Namespace) -> Iterable[Finding]:
        for task in snapshot.tasks:
            for sent in known_requests(run, snapshot, task)[-1:] if task.calls else ():
                call = sent.call.original or sent.call
                if (caller := self.callers.get(sent.node)) is None:
                    self.callers[sent.node] = _Caller(call.messages, call.tools)
                    continue
                _compare(caller, replace(sent, call=call))
                caller.messages, caller.tools = call.messages, call.tools
        return ()

    def conclude(self, run: Run) -> Iterator[Finding]:
        for caller in self.callers.values():
            if caller.finding and caller.broken * 2 >= caller.followed and caller.broken > 1:
                counted = f" That happened at {caller.broken:,} of the {caller.followed:,} calls after the first."
                yield replace(caller.finding, message=caller.finding.message + counted)


def _compare(caller: _Caller, sent: Sent) -> None:
    table, call = sent.run.table, sent.call
    if table.appended(caller.messages, call.messages) is not None:
        position = None
    else:
        old, new = table.items(caller.messages), sent.items
        position = next((at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), len(old))
        # The last message may be a note that ends each request, which costs nothing.
        if len(new) <= len(old) or position >= len(old) - 1 or old[position + 1] != new[position + 1]:
            caller.followed += position == len(old) - 1
            return
    caller.followed += 1
    if position is None and (call.tools == caller.tools or not (call.tools and caller.tools)):
        return
    change = _tools_change(sent, caller.tools) if position is None else _text_change(sent, old[position], new[position])
    if change and (cached_tokens(table, call) or 0) * 2 <= (counted_tokens(call) or 0):
        caller.broken += 1
        if caller.finding is None or (caller.broken == 2 and not caller.finding.file):  # it may name the middleware
            caller.finding = _cache_finding(sent, *change)


def _tools_change(sent: Sent, before: Ref | None) -> tuple[str, str, bool]:
    """Returns the part that changed, how it changed, and whether that can hardly be on purpose."""
    old, new = (sent.run.view(ref) for ref in (before, sent.call.tools))
    if sorted(map(dumps, old)) == sorted(map(dumps, new)):
        return "tools", "offered the same tools in another order", True
    names = sorted({tool_name(tool) for tool in [*old, *new] if (tool in old) != (tool in new)})
    return "tools", f"changed the tools ({', '.join(names[:3])})", _is_only_numbers(dumps(old), dumps(new))


def _text_change(sent: Sent, before: Ref, after: Ref) -> tuple[str, str, bool] | None:
    old, new = (as_message(sent.run.table, ref) or {} for ref in (before, after))
    was, now = text_of(old.get("content")), text_of(new.get("content"))
    if was == now or old.get("type") != new.get("type") or new.get("type") == "tool":
        return None
    at = max(0, common_length(was, 0, now, 0) - 20)
    what = "the system prompt" if is_system(new) else f"an early {new['type']} message"
    how = f"changed {what} from {brief(was[at : at + 50], 60)} to {brief(now[at : at + 50], 60)}"
    return "system" if is_system(new) else "messages", how, _is_only_numbers(was, now)


def _is_only_numbers(old: str, new: str) -> bool:
    return _DIGITS.sub("", old) == _DIGITS.sub("", new)


def _uses_a_cache(sent: Sent, call: ModelCall) -> bool:
    table = sent.run.table
    return cached_tokens(table, call) is not None or "cache_control" in table.text(sent.items[0])


def _cache_finding(sent: Sent, part: str, how: str, is_by_accident: bool) -> Finding | None:
    call = sent.call
    tokens = counted_tokens(call) or sum(
        message_tokens(message) for _, message in messages_of(sent.run.table, sent.items)
    )
    if tokens < _SMALLEST_CACHED and not _uses_a_cache(sent, call):
        return None
    middleware = _prompt_changer(sent) if part == "system" else sent.changer(part)
    message = (
        f"{sent.sender(middleware)} {how}. A provider caches a request only up to the first change, so the "
        "conversation after it is paid for in full each time."
    )
    advice = (
        "Offer the same tools in the same order at every call."
        if part == "tools"
        else ("Keep the start of the request the same at every call. Put what changes into a message at the end.")
    )
    fix = sent.fix(advice, "sorted(tools, key=lambda tool: tool.name)" if "order" in how else "", "tools")
    if part != "tools":
        fix = make_fix(advice, "messages = [SystemMessage(fixed_text), *history, HumanMessage(changing_text)]")
    severity: Severity = "warning" if is_by_accident or _uses_a_cache(sent, call) else "note"
    return sent.blamed(
        Finding("cache-never-hits", severity, sent.snapshot.index, None, sent.task.node, message, fix), middleware
    )


def _prompt_changer(sent: Sent) -> Middleware | None:
    changers = [item for item in sent.call.middleware if "system" in item.changed]
    return next((item for item in changers if not item.code.is_library), next(iter(changers), None))
