"""The one form that every trace format is turned into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from statereel.compat.names import NODE_KEY

Json = dict[str, Any]
SpanKind = Literal["model", "tool", "other"]

_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")
_LATEST_SECONDS = 1e11  # a larger time is in a smaller unit


@dataclass(eq=False)
class Span:
    """One piece of traced work. Its values are as the file has them, which may be JSON text. None is unknown."""

    id: str
    parent: str | None
    name: str
    kind: SpanKind = "other"
    start: float = 0.0
    end: float | None = None
    input: Any = None
    """For a model, its messages in any form. For a tool, its arguments."""
    output: Any = None
    error: str = ""
    metadata: Json = field(default_factory=dict)
    """The metadata of LangChain's config, in which LangGraph names the node and the step."""
    session: str | None = None
    # For a model:
    model: str | None = None
    system: Any = None
    tools: Any = None
    parameters: Any = None
    tokens: tuple[Any, Any] = (None, None)
    """The counts of input and output tokens."""
    # For a tool:
    call_id: str | None = None

    @property
    def ms(self) -> float:
        return round(max(0.0, self.end - self.start) * 1000, 1) if self.end and self.start else 0.0

    @property
    def node(self) -> str | None:
        node = self.metadata.get(NODE_KEY)
        return None if node in (None, "") else str(node)

    @property
    def thread(self) -> str | None:
        named = (self.metadata.get(key) for key in _THREAD_KEYS)
        return next((str(name) for name in (*named, self.session) if name not in (None, "")), None)


class Format(NamedTuple):
    """The reader of one format's records. Only `to_span` may be slow, since a list of traces seldom calls it."""

    is_record: Callable[[Json], bool]
    ids: Callable[[Json], tuple[Any, Any]]
    """Gives a record's trace id and its own."""
    start: Callable[[Json], Any]
    to_span: Callable[[Json], Span]


def first(data: Json, *keys: str) -> Any:
    """Returns the value of the first of these keys that has one."""
    return next((data[key] for key in keys if data.get(key) not in (None, "")), None)


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def seconds_of(time: Any) -> float:
    """Reads a time that is ISO text, or a number in any unit since 1970. Returns 0 for anything else."""
    try:
        if isinstance(time, list):  # seconds and nanoseconds
            return float(time[0]) + float(time[1]) / 1e9
        if isinstance(time, str) and "-" in time:
            moment = datetime.fromisoformat(time.strip('"'))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        number = float(time)
    except (TypeError, ValueError, IndexError, OverflowError):
        return 0.0
    return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 0 <= number / unit < _LATEST_SECONDS), 0.0)


class SpanTree:
    """The spans of one trace, in the order in which they started. A parent may be missing."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: span.start)
        self.by_id = {span.id: span for span in spans}

    def around(self, span: Span) -> Iterator[Span]:
        """Yields the spans that enclose one, the nearest first."""
        seen = {span.id}
        while span.parent in self.by_id and span.parent not in seen:
            span = self.by_id[span.parent or ""]
            seen.add(span.id)
            yield span

    def calls(self) -> list[Span]:
        """Returns the model and tool calls. Two libraries may trace one call, one inside the other; it counts once."""
        inner: dict[Span, list[Span]] = {span: [] for span in self.spans if span.kind != "other"}
        for span in list(inner):
            outer = next((other for other in self.around(span) if other.kind != "other"), None)
            if outer and outer.kind == span.kind and (span.kind == "model" or outer.name == span.name):
                inner[outer].append(span)
        dropped = set()
        for outer, spans in reversed(inner.items()):
            if len(spans) == 1:
                vars(outer).update({key: part for key, part in vars(spans[0]).items() if _is_unset(vars(outer)[key])})
                dropped.add(spans[0])
            elif spans:  # it is a loop around calls, and no call itself
                dropped.add(outer)
        return [span for span in inner if span not in dropped]


def _is_unset(value: Any) -> bool:
    return value in (None, "", (None, None), [], {})
