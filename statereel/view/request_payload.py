"""Builds what the player receives about model requests.

Each distinct part is described once. A request lists its parts by number, and that list is stored as changes to the
node's previous one, so that a page with every request of a run grows only with the run.
"""

from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from statereel.model.model_calls import FoundCall, model_calls_in
from statereel.model.request_diff import PartDiff
from statereel.model.request_parts import message_text_paths, tool_text_paths
from statereel.model.run import Run
from statereel.model.sent_messages import Mark, Memo
from statereel.model.values import Ref, Values
from statereel.project.prompt_sources import ProjectFiles, PromptSource
from statereel.view.previous_request import FirstDifference
from statereel.view.request_reader import IMPLIED, PartKind, RequestPart, RequestReader
from statereel.view.request_sizes import RequestSize, request_sizes
from statereel.view.snapshot_payload import WithValues


class SentPart(TypedDict):
    """A RequestPart, without the fields that have their default."""

    kind: PartKind
    name: str
    ref: Ref
    estimate: int
    texts: list[list[str | int]]
    """The path to each text that can be changed, in the order of model/request_parts.py."""
    position: NotRequired[int]
    mark: NotRequired[Mark]
    origin: NotRequired[Ref]
    at: NotRequired[int]
    node: NotRequired[str]
    field: NotRequired[str]
    isEdited: NotRequired[bool]


class SentRequest(TypedDict):
    """One model call's request. `parts` and `leftOut` are refs in `Requests.lists`."""

    size: RequestSize
    model: str
    parts: Ref
    leftOut: Ref
    difference: FirstDifference | None
    changes: list[PartDiff]
    implied: NotRequired[str]
    """If saved messages only imply the request, what is unknown about it."""
    reply: NotRequired[Ref]
    """The reply to an implied request. A recorded call has its own."""


class Requests(TypedDict):
    """Some requests, by "AT.CALL"."""

    calls: dict[str, SentRequest]
    parts: list[SentPart]
    lists: dict[Ref, tuple[str, str, str, Ref | None]]
    """A table of values that holds lists of positions in `parts`."""


class OneRequest(WithValues):
    """The app's response for one request."""

    requests: Requests
    cacheToken: NotRequired[str]


class AllRequests(Requests):
    """What an exported page has about a run's requests."""

    sizes: list[RequestSize]
    sources: dict[int, list[PromptSource]]
    """By position in `parts`."""


def requests_payload(reader: RequestReader, calls: Iterable[FoundCall]) -> tuple[Requests, list[RequestPart]]:
    """Returns the payload for these calls, and the parts that it describes, in its order."""
    lists, sent = Values(), dict[str, SentRequest]()
    numbers: Memo[RequestPart, Ref] = Memo(lambda part: f"={len(numbers)}")
    latest: dict[tuple[str, str], Ref] = {}

    def listed(parts: list[RequestPart], base: Ref | None) -> Ref:
        return lists.add_list(list(map(numbers.__getitem__, parts)), base)

    for found in calls:
        request = reader.read(found)
        earlier = request.difference and sent.get(f"{request.difference['at']}.{request.difference['call']}")
        base = earlier["parts"] if earlier else latest.get((found.label, "parts"))
        entry = sent[f"{found.at}.{found.number}"] = SentRequest(
            size=request.size,
            model=found.call.model,
            parts=listed(request.parts, base),
            leftOut=listed(request.left_out, latest.get((found.label, "leftOut"))),
            difference=request.difference,
            changes=[vars(change) for change in request.changes],  # type: ignore[misc]
        )
        latest[found.label, "parts"] = entry["parts"]
        if request.left_out:
            latest[found.label, "leftOut"] = entry["leftOut"]
        if found.is_implied:
            entry["implied"] = IMPLIED
            if found.call.reply:
                entry["reply"] = found.call.reply
    nodes: dict[Ref, Any] = {ref: (node.kind, node.text, node.type, None) for ref, node in lists.nodes.items()}
    return Requests(calls=sent, parts=[_sent_part(reader, part) for part in numbers], lists=nodes), list(numbers)


def _sent_part(reader: RequestReader, part: RequestPart) -> SentPart:
    paths = (tool_text_paths if part.kind == "tool" else message_text_paths)(reader.content(part))
    sent = SentPart(kind=part.kind, name=part.name, ref=part.ref, estimate=part.estimate, texts=paths)
    more = {
        "position": part.position or None,
        "mark": part.mark,
        "origin": part.origin,
        "at": part.at,
        "node": part.node,
        "field": part.field or None,
        "isEdited": part.is_edited or None,
    }
    sent.update({name: value for name, value in more.items() if value is not None})  # type: ignore[typeddict-item]
    return sent


def sources_payload(
    reader: RequestReader, parts: list[RequestPart], project: ProjectFiles | None
) -> dict[int, list[PromptSource]]:
    found = reader.sources(parts, project)
    return {position: found[part] for position, part in enumerate(parts) if part in found}


def all_requests(run: Run, project: ProjectFiles | None) -> AllRequests:
    reader = RequestReader(run)
    requests, parts = requests_payload(reader, model_calls_in(run))
    return AllRequests(**requests, sizes=request_sizes(run), sources=sources_payload(reader, parts, project))
