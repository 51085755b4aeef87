"""Tells a question about who was greeted from a request to greet, and finds the name in the messages."""

import re

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from statereel.offline.text import text_of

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
    """As "Who was that?" does, which is about a greeting only once there has been one."""
    return not _GREETING.search(prompt) and any(_ABOUT_THE_USER.search(clause) for clause in _questions(prompt))


def _questions(prompt: str) -> list[str]:
    clauses = [clause.strip() for clause in _CLAUSE_END.split(prompt)]
    return [clause for clause in clauses if _WHO.search(clause) and not _WHOEVER.search(clause)]


def latest_name(messages: list[BaseMessage]) -> str | None:
    said = [message for message in reversed(messages) if not isinstance(message, SystemMessage)]
    for message in said:
        # A person's "Hi, greet me" names nobody.
        patterns = _STATEMENTS if isinstance(message, HumanMessage) else [*_SALUTATIONS, *_STATEMENTS]
        for pattern in patterns:
            if found := pattern.search(text_of(message)):
                return found[1].strip()
    guesses = [name for message in said if isinstance(message, AIMessage) for name in _likely_names(text_of(message))]
    return guesses[0] if guesses else None


def _likely_names(text: str) -> list[str]:
    """In an English sentence: a Chinese word, or a capital in mid-sentence."""
    if not re.search(r"[A-Za-z]{2}", text):
        return []
    return [*HAN.findall(text), *re.findall(r"(?<=[a-z,] )[A-Z][a-z]+", text)]
