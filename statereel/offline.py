"""A rule-based chat model for the demos. It keeps no state: each reply follows from the request alone.

It acts only on a prompt whose every word it knows. Skipping "squared" would make a sum wrong, and skipping "not"
would pay a refund that nobody asked for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

from statereel.model import messages


def text_of(message: BaseMessage) -> str:
    """Returns a message's text on any LangChain: `.text` is a method before 1.0, and a property since."""
    return messages.text_of(message.content)


# Sums

Number = int | float

_FLOAT_DIGITS = 15
# Not NFKC, which would turn 3² into 32.
_PLAIN_FORMS = str.maketrans("０１２３４５６７８９＋－−．＝？！：’", "0123456789+--.=?!:'")
_NUMBER = re.compile(
    r"-?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,20}(?![0-9])|[1-9][0-9]{0,99}|0)(?:\.[0-9]+)?|(?<![a-z])\.[0-9]+)"
    r"(?:e[-+]?[0-9]{1,2})?"
)
# A decimal comma, a comma that may group thousands, a factorial.
_AMBIGUOUS = re.compile(r"[0-9],(?![0-9]{3}(?![0-9]))[0-9]|[0-9]，[0-9]{3}|[0-9]!")

# The grammar reads a prompt in lower case, with N for each number and no spaces.
_OPENING = (
    r"(?:hi|hello|hey|ok|okay|thanks|please|now|then|and|so|canyou|couldyou|wouldyou|tellme|giveme|helpme|"
    r"what(?:is|'s|s|does|do|about)|howmuchis|calculate|compute|workout|find|solve|do|use(?:the|your)calculator(?:to|for)?|"
    r"你好|请问|请|麻烦你?|帮我|帮忙|给我|告诉我|你能|能不能|现在|那么?|然后|用计算器|计算|算出?|求|一下|把|将|[,，:.。])*"
)
_CLOSING = (
    r"(?:please|thanks|thankyou|forme|equals?|equalto|makes?|is|what|(?:with|using)thecalculator|"
    r"的?结果|等于|是|得|为|多少|几|呢|吗|啊|呀|吧|谢谢|[=?!,，.。])*"
)
_PLUS = r"(?:plus|addedto|\+|再?加上?)"
_AND = rf"(?:,?and|,|，|、|和|与|跟|{_PLUS})"
_THAT = r"(?:that|this|it|the(?:result|total|sum|answer)|(?:刚才的?|这个)?结果)"
_SUM_OF = r"(?:add(?:up|together)?|(?:the)?(?:sum|total)(?:of|up)?|求和:?)"
_SUMMED = r"(?:(?:added)?together|intotal|相加|加起来|加在一起|之和|的总?和|一共|总共)"
_SUMS = [
    rf"N(?:(?:{_PLUS}|and)N)+",
    rf"{_SUM_OF}N(?:{_AND}N)+{_SUMMED}?",
    rf"N(?:{_AND}N)+{_SUMMED}",
    r"addNtoN",
]
_FOLLOW_UPS = [
    rf"addN(?:more)?(?:to{_THAT})?",
    rf"addN(?:{_AND}N)+to{_THAT}",
    rf"(?:{_THAT}[,，]?)?(?:{_PLUS}N)+",
    rf"N{_PLUS}{_THAT}",
]


@dataclass
class Sum:
    terms: list[Number]
    adds_to_last: bool
    """The terms are to be added to the last result."""


def read_sum(prompt: str) -> Sum | None:
    """Reads a request to add numbers. Returns None if the prompt asks for anything else."""
    text = prompt.translate(_PLAIN_FORMS).lower()
    written = _NUMBER.findall(text)
    if _AMBIGUOUS.search(text) or not written or not _adds_exactly(written):
        return None
    shape = "".join(_NUMBER.sub("N", text).split())
    for forms in (_SUMS, _FOLLOW_UPS):
        if re.fullmatch(f"{_OPENING}(?:{'|'.join(forms)}){_CLOSING}", shape):
            return Sum([_value(number) for number in written], adds_to_last=forms is _FOLLOW_UPS)
    return None


def read_number(text: str) -> Number | None:
    """The number that is the whole of a text, such as a tool's result."""
    found = _NUMBER.fullmatch(text.strip())
    return _value(found[0]) if found else None


def _value(written: str) -> Number:
    digits = written.replace(",", "")
    return int(digits) if digits.lstrip("-").isdigit() else float(digits)


def _adds_exactly(written: list[str]) -> bool:
    """Whether a float has room for every digit, from the highest of any term to the lowest."""
    if all(isinstance(_value(number), int) for number in written):
        return True
    terms = [Decimal(number.replace(",", "")) for number in written]
    highest = max(term.adjusted() for term in terms)
    lowest = min(int(term.as_tuple().exponent) for term in terms)
    return highest - lowest < _FLOAT_DIGITS


# Email

_ADDRESS = r"[a-z0-9._+-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_ADDRESSES = rf"(?P<to>{_ADDRESS}(?:(?:\s+and\s+|,\s*and\s+|\s*[,，、和]\s*){_ADDRESS})*)"
_EMAIL_FORMS = [
    rf"(?:please\s+)?(?:e-?mail|mail|write\s+to|send\s+(?:an\s+)?e-?mail\s+to)\s+{_ADDRESSES}",
    rf"(?:请|帮我)*给\s*{_ADDRESSES}\s*发(?:一?封)?邮件",
]


def read_emails(prompt: str) -> list[dict[str, Any]]:
    """Reads a request to send email. Returns the tool's arguments for each address."""
    for form in _EMAIL_FORMS:
        if found := re.fullmatch(rf"{form}\s*[:：]\s*(?P<body>.+)", prompt.strip(), re.IGNORECASE | re.DOTALL):
            return [{"to": to, "body": found["body"]} for to in re.findall(_ADDRESS, found["to"], re.IGNORECASE)]
    return []


# Greetings

HAN = re.compile(r"[\u4e00-\u9fff]+")
LOADED = re.compile(r"Loaded user name: (.+)")
GREETED = re.compile(r"Hello, (.+)!")

_CLAUSE_END = re.compile(r"[.?!,;:\n。？！，；：]|\b(?:and|then)\b|然后|并且?", re.I)
# After a noun, as in "the user who is logged in", the word asks nothing.
_WHO = re.compile(
    r"(?:^|\b(?:me|us|know|remember|recall|say|ask|wonder|so|now|ok|please|to|for|greeted|greet(?= whom?$))\s+)"
    r"(?:who|whom|whose|which|what(?=.*\b(?:name|user|person)\b))\b|谁|哪一?[个位名]|什么人|(?:什么|啥)名字|叫(?:什么|啥)|名字是",
    re.I,
)
_WHOEVER = re.compile(r"不管|无论|不论|随便|(?:谁|哪).*[就都]")
_GREETING = re.compile(r"greet|welcom|hello|\bhi\b|wish|bless|祝|问候|招呼|问.?好|欢迎", re.I)
_PAST_GREETING = re.compile(
    r"greeted|welcomed|wished|blessed|\b(?:did|was|were|said|got|received)\b.*(?:greet|welcom|hello|\bhi\b|wish|bless)|"
    r"(?:刚|之前|上次|前面|被).*(?:祝|问候|招呼|问.?好|欢迎)|(?:祝福|问候|招呼|问好|欢迎)(?:了|过|的)",
    re.I,
)
_ABOUT_THE_USER = re.compile(
    r"\b(?:name|user|person|am i|was (?:it|that))\b|^whom?$|用户|名字|[我他她][是叫]|^是?谁", re.I
)

_SALUTATIONS = [
    LOADED,
    GREETED,
    re.compile(r"(?:good day|goodbye|welcome|\bhi),\s*([^!.?\n(]+)", re.I),
    re.compile(r"(?:你好|您好|愉快|欢迎)[，,]\s*([^！!。\n（]+)"),
]
_STATEMENTS = [
    re.compile(r"(?i:greeted|name is)\s+([^\sa-z,.!?][^,.!?\n]*)"),
    re.compile(r"(?:(?:问候|祝福)(?:了|过|的是)|我叫|名字是)\s*([^！!。，？\n（谁什哪]+)"),
]


def asks_who_was_greeted(prompt: str) -> bool:
    questions = _questions(prompt)
    if any(_PAST_GREETING.search(clause) for clause in questions):
        return True
    # Chinese needs no tense, and may name the greeting in a clause of its own.
    chinese = [clause for clause in questions if HAN.search(clause)]
    return bool(chinese and _PAST_GREETING.search(prompt)) or any(_GREETING.search(clause) for clause in chinese)


def asks_for_a_name(prompt: str) -> bool:
    """Whether the prompt is like "Who was that?", which is about a greeting only if there has been one."""
    return not _GREETING.search(prompt) and any(_ABOUT_THE_USER.search(clause) for clause in _questions(prompt))


def _questions(prompt: str) -> list[str]:
    clauses = [clause.strip() for clause in _CLAUSE_END.split(prompt)]
    return [clause for clause in clauses if _WHO.search(clause) and not _WHOEVER.search(clause)]


def latest_name(messages: list[BaseMessage]) -> str | None:
    said = [message for message in reversed(messages) if not isinstance(message, SystemMessage)]
    for message in said:
        # A user's "Hi, greet me" names nobody.
        patterns = _STATEMENTS if isinstance(message, HumanMessage) else [*_SALUTATIONS, *_STATEMENTS]
        for pattern in patterns:
            if found := pattern.search(text_of(message)):
                return found[1].strip()
    guesses = [name for message in said if isinstance(message, AIMessage) for name in _likely_names(text_of(message))]
    return guesses[0] if guesses else None


def _likely_names(text: str) -> list[str]:
    """Guesses at the names in an English sentence: a Chinese word, or a capitalised word in mid-sentence."""
    if not re.search(r"[A-Za-z]{2}", text):
        return []
    return [*HAN.findall(text), *re.findall(r"(?<=[a-z,] )[A-Z][a-z]+", text)]


# Refunds

_AMOUNT = r"[$¥￥]?(?P<amount>[0-9]{1,9}(?:\.[0-9]{1,2})?)(?:dollars?|美?元|块钱?)?"
_ORDER = r"(?:order|订单号?)#?(?P<order>[0-9]{1,9})"
# As with sums, the grammar reads a prompt in lower case and with no spaces.
_REFUND_FORMS = [
    rf"refund(?:me)?{_AMOUNT}(?:for|on|to)(?:my)?{_ORDER}",
    rf"refund(?:my)?{_ORDER}(?:[,:]|for|with|by){_AMOUNT}",
    rf"[给为]?{_ORDER}[,，]?退款?{_AMOUNT}",
    rf"退款?{_AMOUNT}[给到]{_ORDER}",
]


def read_refund(prompt: str) -> dict[str, Any] | None:
    """Reads a request for a refund. Returns the tool's arguments, or None if the prompt asks for anything else."""
    if re.search(r"[0-9]\s+[0-9]", prompt):  # two numbers, which would be read as one
        return None
    text = "".join(prompt.lower().split())
    for form in _REFUND_FORMS:
        found = re.fullmatch(rf"(?:please|now|and|请|帮我)*{form}(?:please|吧|[,.!，。！])*", text)
        if found and (amount := read_number(found["amount"])) is not None:
            return {"order": int(found["order"]), "amount": amount}
    return None


# The model


class OfflineModel(BaseChatModel):
    """The chat model of the demos. It adds numbers, greets the user, sends email and pays refunds, by calling tools."""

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
    """One request to the offline model, split into the latest prompt, what came before it, and what came after."""

    def __init__(self, messages: list[BaseMessage], tools: set[str]) -> None:
        self.messages, self.tools = messages, tools
        asked = max((i for i, message in enumerate(messages) if isinstance(message, HumanMessage)), default=-1)
        self.prompt = text_of(messages[asked]) if asked >= 0 else ""
        self.earlier, self.turn = messages[: max(asked, 0)], messages[asked + 1 :]
        # A Chinese name in an English sentence does not make the sentence Chinese.
        characters, words = "".join(HAN.findall(self.prompt)), re.findall(r"[A-Za-z]{2,}", self.prompt)
        self.chinese = len(characters) >= max(1, len(words))

    def say(self, english: str, chinese: str) -> AIMessage:
        return AIMessage(chinese if self.chinese else english)

    def call(self, *wanted: tuple[str, dict[str, Any]]) -> AIMessage:
        used = [call["id"] for message in self.messages for call in getattr(message, "tool_calls", [])]
        used += [message.tool_call_id for message in self.messages if isinstance(message, ToolMessage)]
        free = (id for n in range(1, len(used) + len(wanted) + 1) if (id := f"call_{n}") not in used)
        return AIMessage("", tool_calls=[{"name": name, "args": args, "id": next(free)} for name, args in wanted])

    def results(self, tool: str, messages: list[BaseMessage]) -> list[tuple[dict[str, Any], ToolMessage]]:
        args = {c["id"]: c["args"] for m in messages for c in getattr(m, "tool_calls", []) if c["name"] == tool}
        return [(args[m.tool_call_id], m) for m in messages if isinstance(m, ToolMessage) and m.tool_call_id in args]

    def reply(self) -> AIMessage:
        if "calculator" in self.tools and (answer := self.add()):
            return answer
        if "refund" in self.tools and (answer := self.refund()):
            return answer
        if "send_email" in self.tools and (answer := self.email()):
            return answer
        if "greet_user" in self.tools:
            return self.recall() or self.greet()
        if "calculator" in self.tools:
            can = 'add numbers, as in "What is 12 plus 8?"', "做加法，比如“算一下 12 加 8”"
        elif "refund" in self.tools:
            can = 'pay refunds, as in "Refund $30 for order 17."', "退款，比如“给订单 17 退款 30 美元”"
        elif "send_email" in self.tools:
            can = 'send email, as in "Email ada@example.com: Hello."', "发邮件，比如“给 ada@example.com 发邮件：你好”"
        else:
            can = "greet the current user, and say who was greeted", "问候当前用户，以及回答问候了谁"
        return self.say(
            f"That is beyond me: I am a rule-based offline model. I can {can[0]}",
            f"这超出了我的能力：我是基于规则的离线模型。我能{can[1]}。",
        )

    def asked_terms(self) -> list[Number]:
        asked = read_sum(self.prompt)
        if asked is None:
            return []
        if not asked.adds_to_last:
            return asked.terms
        earlier = self.results("calculator", self.earlier)
        total = read_number(text_of(earlier[-1][1])) if earlier else None
        return [] if total is None else [total, *asked.terms]

    def add(self) -> AIMessage | None:
        asked, done = self.asked_terms(), self.results("calculator", self.turn)
        if not done:
            return self.call(("calculator", {"a": asked[0], "b": asked[1]})) if asked else None
        result = done[-1][1]
        if result.status == "error":
            return self.say(f"The calculator failed: {text_of(result)}", f"计算器出错了：{text_of(result)}")
        total, terms = read_number(text_of(result)), _added(done)
        if total is not None and len(done) < len(asked) - 1:
            return self.call(("calculator", {"a": total, "b": asked[len(done) + 1]}))
        if total is not None and "Sum" in self.tools and not self.results("Sum", self.turn):
            return self.call(("Sum", {"terms": terms, "total": total}))
        written = [str(term) for term in terms]
        return self.say(
            f"{' plus '.join(written)} is {text_of(result)}.", f"{' 加 '.join(written)} 等于 {text_of(result)}。"
        )

    def refund(self) -> AIMessage | None:
        done = self.results("refund", self.turn)
        if not done:
            asked = read_refund(self.prompt)
            return self.call(("refund", asked)) if asked else None
        result = done[-1][1]
        if result.status == "error":
            return self.say(f"The refund failed: {text_of(result)}", f"退款失败：{text_of(result)}")
        return self.say(f"The payment service says: {text_of(result)}", f"支付服务的答复：{text_of(result)}")

    def email(self) -> AIMessage | None:
        done = self.results("send_email", self.turn)
        if not done:
            asked = read_emails(self.prompt)
            return self.call(*[("send_email", args) for args in asked]) if asked else None
        return AIMessage("\n\n".join(self.email_report(args, result) for args, result in done))

    def email_report(self, args: dict[str, Any], result: ToolMessage) -> str:
        # The result of an edited call starts with a note for the model.
        said, to = text_of(result).split("Tool response:\n", 1)[-1], args.get("to")
        if result.status == "error":
            return text_of(self.say(f"I did not email {to}. {said}", f"没有给 {to} 发邮件。{said}"))
        return text_of(self.say(f"send_email says: {said}", f"send_email 的答复：{said}"))

    def greet(self) -> AIMessage:
        loaded, greeted = self.results("load_user_name", self.turn), self.results("greet_user", self.turn)
        if not greeted:
            wanted = [*([] if loaded else ["load_user_name"]), "greet_user"]
            at_once = any(isinstance(m, SystemMessage) and "in one message" in text_of(m) for m in self.messages)
            return self.call(*[(name, {}) for name in (wanted if at_once else wanted[:1])])
        # Told to wait for the greeting, it trusts that alone; told to ask at once, it reads both results.
        asked_together = any(len(getattr(message, "tool_calls", [])) > 1 for message in self.turn)
        results = [text_of(message) for _, message in (*(loaded if asked_together else []), *greeted)]
        name = next(
            (found[1] for text in results for found in [LOADED.search(text) or GREETED.search(text)] if found),
            None,
        )
        if name is None:
            return self.say("I could not find your name, so I cannot greet you.", "我没有找到你的名字，无法问候。")
        return self.say(f"Have a good day, {name}!", f"祝你愉快，{name}！")

    def recall(self) -> AIMessage | None:
        follows_up = asks_for_a_name(self.prompt) and latest_name(self.earlier)
        if not follows_up and not asks_who_was_greeted(self.prompt):
            return None
        name = latest_name([*self.earlier, *self.turn])
        if name is None:
            return self.say(
                "I do not know who was greeted: no message names them.", "我不知道问候了谁：消息里没有名字。"
            )
        return self.say(f"I greeted {name}.", f"我问候了{name}。")


def _added(calls: list[tuple[dict[str, Any], ToolMessage]]) -> list[Any]:
    """Returns the terms that the last result is the sum of. A call that does not use the previous result starts a
    new sum.
    """
    terms: list[Any] = []
    total = None
    for args, result in calls:
        if not terms or args.get("a") != total:
            terms = [args.get("a")]
        terms.append(args.get("b"))
        total = read_number(text_of(result))
    return terms
