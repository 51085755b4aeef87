"""A request as the command line and the Python API give it. Users' scripts rely on these keys."""

from copy import deepcopy
from dataclasses import asdict
from typing import Any

from statereel.errors import Refused, nearest
from statereel.model.json_text import cut, dumps
from statereel.model.messages import calls_of, text_of
from statereel.model.model_calls import find_call
from statereel.model.request_parts import TOOL_PREFIX
from statereel.model.run import Run
from statereel.model.token_estimates import scaled
from statereel.project.prompt_sources import PromptSource, project_of
from statereel.view.request_reader import IMPLIED, Request, RequestPart, RequestReader

UNKNOWN = "unknown"
_PREVIEW = 100
_SHORTEST_ENDING = 4


def request_json(run: Run, at: int | None = None, call: int | None = None, part: str | None = None) -> dict[str, Any]:
    """Returns a request, or with `part` that one part of it with its content."""
    reader = RequestReader(run)
    request = reader.read(find_call(run, at, call))
    found, size, tokens = request.found, request.size, _tokens(request)
    parameters, reply = run.view(found.call.params) or {}, run.view(found.call.reply)
    if part in ("parameters", "reply"):
        return {"part": part, "content": parameters if part == "parameters" else reply}
    if part == UNKNOWN and size["unknown"]:
        raise Refused(f"That part was not saved. {IMPLIED}")
    if part is not None:
        chosen = _part_named(request, part)
        sources = reader.sources([chosen], project_of(run)).get(chosen, [])
        return _part_json(reader, chosen, tokens.get(chosen, 0), sources) | {
            "content": deepcopy(reader.content(chosen)),
            "texts": reader.texts(chosen),
            "in_state": run.view(chosen.origin),
        }
    by_part = reader.sources(request.parts, project_of(run))
    parts = [_part_json(reader, item, tokens[item], by_part.get(item, [])) for item in request.parts]
    if size["unknown"]:
        blank = dict.fromkeys(parts[0]) | {"edited": False, "sources": [], "preview": "Not saved"}
        parts.insert(0, blank | {"kind": "system", "part": UNKNOWN, "tokens": size["unknown"]})
    error = found.call.error
    return {
        "at": found.at,
        "call": found.number,
        "node": found.label,
        "model": found.call.model,
        "tokens": size["tokens"],
        "counted": size["counted"],
        "cached": size["cached"],
        "implied": found.is_implied,
        "left_out": [item.name for item in request.left_out],
        "first_difference": request.difference,
        "changes": [asdict(change) for change in request.changes],
        "parts": parts,
        "parameters": parameters,
        "reply": reply,
        "error": error and {"type": error.type, "message": error.message},
    }


def _tokens(request: Request) -> dict[RequestPart, int]:
    """Shares out the tokens of each kind among its parts."""
    size, tokens = request.size, dict[RequestPart, int]()
    for kind, total in (("system", size["system"]), ("tool", size["tools"]), ("message", size["messages"])):
        parts = [part for part in request.parts if part.kind == kind]
        tokens |= zip(parts, scaled([part.estimate for part in parts], total), strict=True)
    return tokens


def _part_json(reader: RequestReader, part: RequestPart, tokens: int, sources: list[PromptSource]) -> dict[str, Any]:
    is_tool = part.kind == "tool"
    message = {} if is_tool else reader.content(part)
    return {
        "kind": part.kind,
        "part": part.name,
        "name": part.name.removeprefix(TOOL_PREFIX) if is_tool else None,
        "message_id": message.get("id"),
        "type": message.get("type"),
        "tokens": tokens,
        "at": part.at,
        "node": part.node,
        "mark": part.mark,
        "edited": part.is_edited,
        "sources": sources,
        "preview": _one_line("".join(reader.texts(part)[:1])) if is_tool else message_preview(message),
    }


def message_preview(message: dict[str, Any]) -> str:
    content = message.get("content")
    kinds = [block.get("type") for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    calls = [f"{call.get('name')}({cut(dumps(call.get('args')), _PREVIEW)})" for call in calls_of(message)]
    return _one_line(" ".join([text_of(content), *calls]).strip() or " ".join(f"[{kind}]" for kind in kinds))


def _one_line(text: str) -> str:
    return cut(" ".join(text[: 4 * _PREVIEW].split()), _PREVIEW)


def _part_named(request: Request, name: str) -> RequestPart:
    """Finds a part by its name, a tool by its own name, or a message by the end of its id."""
    parts = {part.name: part for part in (*request.left_out, *request.parts)}
    if exact := parts.get(name) or parts.get(TOOL_PREFIX + name):
        return exact
    ending = name.lstrip("…")
    alike = [known for known in parts if known.endswith(ending)] if len(ending) >= _SHORTEST_ENDING else []
    if len(alike) == 1:
        return parts[alike[0]]
    if alike:
        raise Refused(f"The names of {len(alike)} parts end in {ending!r}, such as {alike[0]}. Give more of the name.")
    close = nearest(name, parts)
    raise Refused(
        f"This request has no part {name!r}.{f' Did you mean {close!r}?' if close else ''} "
        "Give system, tool:NAME, a message's id, parameters or reply."
    )
