"""What model providers reject, once LangChain's adapter for each has converted the request.

The rules follow the providers' published errors. A test compares what they say of the adapters with the real ones.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, Literal

from statereel.model.calls import ModelCall
from statereel.model.messages import Fault, Message, calls_of, is_text_block, text_of
from statereel.model.request_parts import RequestData, is_system, tool_name

Provider = Literal["OpenAI", "Anthropic", "Gemini"]
_ADAPTERS: dict[Provider, str] = {
    "Anthropic": "anthropic|claude",
    "Gemini": "google_|gemini",
    "OpenAI": r"openai|azure|gpt-|\bo\d",
}
_EVERY_PROVIDER: tuple[Provider, ...] = ("OpenAI", "Anthropic", "Gemini")
_TAKES_NO_PREFILL = re.compile(r"claude-\w+-(4[-.][6-9]|[5-9])\b|gemini-(3\.5-flash-lite|3\.[6-9]|[4-9])")
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_SPEAKER_NAME = re.compile(r"[^\s<|\\/>]+")
_REASONING = ("reasoning", "redacted_thinking")
_MOST_TOOLS = 128
_MOST_CACHE_MARKS = 4
_BOTH = "OpenAI and Anthropic reject this."
_PAIR_VERDICTS = {
    "unanswered": "OpenAI, Anthropic and Gemini reject this.",
    "malformed": f"{_BOTH} LangChain's Gemini adapter drops the call.",
    "orphan": f"{_BOTH} LangChain's Gemini adapter drops the result.",
    "late": f"{_BOTH} LangChain's Gemini adapter moves the result up.",
    "twice": f"{_BOTH} LangChain's Gemini adapter drops the second.",
}


@dataclass
class ProviderObjection:
    """A problem in a request, and what providers and LangChain's adapters do about it."""

    problem: str
    verdict: str
    rejected_by: tuple[Provider, ...] = ()
    error_words: str = ""
    """A pattern for the words in which a server refuses it. Other servers may be stricter than `rejected_by`."""
    position: int | None = None
    """The message at fault; None if the fault is in the tools or the parameters."""
    advice: str = ""
    cure: str = ""
    """An expression that gives `messages` without the problem, or `tools` if `position` is None."""
    dropped_by: Provider | None = None
    """The provider whose adapter silently leaves the message out."""


def provider_of(call: ModelCall) -> Provider | None:
    """Returns whose rules a call has to follow, judging by its adapter, or else by its model's name."""
    said = call.provider or call.model.lower()
    return next((provider for provider, pattern in _ADAPTERS.items() if re.search(pattern, said)), None)


def objections(messages: list[Message], faults: list[Fault]) -> list[ProviderObjection]:
    """Returns each reason why a provider may reject or alter this history, if it is sent as it is."""
    pairs = [
        ProviderObjection(str(fault), _PAIR_VERDICTS["malformed" if fault.is_malformed else fault.kind])
        for fault in faults
    ]
    return [*pairs, *_in_messages(messages)]


def request_objections(request: RequestData, model: str) -> list[ProviderObjection]:
    """Returns each reason why a provider may reject this request, other than calls and results that do not pair up."""
    return [
        *_in_messages(request.messages),
        *_in_the_ending(request.messages, model),
        *_in_tools(request),
        *_lost_reasoning(request.messages),
    ]


def _in_messages(messages: list[Message]) -> Iterator[ProviderObjection]:
    for rule in (_repeated_call_ids, _empty_messages, _late_system_messages, _opening, _speaker_names, _blocks):
        yield from rule(messages)


def _blocks_of(message: Message) -> list[Any]:
    content = message.get("content")
    return content if isinstance(content, list) else [content or ""]


def _is_blank(message: Message) -> bool:
    is_only_text = all(map(is_text_block, _blocks_of(message)))
    return is_only_text and not calls_of(message) and not text_of(message.get("content")).strip()


def _repeated_call_ids(messages: list[Message]) -> Iterator[ProviderObjection]:
    seen = set()
    for at, message in enumerate(messages):
        for id in (str(call.get("id")) for call in calls_of(message)):
            if id in seen:
                yield ProviderObjection(
                    f"Two tool calls have the id {id}.",
                    "Anthropic rejects this.",
                    ("Anthropic",),
                    r"unique|duplicate",
                    at,
                    "Give each tool call an id of its own where it is made, and its result the same id.",
                )
                return
            seen.add(id)


def _empty_messages(messages: list[Message]) -> Iterator[ProviderObjection]:
    words = r"empty|blank|whitespace|parts|must have|content.* (required|null|missing)"
    advice, cure = (
        "Give the message a text where it is written, or leave it out.",
        '[m for m in messages if m.text.strip() or m.type == "tool" or getattr(m, "tool_calls", None)]',
    )
    # Anthropic's adapter joins the user's side of a turn into one message, and then drops its blank texts.
    for is_users, group in groupby(enumerate(messages), lambda item: item[1]["type"] in ("human", "tool")):
        turn = list(group)
        if is_users and all(message["type"] == "human" and _is_blank(message) for _, message in turn):
            at, first = turn[0]
            verdict = "Anthropic rejects this." + ("" if first["content"] else " LangChain's Gemini adapter drops it.")
            problem = f"A human message is {'blank' if first['content'] else 'empty'}."
            yield ProviderObjection(problem, verdict, ("Anthropic",), words, at, advice, cure)
            break
    for at, message in enumerate(messages):
        if message["type"] == "ai" and _is_blank(message):
            verdict = "Gemini rejects this. LangChain's Anthropic adapter drops it once another message follows."
            yield ProviderObjection("An AI message is empty.", verdict, ("Gemini",), words, at, advice, cure)
            break


def _late_system_messages(messages: list[Message]) -> Iterator[ProviderObjection]:
    pairs = enumerate(pairwise(map(is_system, messages)), 1)
    late = [at for at, (before, this) in pairs if this and not before]
    if not late:
        return
    dropped_by: Provider | None = None if is_system(messages[0]) else "Gemini"
    if len(late) > 1 or is_system(messages[0]):
        problem = "A second system message stands in mid-history."
        verdict = (
            "LangChain's Anthropic adapter raises an error, unless the model takes one in that place. Its Gemini "
            f"adapter {'drops it' if dropped_by else 'merges it into the system prompt'}."
        )
    else:
        problem = "A system message stands in mid-history."
        verdict = (
            "LangChain's Gemini adapter drops it. Its Anthropic adapter moves it to the front, unless the model "
            "takes one in that place."
        )
    advice = "Write it as a human message, or convert it when it is sent."
    cure = '[HumanMessage(m.content) if m.type == "system" and at else m for at, m in enumerate(messages)]'
    yield ProviderObjection(problem, verdict, (), r"system", late[0], advice, cure, dropped_by)


def _opening(messages: list[Message]) -> Iterator[ProviderObjection]:
    spoken = [(at, message) for at, message in enumerate(messages) if not is_system(message)]
    if not spoken:
        return
    for (_, before), (at, message) in pairwise([(0, {"type": "ai"}), *spoken]):
        if message.get("tool_calls") and before["type"] == "ai":
            is_first = at == spoken[0][0]
            yield ProviderObjection(
                "The history starts with a tool call." if is_first else "A tool call follows another AI message.",
                "Gemini rejects this: a call must follow a human message or a tool's result.",
                ("Gemini",),
                r"function.?call turn|first message|(start|begin) with|user query|alternat",
                at,
                "Put a human message before the call. When you trim a history, keep its first human message.",
                '[item for at, m in enumerate(messages) for item in [HumanMessage("Continue."), m]['
                'not getattr(m, "tool_calls", None) or (at > 0 and messages[at - 1].type in ("human", "tool")):]]',
            )
            return


def _speaker_names(messages: list[Message]) -> Iterator[ProviderObjection]:
    for at, message in enumerate(messages):
        if (name := message.get("name")) and message["type"] != "tool" and not _SPEAKER_NAME.fullmatch(name):
            yield ProviderObjection(
                f"A message has the name {name!r}.",
                "OpenAI rejects a name with a space, or with any of < > | / and \\.",
                (),  # its Responses API is sent no names
                r"\bname\b",
                at,
                "Use a name of letters, digits, - and _, or leave it out when the message is sent.",
                '[m.model_copy(update={"name": None}) for m in messages]',
            )
            return


def _blocks(messages: list[Message]) -> Iterator[ProviderObjection]:
    marked = []
    for at, message in enumerate(messages):
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        marked += [at for block in blocks if isinstance(block, dict) and block.get("cache_control")]
    if len(marked) > _MOST_CACHE_MARKS:
        verdict = f"Anthropic rejects more than {_MOST_CACHE_MARKS}."
        advice = "Mark only the newest message, on a copy, so that the marks do not pile up in the state."
        problem = f"More than {_MOST_CACHE_MARKS} blocks have a cache_control mark."
        yield ProviderObjection(problem, verdict, ("Anthropic",), r"cache", marked[_MOST_CACHE_MARKS], advice)


def _in_the_ending(messages: list[Message], model: str) -> Iterator[ProviderObjection]:
    spoken = [at for at, message in enumerate(messages) if not is_system(message)]
    ask = '[*messages, HumanMessage("Continue.")]'
    if not spoken:
        yield ProviderObjection(
            "The request has no message but the system prompt." if messages else "The request has no messages.",
            "Anthropic and Gemini reject this.",
            ("Anthropic", "Gemini"),
            r"at least one|contents|no user|empty|messages.* required",
            max(0, len(messages) - 1),
            "Send the question as a human message.",
            ask,
        )
    elif (last := messages[spoken[-1]])["type"] == "ai" and not calls_of(last):
        yield ProviderObjection(
            "The request ends on an AI message.",
            "Newer Claude and Gemini models reject this. Older ones take it as the start of their own reply.",
            ("Anthropic", "Gemini") if _TAKES_NO_PREFILL.search(model) else (),
            r"prefill|(last|final) (message|role|turn|request)|end(s|ing)? with",
            spoken[-1],
            "End the request on a human message or a tool's result.",
            ask,
        )


def _lost_reasoning(messages: list[Message]) -> Iterator[ProviderObjection]:
    def has_reasoning(message: Message) -> bool:
        blocks = [block for block in _blocks_of(message) if isinstance(block, dict)]
        is_signed = any(block.get("signature") or block.get("type") in _REASONING for block in blocks)
        return is_signed or any(re.search("reasoning|signature", key) for key in message.get("additional_kwargs") or ())

    asking = [at for at, message in enumerate(messages) if message.get("tool_calls") and not has_reasoning(message)]
    if asking:
        yield ProviderObjection(
            "A reply with a tool call is sent back without its signed reasoning.",
            "A model that reasons may reject this.",
            error_words=r"(missing|expected|start with|passed back).*(thinking|reasoning|signature)"
            r"|(thinking|reasoning|signature).*(missing|required|passed back)",
            position=asking[-1],
            advice="Send the model's reply back whole. To change it, use model_copy, which keeps its other blocks.",
        )


def _in_tools(request: RequestData) -> Iterator[ProviderObjection]:
    names = Counter(map(tool_name, request.tools))
    if twice := next((name for name, count in names.items() if count > 1), None):
        yield ProviderObjection(
            f"Two tools are named {twice}.",
            "Anthropic and Gemini reject this.",
            ("Anthropic", "Gemini"),
            r"unique|duplicate|already defined",
            advice="Give each tool a name of its own, or offer it once.",
            cure="list({tool.name: tool for tool in tools}.values())",
        )
    if odd := next((name for name in names if not _TOOL_NAME.fullmatch(name)), None):
        advice = "Rename the tool, using only letters, digits, - and _."
        yield ProviderObjection(
            f"A tool is named {odd!r}.", _BOTH, ("OpenAI", "Anthropic"), r"pattern|\bname\b", advice=advice
        )
    if len(request.tools) > _MOST_TOOLS:
        yield ProviderObjection(
            f"The request offers {len(request.tools)} tools.",
            f"OpenAI's Chat Completions API rejects more than {_MOST_TOOLS}.",
            error_words=r"too long|maximum|too many",
            advice="Offer only the tools that this step needs.",
        )
    choice = request.parameters.get("tool_choice")
    chosen = tool_name(choice) if isinstance(choice, dict) and choice.keys() & {"function", "name"} else None
    if chosen and chosen not in names:
        yield ProviderObjection(
            f"tool_choice names {chosen}, which is not among the request's tools.",
            "OpenAI, Anthropic and Gemini reject this.",
            _EVERY_PROVIDER,
            r"tool.?choice|not found",
            advice=f"Keep {chosen} among the tools, or leave tool_choice out.",
        )


def position_on_the_wire(messages: list[Message], provider: Provider | None, index: int) -> int | None:
    """Returns the position of the first message in the one that the adapter sends as number `index`."""
    joined = {"Anthropic": ("human", "tool"), "Gemini": ("tool",)}.get(provider or "")
    starts = list(range(len(messages)))
    if joined:
        kept = [at for at in starts if not is_system(messages[at])]
        is_joined = [messages[at]["type"] in joined for at in kept]
        starts = [at for n, at in enumerate(kept) if not (n and is_joined[n] and is_joined[n - 1])]
    return starts[index] if index < len(starts) else None
