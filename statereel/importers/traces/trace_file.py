"""Finds the spans in a file, and offers its traces as threads. Traces that name the same thread are its turns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import count, islice
from typing import Any

from statereel.importers.checkpoint_runs import thread_runs
from statereel.importers.documents import json_documents, note_skipped
from statereel.importers.thread_list import NoSteps, ThreadRow, ThreadSource, last_message
from statereel.importers.traces.contents import Contents, parsed
from statereel.importers.traces.graph_steps import CheckpointBuilder, graph_calls, own_metadata
from statereel.importers.traces.open_telemetry import OPEN_TELEMETRY
from statereel.importers.traces.services import LANGFUSE, LANGSMITH
from statereel.importers.traces.spans import Format, Json, Span, SpanTree, as_dict, first, seconds_of
from statereel.importers.traces.transcript import Transcripts
from statereel.model import json_text
from statereel.model.run import Run

_FORMATS = (LANGSMITH, OPEN_TELEMETRY, LANGFUSE)
_MAY_HOLD_SPANS = re.compile(r'[".](?:span_?id|trace_?id|run_type|dotted_order|start_time)\\?"', re.IGNORECASE)
_INNER_SPANS = ("child_runs", "children", "spans", "child_spans")


@dataclass
class _Record:
    format: Format
    data: Json
    parent: str | None
    """The id of the record that it stood inside."""
    session: str | None

    @cached_property
    def start(self) -> float:
        return seconds_of(self.format.start(self.data))

    def span(self, id: str) -> Span | None:
        """Returns None for a record whose parts are not of the types that its format has."""
        try:
            span = self.format.to_span(self.data)
        except (AttributeError, TypeError, ValueError, KeyError):
            return None
        span.id, span.parent, span.session = id, span.parent or self.parent, span.session or self.session
        return span


@dataclass
class _Trace:
    id: str
    records: dict[str, _Record] = field(default_factory=dict)

    @cached_property
    def start(self) -> float:
        return min(record.start for record in self.records.values())

    def spans(self, newest_first: bool = False) -> Iterator[Span]:
        ordered = sorted(self.records.items(), key=lambda item: item[1].start, reverse=newest_first)
        return filter(None, (record.span(id) for id, record in ordered))

    @cached_property
    def about(self) -> tuple[str | None, Json] | None:
        """Its thread and its metadata, from its first few spans. None if it has no call and no node."""
        thread, metadata = None, dict[str, Any]()
        for span in self.spans():
            thread, metadata = thread or span.thread, metadata or own_metadata(span)
            if span.kind != "other" or span.node:
                return thread, metadata
        return None


def read_traces(text: str, name: str) -> "TraceFile | None":
    """Returns the spans in a file's text, or None if it has none."""
    if not _MAY_HOLD_SPANS.search(text):
        return None
    file = TraceFile(name)
    try:
        documents = json_documents(text, name, file.skipped, file.notes)
    except json_text.Malformed:
        return None
    file.add(documents)
    return file if file.span_count else None


class TraceFile(ThreadSource):
    """The spans of a file. They stay as they were parsed until their thread is listed or opened."""

    def __init__(self, name: str) -> None:
        self.name, self.skipped, self.notes = name, Counter[str](), list[str]()
        self._traces: dict[str, _Trace] = {}
        self._numbers = count(1)

    def add(self, value: Any, trace: str | None = None, parent: str | None = None, session: str | None = None) -> None:
        """Adds each span in the value, under whatever keys they stand."""
        if isinstance(value, list):
            for item in value:
                self.add(item, trace, parent, session)
        elif isinstance(value, dict):
            format = next((format for format in _FORMATS if format.is_record(value)), None)
            if format is None:
                session = first(as_dict(value.get("trace")) or value, "sessionId", "session_id") or session
                self.add([part for part in value.values() if isinstance(part, list | dict)], trace, parent, session)
                return
            own_trace, id = format.ids(value)
            id = f"span-{next(self._numbers)}" if id is None else str(id)
            trace = str(own_trace or trace or self.name)
            records = self._traces.setdefault(trace, _Trace(trace)).records
            if id in records:  # a run is sent in two parts, as it starts and as it ends
                records[id].data = records[id].data | {key: part for key, part in value.items() if part is not None}
            else:
                records[id] = _Record(format, value, parent, session)
            self.add([value[key] for key in _INNER_SPANS if key in value], trace, id, session)

    @property
    def span_count(self) -> int:
        return sum(len(trace.records) for trace in self._traces.values())

    @cached_property
    def by_thread(self) -> dict[str, list[_Trace]]:
        """Each thread's traces, oldest first. The newest thread comes first."""
        threads = defaultdict(list)
        for trace in sorted(self._traces.values(), key=lambda trace: trace.start):
            if trace.about:
                threads[trace.about[0] or trace.id].append(trace)
        return dict(sorted(threads.items(), key=lambda item: -item[1][-1].start))

    def newest_first(self, skip: int, batch: int) -> Iterator[ThreadRow]:
        for thread, traces in islice(self.by_thread.items(), skip, None):
            last = traces[-1]
            updated = datetime.fromtimestamp(last.start, UTC) if last.start else None
            metadata = last.about[1] if last.about else {}
            yield ThreadRow(thread, None, updated, _last_message(last), metadata, [trace.id for trace in traces])

    def runs(self, thread: str, skipped: Counter[str], notes: list[str]) -> list[Run]:
        traces = self.by_thread.get(thread) or [trace for trace in [self._traces.get(thread)] if trace and trace.about]
        skipped |= self.skipped
        notes += self.notes
        trees = [SpanTree(list(trace.spans())) for trace in traces]
        for trace, tree in zip(traces, trees, strict=True):
            note_skipped(skipped, "span", [f"id {id}" for id in trace.records if id not in tree.by_id])
            if any(span.parent and span.parent not in tree.by_id and span.node for span in tree.spans):
                last = max(tree.spans, key=lambda span: span.end or span.start)
                notes.append(f"Trace {trace.id} lacks the span of its graph. It ends after {last.node or last.name}.")
        contents, name = Contents(), traces[0].about[0] if traces and traces[0].about else None
        builder, transcripts = CheckpointBuilder(contents), Transcripts(contents)
        for tree in trees:
            calls = graph_calls(tree)
            for call in calls:
                builder.add(call)
            if not calls:
                transcripts.add(tree)
        runs = thread_runs(self.name, name or thread, builder.checkpoints, notes) if builder.checkpoints else []
        runs += transcripts.runs(self.name, name or thread)
        if traces and not runs:
            raise NoSteps(
                f"The spans of {thread} hold no messages. Many tracers leave those out by default: turn on the "
                "capture of message content in yours, and trace it again."
            )
        return runs


def _last_message(trace: _Trace) -> str:
    contents = Contents()
    for span in trace.spans(newest_first=True):
        said = contents.messages(span.output, is_reply=True) if span.kind == "model" else []
        state = {"messages": [vars(message) for message in said]} if said else parsed(span.output)
        if text := last_message(state):
            return text
    return ""
