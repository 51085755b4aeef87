"""Checks the user's replay choices before anything runs: the answer for a missed call, and the names in `live`."""

import gc
import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool

from statereel.codec.encoder import Encoder
from statereel.codec.http_messages import response_data
from statereel.compat.http import Request, Response
from statereel.errors import Refused, unknown
from statereel.model import json_text
from statereel.model.calls import Call, Decided, Effect, HttpCall, Miss, ModelCall, ToolRun, address_of, name_of
from statereel.model.continuation import was_opened
from statereel.model.graph import GraphInfo
from statereel.model.records import Invocation
from statereel.model.replay_report import is_older_recording
from statereel.model.requests import Decision
from statereel.model.run import Run
from statereel.replay.deserialize import new_call_id

_REPLY_SHAPE = 'Write text, or {"content": "…", "tool_calls": [{"name": "…", "args": {…}}]}.'


_HOST = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?")


def _miss_at(run: Run, at: int) -> Miss:
    miss = run.miss_at(at)
    if miss is None:
        raise Refused(f"No call waits for an answer at snapshot {at} of run {run.id}. Continue without a choice.")
    return miss


def invocation_that_missed(run: Run, at: int) -> Invocation:
    """Returns the invocation that stopped with a miss after snapshot `at`. Refuses if there is no such miss."""
    _miss_at(run, at)
    return next(item for item in reversed(run.invocations) if item.replay and item.first <= at + 1)


def decided_at(run: Run, at: int, decision: Decision) -> list[Decided]:
    """Returns the choices for the step that missed: the earlier ones, and then this decision with its answer."""
    miss = _miss_at(run, at)
    wanted, put = miss.wanted, Encoder(run.table).put
    if isinstance(wanted, Effect) and decision.how != "live":
        raise Refused("A connection or a program has no answer that could be given in its place. Let it run, or stop.")
    if decision.how == "recorded":
        wanted = replace(_with_answer_of(wanted, miss.nearest), order=wanted.order, branch=wanted.branch)
    elif decision.how == "typed" and isinstance(wanted, ModelCall):
        wanted = replace(wanted, reply=put(_reply(run, wanted, decision.value)))
    elif decision.how == "typed" and isinstance(wanted, ToolRun):
        wanted = replace(wanted, result=put(_result(wanted, decision.value)))
    elif decision.how == "typed" and isinstance(wanted, HttpCall):
        wanted = replace(wanted, response=put(_response(decision.value)))
    return [*miss.decided, Decided(decision.how, wanted, miss.task, overrides=miss.reason == "lost")]


def _with_answer_of(wanted: Call, nearest: Call | None) -> Call:
    if isinstance(wanted, ModelCall) and isinstance(nearest, ModelCall):
        return replace(nearest, model=wanted.model, messages=wanted.messages, tools=wanted.tools, params=wanted.params)
    if isinstance(wanted, ToolRun) and isinstance(nearest, ToolRun):
        return replace(nearest, args=wanted.args)
    if isinstance(wanted, HttpCall) and isinstance(nearest, HttpCall):
        return replace(nearest, request=wanted.request, digests=wanted.digests)
    raise Refused("No answer is recorded for anything like this call. Call it for real, or type the answer.")


def _response(body: Any) -> dict[str, Any]:
    """Returns an HTTP 200 response whose body is what the user typed."""
    text = body if isinstance(body, str) else json_text.dumps(body)
    kind = "application/json" if text.lstrip().startswith(("{", "[")) else "text/plain; charset=utf-8"
    response = Response(200, "OK", [("Content-Type", kind)], text.encode(errors="replace"))
    return response_data(response, Request("GET", "", [], b""))


def _result(call: ToolRun, value: Any) -> Any:
    """Returns a typed tool result. A node that calls the tool directly gets a value, so there JSON text is parsed."""
    if isinstance(value, str) and call.call_id is None:
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


def _reply(run: Run, call: ModelCall, value: Any) -> AIMessage:
    """Returns what the user typed as a model's reply: text, a message as JSON, or structured output."""
    if isinstance(value, AIMessage):
        return value
    is_structured = "response_format" in (run.view(call.params) or {})
    if isinstance(value, str) and value.lstrip().startswith("{") and ('"tool_calls"' in value or '"content"' in value):
        parsed = json_text.parse(value, "The reply")
        value = parsed if "tool_calls" in parsed or parsed.keys() == {"content"} else value
    if is_structured and isinstance(value, dict) and "tool_calls" not in value and value.keys() != {"content"}:
        value = json_text.dumps(value)
    given = {"content": value} if isinstance(value, str) else value
    if not isinstance(given, dict) or not given.keys() <= {"content", "tool_calls", "type", "role"}:
        raise Refused(f"That is not a model's reply. {_REPLY_SHAPE}")
    content, calls = given.get("content") or "", given.get("tool_calls") or []
    if not isinstance(content, str) or not isinstance(calls, list):
        raise Refused(f"In a reply, content is text and tool_calls is a list. {_REPLY_SHAPE}")
    if not content.strip() and not calls:
        raise Refused("The reply is empty. Type what the model says, or call a tool.")
    reply = AIMessage(content, tool_calls=[_tool_call(item, _tool_names(run, call)) for item in calls])
    if is_structured and not calls:
        reply.additional_kwargs["parsed"] = json_text.parse(content, "This model is asked for JSON, and the reply")
    return reply


def _tool_names(run: Run, call: ModelCall) -> list[str]:
    specs = [tool.get("function", tool) for tool in run.view(call.tools) or () if isinstance(tool, dict)]
    return [spec["name"] for spec in specs if isinstance(spec, dict) and "name" in spec]


def _tool_call(given: Any, names: list[str]) -> dict[str, Any]:
    if (
        not isinstance(given, dict)
        or not isinstance(given.get("name"), str)
        or not isinstance(given.get("args", {}), dict)
    ):
        raise Refused(f"A tool call has a name, and its args as a JSON object. {_REPLY_SHAPE}")
    if names and given["name"] not in names:
        raise unknown("tool", given["name"], names)
    id = str(given.get("id") or new_call_id())
    return {"type": "tool_call", "name": given["name"], "args": given.get("args", {}), "id": id}


def check_live_names(names: list[str], graph: GraphInfo, recordings: Callable[[], list[Run]]) -> None:
    """Refuses a name in `live` that neither the graph nor its recordings have.

    With a misspelt name the tool would be replayed, which looks like a real call that gave the same result.
    """
    known = dict.fromkeys(graph.all_tools())
    if known.keys() >= set(names):
        return
    runs = recordings()
    known |= dict.fromkeys(name for run in runs for name in _called_in(run))
    # Without a recording of them, nothing says which hosts and programs the nodes use.
    takes_any = not runs or any(is_older_recording(run) or was_opened(run) for run in runs)
    for name in names:
        if name in known or (takes_any and (_HOST.fullmatch(name) or shutil.which(name))) or _is_a_tool(name):
            continue
        raise unknown("tool, host or program", name, known)


def _called_in(run: Run) -> Iterator[str]:
    calls: list[Call] = [call for task in run.all_tasks() for call in (*task.all_calls, *task.effects)]
    for call in (*calls, *(unfinished.miss.wanted for unfinished in run.unfinished_steps if unfinished.miss)):
        if not isinstance(call, ModelCall):
            yield name_of(call)
        if isinstance(call, HttpCall):
            yield address_of(run.table, call)
        elif isinstance(call, Effect) and call.effect == "connection":
            yield call.detail


def _is_a_tool(name: str) -> bool:
    """Returns whether any tool in this process has the name. A node may call one that the graph does not show."""
    return any(issubclass(type(item), BaseTool) and vars(item).get("name") == name for item in gc.get_objects())
