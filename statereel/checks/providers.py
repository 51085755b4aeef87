"""Which model providers would turn a history down, going by their published errors and LangChain's adapters."""

from collections import Counter
from dataclasses import dataclass

from statereel.model.messages import Fault, Message, calls_of

_BOTH = "OpenAI and Anthropic reject this."
_VERDICTS = {
    "unanswered": "OpenAI, Anthropic and Gemini reject this.",
    "orphan": f"{_BOTH} LangChain's Gemini adapter drops the result.",
    "late": _BOTH,
    "twice": _BOTH,
}


@dataclass
class Objection:
    problem: str
    verdict: str


def objections(messages: list[Message], faults: list[Fault]) -> list[Objection]:
    found = [Objection(str(fault), _VERDICTS[fault.kind]) for fault in faults]
    ids = Counter(str(call.get("id")) for message in messages for call in calls_of(message))
    found += [Objection(f"Two tool calls have the id {id}.", _BOTH) for id, count in ids.items() if count > 1]
    if any(m["type"] in ("human", "ai") and not m["content"] and not calls_of(m) for m in messages):
        found.append(Objection("A message is empty.", "Anthropic and Gemini reject this."))
    first = next((i for i, message in enumerate(messages) if message["type"] != "system"), len(messages))
    if any(message["type"] == "system" for message in messages[first:]):
        verdict = "LangChain's Anthropic adapter raises an error; its Gemini adapter merges the message into the first."
        found.append(Objection("A system message stands in mid-history.", verdict))
    return found
