"""From what a person chose and typed at a miss (components/player/miss.js) to a Decision."""

from typing import Any

from components.drafts import answer_from
from statereel.errors import Refused
from statereel.model import jsontext
from statereel.model.records import from_data
from statereel.model.requests import Decision


def decision_from(given: dict[str, Any]) -> Decision:
    if given["how"] != "typed":
        return from_data(Decision, {"how": given["how"]})
    if "calls" in given:
        return Decision("typed", _reply(given["text"], given["calls"]))
    if not given["text"].strip():
        raise Refused('The result is empty. Type text or JSON; an empty text is "".')
    return Decision("typed", answer_from(given["text"]))


def _reply(text: str, calls: list[dict[str, str]]) -> dict[str, Any]:
    if not text.strip() and not calls:
        raise Refused("The reply is empty. Type its text, or add a tool call.")
    return {"content": text, "tool_calls": [{"name": call["name"], "args": _arguments(call)} for call in calls]}


def _arguments(call: dict[str, str]) -> Any:
    return jsontext.parse(call["args"].strip() or "{}", f"The arguments box of {call['name']}")
