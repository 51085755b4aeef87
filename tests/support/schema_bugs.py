"""Values and keys that do not fit their schema, each with the place for its fix and the right result."""

from tests.support.pasting import Case

CASES = {
    "declared-as-another": Case(
        "wrong-type",
        """
class State(TypedDict):
    x: int  # buggy
got = chain(State, write=lambda s: {"x": {"a": 1}}).compile().invoke({})["x"]
result = isinstance(got, State.__annotations__["x"])
""",
        right=True,
        at=1,
    ),
    "items-declared-as-others": Case(
        "wrong-type",
        """
class State(TypedDict):
    x: Annotated[list[int], operator.add]  # buggy
got = chain(State, a=lambda s: {"x": [{"a": 1}]}, b=lambda s: {"x": [{"b": 2}]}).compile().invoke({})["x"]
result = got, "int" in str(State.__annotations__["x"])
""",
        right=([{"a": 1}, {"b": 2}], False),
        at=1,
    ),
    "items-declared-as-others-with-a-lambda": Case(
        "wrong-type",
        """
reducer = lambda old, new: old + new
class State(TypedDict):
    x: Annotated[list[int], reducer]  # buggy
got = chain(State, a=lambda s: {"x": [{"a": 1}]}, b=lambda s: {"x": [{"b": 2}]}).compile().invoke({})["x"]
result = got, "int" in str(State.__annotations__["x"])
""",
        right=([{"a": 1}, {"b": 2}], False),
        at=1,
    ),
    "letter-by-letter": Case(
        "wrong-type",
        """
class State(TypedDict):
    x: Annotated[list[str], lambda old, new: [*old, *new]]
def write(state):
    value = "word"
    return {"x": value}  # buggy
result = chain(State, write=write).compile().invoke({})["x"]
""",
        right=["word"],
        at=1,
    ),
    "texts-for-numbers": Case(
        "wrong-type",
        """
class State(TypedDict):
    x: list[int]
def write(state):
    items = "1,2".split(",")
    return {"x": items}  # buggy
result = chain(State, write=write).compile().invoke({})["x"]
""",
        right=[1, 2],
        at=1,
    ),
    "no-default": Case(
        "missing-field",
        """
@dataclass
class State:
    x: int
    notes: list[str]  # buggy
result = chain(State, count=lambda s: {"x": s.x + len(s.notes)}).compile().invoke({"x": 1})["x"]
""",
        right=1,
        at=0,
    ),
    "misspelt-read": Case(
        "hidden-field",
        """
class State(TypedDict):
    question: str
    answer: str
def reply(state):
    value = state.get("qestion")  # buggy
    return {"answer": f"About {value}"}
result = chain(State, reply=reply).compile().invoke({"question": "rain"})["answer"]
""",
        right="About rain",
        at=1,
    ),
    "a-bare-value": Case(
        "update-refused",
        """
class State(TypedDict):
    text: str
def shout(state):
    value = state["text"].upper()
    return value  # buggy
result = chain(State, shout=shout).compile().invoke({"text": "hi"})["text"]
""",
        right="HI",
        at=0,
    ),
    "a-bare-value-among-fields": Case(
        "update-refused",
        """
class State(MessagesState):
    summary: str
def summarize(state):
    field_name, value = "summary", "Short"
    return value  # buggy
result = chain(State, summarize=summarize).compile().invoke({"messages": ["hi"]}).get("summary")
""",
        right="Short",
        at=0,
    ),
    "undeclared-input": Case(
        "dropped-key",
        """
class State(TypedDict):
    x: int
    pass  # buggy
result = chain(State, work=lambda s: {"x": 2}).compile().invoke({"x": 1, "language": "fi"}).get("language")
""",
        right="fi",
        at=0,
    ),
}
