"""A rule-based chat model for the demos. It keeps no state: each reply follows from the request alone."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

_HAN = re.compile(r"[\u4e00-\u9fff]+")
_NUMBER = re.compile(r"(?:(?<![\d.])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2}(?!\d))?")
_ADD = re.compile(r"plus|add|sum|total|and|\+|加|和", re.I)
_OTHER_MATH = re.compile(r"minus|subtract|times|multipl|divid|product|power|[*/×÷^减乘除]|\d\s*-\s+\d|\d-\d", re.I)
_WHO = re.compile(r"\bwhom?\b|\bwhat\b.*\bname\b|谁|叫什么|名字是", re.I)
_GREET = re.compile(r"greet|\bhello\b|\bhi\b|welcome|问候|招呼|问好|问个好|你好|欢迎", re.I)
_LOADED = re.compile(r"Loaded user name: (.+)")
_GREETED = re.compile(r"Hello, (.+)!")
_MENTIONS = [
    _LOADED,
    _GREETED,
    re.compile(r"(?:good day|goodbye|welcome|\bhi),\s*([^!.?\n(]+)", re.I),
    re.compile(r"(?i:greeted|name is)\s+([^\sa-z,.!?][^,.!?\n]*)"),
    re.compile(r"(?:你好|您好|愉快|欢迎)[，,]\s*([^！!。\n（]+)"),
    re.compile(r"(?:问候了|问候过|我叫|名字是)\s*([^！!。，？\n（谁什]+)"),
]


class OfflineModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "offline (rule-based)"

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        tools = {tool["function"]["name"] for tool in kwargs.get("tools", [])}
        return ChatResult(generations=[ChatGeneration(message=_Chat(messages, tools).reply())])


class _Chat:
    def __init__(self, messages: list[BaseMessage], tools: set[str]) -> None:
        self.messages, self.tools = messages, tools
        asked = max((i for i, message in enumerate(messages) if isinstance(message, HumanMessage)), default=-1)
        self.prompt = str(messages[asked].text) if asked >= 0 else ""
        self.turn = messages[asked + 1 :]
        # A Chinese name in an English sentence does not make the sentence Chinese.
        self.chinese = sum(map(len, _HAN.findall(self.prompt))) >= max(1, len(re.findall(r"[A-Za-z]{2,}", self.prompt)))

    def say(self, english: str, chinese: str) -> AIMessage:
        return AIMessage(chinese if self.chinese else english)

    def call(self, *wanted: tuple[str, dict[str, Any]]) -> AIMessage:
        used = [call["id"] for message in self.messages for call in getattr(message, "tool_calls", [])]
        used += [message.tool_call_id for message in self.messages if isinstance(message, ToolMessage)]
        free = (id for n in range(1, len(used) + 3) if (id := f"call_{n}") not in used)
        return AIMessage("", tool_calls=[{"name": name, "args": args, "id": next(free)} for name, args in wanted])

    def results(self, tool: str, messages: list[BaseMessage]) -> list[tuple[dict[str, Any], ToolMessage]]:
        args = {c["id"]: c["args"] for m in messages for c in getattr(m, "tool_calls", []) if c["name"] == tool}
        return [(args[m.tool_call_id], m) for m in messages if isinstance(m, ToolMessage) and m.tool_call_id in args]

    def reply(self) -> AIMessage:
        if "calculator" in self.tools and (answer := self.add()):
            return answer
        if "greet_user" in self.tools and _WHO.search(self.prompt):
            return self.recall()
        if "greet_user" in self.tools and _GREET.search(self.prompt):
            return self.greet()
        if "calculator" in self.tools:
            can = 'add numbers, as in "What is 12 plus 8?"', "做加法，比如“算一下 12 加 8”"
        else:
            can = "greet the current user, and say who was greeted", "问候当前用户，以及回答问候了谁"
        return self.say(
            f"That is beyond me: I am a rule-based offline model. I can {can[0]}",
            f"这超出了我的能力：我是基于规则的离线模型。我能{can[1]}。",
        )

    def add(self) -> AIMessage | None:
        numbers, done = _numbers(self.prompt), self.results("calculator", self.turn)
        if done and done[-1][1].status == "error":
            return self.say(f"The calculator failed: {done[-1][1].text}", f"计算器出错了：{done[-1][1].text}")
        if len(numbers) == 1:  # "add 5 to that"
            earlier = self.results("calculator", self.messages[: len(self.messages) - len(self.turn)])
            numbers = [*_numbers(earlier[-1][1].text)[:1], *numbers] if earlier else numbers
        if not done and (len(numbers) < 2 or _OTHER_MATH.search(self.prompt) or not _ADD.search(self.prompt)):
            return None
        so_far = _numbers(done[-1][1].text) if done else numbers
        if so_far and len(done) < len(numbers) - 1:
            return self.call(("calculator", {"a": so_far[0], "b": numbers[len(done) + 1]}))
        terms = [done[0][0].get("a"), *(args.get("b") for args, _ in done)]
        if "Sum" in self.tools and so_far and not self.results("Sum", self.turn):
            return self.call(("Sum", {"terms": terms, "total": so_far[0]}))
        total = done[-1][1].text
        return self.say(
            f"{' plus '.join(map(str, terms))} is {total}.", f"{' 加 '.join(map(str, terms))} 等于 {total}。"
        )

    def greet(self) -> AIMessage:
        loaded, greeted = self.results("load_user_name", self.turn), self.results("greet_user", self.turn)
        if not greeted:
            wanted = [*([] if loaded else ["load_user_name"]), "greet_user"]
            at_once = any(isinstance(m, SystemMessage) and "in one message" in m.text for m in self.messages)
            return self.call(*[(name, {}) for name in (wanted if at_once else wanted[:1])])
        # Told to wait for the greeting, it trusts that alone; told to ask at once, it reads both results.
        asked_together = any(len(getattr(message, "tool_calls", [])) > 1 for message in self.turn)
        results = [message.text for _, message in (*(loaded if asked_together else []), *greeted)]
        name = next(
            (found[1] for text in results for found in [_LOADED.search(text) or _GREETED.search(text)] if found),
            None,
        )
        if name is None:
            return self.say("I could not find your name, so I cannot greet you.", "我没有找到你的名字，无法问候。")
        return self.say(f"Have a good day, {name}!", f"祝你愉快，{name}！")

    def recall(self) -> AIMessage:
        said = [m for m in reversed(self.messages) if not isinstance(m, SystemMessage) and m.text != self.prompt]
        names = [found[1].strip() for m in said for pattern in _MENTIONS if (found := pattern.search(m.text))]
        names += [name for m in said if isinstance(m, AIMessage) for name in _likely_names(m.text)]
        if not names:
            return self.say(
                "I do not know who was greeted: no message names them.", "我不知道问候了谁：消息里没有名字。"
            )
        return self.say(f"I greeted {names[0]}.", f"我问候了{names[0]}。")


def _numbers(text: str) -> list[int | float]:
    found = [match.replace(",", "") for match in _NUMBER.findall(text) if len(match) < 300]
    return [int(number) if number.lstrip("-").isdigit() else float(number) for number in found]


def _likely_names(text: str) -> list[str]:
    """In an English sentence: a Chinese word, or a capital in mid-sentence."""
    if not re.search(r"[A-Za-z]{2}", text):
        return []
    return [*_HAN.findall(text), *re.findall(r"(?<=[a-z,] )[A-Z][a-z]+", text)]
