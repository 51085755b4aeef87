"""Builds conversations from the model and tool calls of a trace that does not name LangGraph's nodes."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from statereel.codec.encoder import Encoder
from statereel.importers.checkpoint_runs import task_record
from statereel.importers.checkpoints import SavedModelCall, SavedTask, SavedToolCall
from statereel.importers.conversations import Conversation, Step, conversation_run
from statereel.importers.message_formats import pair_results
from statereel.importers.traces.contents import Contents
from statereel.importers.traces.spans import Span, SpanTree
from statereel.model.json_text import dumps
from statereel.model.messages import text_of
from statereel.model.records import Failure, Outcome, PendingTasks, UnfinishedStep
from statereel.model.run import Run


@dataclass
class Entry:
    message: BaseMessage
    task: SavedTask | None = None
    """The calls that made the message, and any before it that made none."""


def _key(message: BaseMessage) -> object:
    """Tells messages apart. A reply may be saved in one form as an output, and in another in the next request."""
    if isinstance(message, ToolMessage) and message.tool_call_id:
        return message.tool_call_id
    calls = [(call["name"], dumps(sorted(call["args"].items()))) for call in getattr(message, "tool_calls", [])]
    return message.type, tuple(calls) or "".join(text_of(message.content).split()) or dumps(message.content)


class Transcripts:
    """The conversations of one thread: its own, and one for each tool call in which a subagent ran."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._by_tool: dict[Span | None, _Transcript] = defaultdict(_Transcript, {None: _Transcript()})

    def add(self, tree: SpanTree) -> None:
        running: list[Span] = []
        for span in tree.calls():
            running = [tool for tool in running if (tool.end or 0) > span.start]
            around = [tool for tool in tree.around(span) if tool.kind == "tool" and tool.name != span.name]
            if span.kind == "model":
                call = self._contents.model_call(span)
                # Not every tracer makes a subagent's spans children of its tool's.
                self._by_tool[next(iter(around or running[::-1]), None)].add(call, span.node or "model")
            else:
                used = self._contents.tool_call(span)
                askers = [
                    tool for tool in (*running[::-1], None) if tool in self._by_tool and self._by_tool[tool].asked(used)
                ]
                self._by_tool[next(iter([*around, *askers]), None)].add(used, span.node or "tools")
                running.append(span)

    def runs(self, name: str, thread: str) -> list[Run]:
        runs = {tool: transcript.run(name, thread) for tool, transcript in self._by_tool.items() if transcript.entries}
        for tool, run in runs.items():
            run.name = f"inside {tool.name}" if tool else ""
        return list(runs.values())


class _Transcript:
    """Each request repeats the history, so only what is new in it is added. System prompts stay in the requests."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.unplaced = SavedTask()
        """The calls since the last message that have made none, as when they failed."""
        self._had: Counter[object] = Counter()
        self._waiting: list[dict] = []
        """The tool calls of the latest reply that have no result yet."""

    def add(self, call: SavedModelCall | SavedToolCall, node: str) -> None:
        if isinstance(call, SavedModelCall):
            self._add_request(call.messages or [])
        message = call.reply if isinstance(call, SavedModelCall) else self._result(call)
        self.unplaced.calls.append(call)
        self.unplaced.attempts = [(sum(item.ms for item in self.unplaced.calls), None)]
        self.unplaced.node = node
        if message is not None:
            self._append(message, self.unplaced)
            self.unplaced = SavedTask()

    def run(self, name: str, thread: str) -> Run:
        """Returns the conversation as a run with a snapshot for each message."""
        messages = [entry.message for entry in self.entries]
        pair_results(messages)
        ids = Counter(message.id for message in messages)
        for message in messages:  # each span may number its messages anew
            message.id = message.id if ids[message.id] == 1 else None
        steps = [
            Step(message, entry.task.node if entry.task else None)
            for message, entry in zip(messages, self.entries, strict=True)
        ]
        run = conversation_run(name, Conversation(name, steps, thread))
        encoder, history = Encoder(run.table), None
        for snapshot, entry in zip(run.snapshots, self.entries, strict=True):
            if entry.task:
                snapshot.tasks = [task_record(encoder, entry.task, history)]
            history = snapshot.state["messages"]
        run.invocations[0].keeps_calls = any(task.calls for snapshot in run.snapshots for task in snapshot.tasks)
        if self.unplaced.calls:
            task, last = task_record(encoder, self.unplaced, history), len(run.snapshots) - 1
            if error := self.unplaced.calls[-1].error:
                task.error = Failure(error.type, error.message, task.node, "The data holds no traceback.")
                run.outcome = Outcome("failed", error=task.error)
            run.unfinished_steps.append(UnfinishedStep(last, [PendingTasks(last, [task])], error=task.error))
        return run

    def _append(self, message: BaseMessage, task: SavedTask | None) -> None:
        self._had[_key(message)] += 1
        self.entries.append(Entry(message := message.model_copy(deep=True), task))
        if isinstance(message, AIMessage):
            self._waiting = list(message.tool_calls)  # type: ignore[arg-type]
        elif isinstance(message, ToolMessage):
            self._waiting = [call for call in self._waiting if not call["id"] or call["id"] != message.tool_call_id]

    def _add_request(self, messages: list[BaseMessage]) -> None:
        seen = Counter[object]()
        for message in (item for item in messages if not isinstance(item, SystemMessage)):
            seen[key := _key(message)] += 1
            # A program that sends no history may ask the same question twice.
            is_asked = message is messages[-1] and message.type == "human"
            is_new = seen[key] > self._had[key] or (is_asked and key != _key(self.entries[-1].message))
            if is_new and not self._is_already_there(message):
                self._append(message, self._maker_of(message))

    def _maker_of(self, message: BaseMessage) -> SavedTask | None:
        """Takes the call that made a message which only a later request shows, if the trace has that call."""
        kind, node = (SavedModelCall, "model") if isinstance(message, AIMessage) else (SavedToolCall, "tools")
        at = next((at for at, call in enumerate(self.unplaced.calls) if isinstance(call, kind)), None)
        if at is None or not isinstance(message, AIMessage | ToolMessage):
            return None
        call = self.unplaced.calls.pop(at)
        return SavedTask(node=node, calls=[call], attempts=[(call.ms, None)])

    def _is_already_there(self, result: BaseMessage) -> bool:
        """A result from a tool's span may lack its call's id, and then only its text shows that this is the same."""
        for entry in reversed(self.entries if isinstance(result, ToolMessage) else ()):
            if not isinstance(entry.message, ToolMessage):
                break
            if not entry.message.tool_call_id and entry.message.content == result.content:
                self._had[_key(result)] += 1
                return True
        return False

    def asked(self, call: SavedToolCall) -> list[dict]:
        """Returns the waiting tool calls that this one may answer, the likeliest first."""
        alike = [
            item for item in self._waiting if call.name == item["name"] or (call.call_id and call.call_id == item["id"])
        ]
        return sorted(alike, key=lambda item: (item["id"] != call.call_id, item["args"] != call.args))

    def _result(self, call: SavedToolCall) -> ToolMessage | None:
        """Returns a tool's result as a message, unless no model asked for the call."""
        alike = self.asked(call)
        if not alike or (call.result is None and call.error is None):
            return None
        self._waiting.remove(alike[0])
        id = alike[0]["id"] or ""
        if isinstance(call.result, ToolMessage):
            return call.result.model_copy(update={"tool_call_id": id})
        content = (
            call.error.message if call.error else call.result if isinstance(call.result, str) else dumps(call.result)
        )
        return ToolMessage(content, tool_call_id=id, name=call.name, status="error" if call.error else "success")
