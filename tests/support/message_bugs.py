"""Bugs in histories and tools, each with the place for its fix and the right result."""

from tests.support.pasting import Case

CASES = {
    "cancelled": Case(
        "unanswered-tool-call",
        """
def cancel(state):
    return {}  # buggy
def reply(state):
    return {"messages": AIMessage("Bye")}
graph = chain(MessagesState, model=lambda s: {"messages": asks("c")}, cancel=cancel, reply=reply)
result = texts(graph.compile().invoke({"messages": "hi"}))
""",
        right=["hi", "", "Cancelled.", "Bye"],
    ),
    "cancelled-dicts": Case(
        "unanswered-tool-call",
        """
class State(TypedDict):
    messages: Annotated[list, operator.add]
def model(state):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    return {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}
def cancel(state):
    return {}  # buggy
def reply(state):
    return {"messages": [{"role": "assistant", "content": "Bye"}]}
graph = chain(State, model=model, cancel=cancel, reply=reply).compile()
result = texts(graph.invoke({"messages": [{"role": "user", "content": "hi"}]}))
""",
        right=["hi", "", "Cancelled.", "Bye"],
    ),
    "malformed": Case(
        "unanswered-tool-call",
        """
bad = AIMessage("", invalid_tool_calls=[{"name": "save", "args": "{", "id": "c", "error": "cut off"}])
def after_model(state):
    return {}  # buggy
graph = chain(MessagesState, model=lambda s: {"messages": bad}, after_model=after_model).compile()
result = texts(graph.invoke({"messages": "hi"}))
""",
        right=["hi", "", "The arguments are not valid JSON: cut off"],
    ),
    "beside-a-handoff": Case(
        "unanswered-tool-call",
        '''
def stock() -> str:
    """Count."""
    return "4 left"
def to_billing(runtime: ToolRuntime):
    """Hand over."""
    messages = [*runtime.state["messages"], answers(runtime.tool_call_id, "handed over")]
    return Command(graph=Command.PARENT, goto="billing", update={"messages": messages})
tools = [stock, to_billing]
def script(messages):
    done = [m.tool_call_id for m in messages if m.type == "tool"]
    calls = [{"name": tool.__name__, "args": {}, "id": tool.__name__} for tool in tools if tool.__name__ not in done]
    return AIMessage("" if calls else "done", tool_calls=calls)
model = Model(script)
middleware = []  # buggy
front = create_agent(model, tools, middleware=middleware)
builder = chain(MessagesState, front=front).add_node("billing", lambda s: {})
result = texts(builder.compile().invoke({"messages": "hi"}))
''',
        right=["hi", "", "4 left", "", "handed over"],
        at=3,
    ),
    "beside-a-handoff-2": Case(
        "write-lost",
        '''
def stock() -> str:
    """Count."""
    return "4 left"
def to_billing(runtime: ToolRuntime):
    """Hand over."""
    messages = [*runtime.state["messages"], answers(runtime.tool_call_id, "handed over")]
    return Command(graph=Command.PARENT, goto="billing", update={"messages": messages})
tools = [stock, to_billing]
def script(messages):
    done = [m.tool_call_id for m in messages if m.type == "tool"]
    calls = [{"name": tool.__name__, "args": {}, "id": tool.__name__} for tool in tools if tool.__name__ not in done]
    return AIMessage("" if calls else "done", tool_calls=calls)
model = Model(script)
middleware = []  # buggy
front = create_agent(model, tools, middleware=middleware)
builder = chain(MessagesState, front=front).add_node("billing", lambda s: {})
result = texts(builder.compile().invoke({"messages": "hi"}))
''',
        right=["hi", "", "4 left", "", "handed over"],
        at=3,
    ),
    "trimmed": Case(
        "orphan-tool-result",
        """
def trim(state):
    kept = state["messages"][-20:]  # buggy
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]}
talk = ["hi", asks("c"), answers("c"), *(AIMessage(f"{n}") for n in range(18)), "more"]
result = texts(chain(MessagesState, trim=trim).compile().invoke({"messages": talk}))
""",
        right=["more"],
        at=1,
    ),
    "handed-off-alone": Case(
        "orphan-tool-result",
        """
def hand_off(state):
    destination, result = "next", answers("c")
    return Command(graph=Command.PARENT, goto=destination, update={"messages": [result]})  # buggy
inner = chain(MessagesState, model=lambda s: {"messages": asks("c")}, hand_off=hand_off).compile()
result = texts(chain(MessagesState, inner=inner).add_node("next", lambda s: {}).compile().invoke({"messages": "hi"}))
""",
        right=["hi", "", "found"],
    ),
    "late": Case(
        "tool-result-order",
        """
def tools(state):
    results, other_message = [answers("c")], HumanMessage("Hurry")
    return {"messages": [other_message, *results]}  # buggy
result = texts(chain(MessagesState, tools=tools).compile().invoke({"messages": ["hi", asks("c")]}))
""",
        right=["hi", "", "found", "Hurry"],
        at=1,
    ),
    "twice": Case(
        "tool-result-order",
        """
def tools(state):
    results = [answers("c", "again")]
    return {"messages": results}  # buggy
result = texts(chain(MessagesState, tools=tools).compile().invoke({"messages": ["hi", asks("c"), answers("c")]}))
""",
        right=["hi", "", "found"],
        at=1,
    ),
    "stored": Case(
        "remove-not-applied",
        """
class State(TypedDict):
    messages: Annotated[list, operator.add]  # buggy
graph = chain(State, forget=lambda s: {"messages": [RemoveMessage(id="a")]}).compile()
result = texts(graph.invoke({"messages": [HumanMessage("old", id="a"), HumanMessage("new", id="b")]}))
""",
        right=["new"],
        at=1,
    ),
    "in-a-subgraph": Case(
        "remove-not-applied",
        """
def forget(state):
    old = state["messages"][0]
    return {"messages": [RemoveMessage(id=old.id)]}  # buggy
graph = chain(MessagesState, inner=chain(MessagesState, forget=forget).compile()).compile()
result = texts(graph.invoke({"messages": ["old", "new"]}))
""",
        right=["new"],
    ),
    "resent": Case(
        "history-resent",
        """
graph = kept(chain(MessagesState, reply=lambda s: {"messages": AIMessage("Hello")}))
graph.invoke({"messages": "hi"}, config)
new_message, given = "more", {}
given["messages"] = ["hi", ("ai", "Hello"), new_message]  # buggy
result = texts(graph.invoke(given, config))
""",
        right=["hi", "Hello", "more", "Hello"],
        at=2,
    ),
    "resent-dicts": Case(
        "history-resent",
        """
class State(TypedDict):
    messages: Annotated[list, operator.add]
def line(role, content):
    return {"role": role, "content": content}
graph = kept(chain(State, reply=lambda s: {"messages": [line("assistant", "Hello")]}))
given = graph.invoke({"messages": [line("user", "hi")]}, config)
new_message = line("user", "more")
given["messages"] = [*given["messages"], new_message]  # buggy
result = texts(graph.invoke(given, config))
""",
        right=["hi", "Hello", "more", "Hello"],
        at=2,
    ),
    "wiped": Case(
        "history-wiped",
        """
class State(TypedDict):
    messages: list[AnyMessage]  # buggy
graph = chain(State, reply=lambda s: {"messages": [AIMessage("Hello")]}).compile()
result = texts(graph.invoke({"messages": [HumanMessage("hi")]}))
""",
        right=["hi", "Hello"],
        at=1,
    ),
    "wiped-dicts": Case(
        "history-wiped",
        """
class State(TypedDict):
    messages: list[dict]  # buggy
def line(role, content):
    return {"role": role, "content": content}
graph = chain(State, reply=lambda s: {"messages": [line("assistant", "Hello")]}).compile()
result = texts(graph.invoke({"messages": [line("user", "hi")]}))
""",
        right=["hi", "Hello"],
        at=1,
    ),
    "misplaced-reducer": Case(
        "history-wiped",
        """
class State(TypedDict):
    messages: Optional[Annotated[list, add_messages]]  # buggy
graph = chain(State, reply=lambda s: {"messages": [AIMessage("Hello")]}).compile()
result = texts(graph.invoke({"messages": [HumanMessage("hi")]}))
""",
        right=["hi", "Hello"],
        at=1,
    ),
    "no-checkpointer": Case(
        "history-wiped",
        """
builder = chain(MessagesState, reply=lambda s: {"messages": AIMessage("Hello")})
graph = builder.compile()  # buggy
graph.invoke({"messages": "hi"}, config)
result = texts(graph.invoke({"messages": "more"}, config))
""",
        right=["hi", "Hello", "more", "Hello"],
        at=2,
    ),
    "system-each-turn": Case(
        "message-repeated",
        """
graph, text = kept(chain(MessagesState, reply=lambda s: {"messages": AIMessage("ok")})), "Be brief"
for turn in "ab":
    system = SystemMessage(text)  # buggy
    result = texts(graph.invoke({"messages": [system, turn]}, config))
""",
        right=["Be brief", "a", "ok", "b", "ok"],
        at=2,
    ),
    "system-appended": Case(
        "message-repeated",
        """
class State(TypedDict):
    messages: Annotated[list, operator.add]
model, text = Model(lambda messages: AIMessage(str(len(messages)))), "Be brief"
def chat(state):
    return {"messages": [SystemMessage(text), model.invoke(state["messages"])]}  # buggy
graph = kept(chain(State, chat=chat))
for turn in "ab":
    result = texts(graph.invoke({"messages": [HumanMessage(turn)]}, config))
""",
        right=["a", "2", "b", "4"],
        at=3,
    ),
    "echo": Case(
        "message-repeated",
        """
def chat(state):
    reply = AIMessage("ok")
    return {"messages": [HumanMessage(state["messages"][-1].content), reply]}  # buggy
result = texts(chain(MessagesState, chat=chat).compile().invoke({"messages": "hi"}))
""",
        right=["hi", "ok"],
        at=1,
    ),
    "sent-twice": Case(
        "message-repeated",
        """
model = Model(lambda messages: AIMessage(f"saw {len(messages)}"))
def chat(state):
    reply = model.invoke([*state["messages"], HumanMessage(state["messages"][-1].content)])  # buggy
    return {"messages": reply}
result = texts(chain(MessagesState, chat=chat).compile().invoke({"messages": ["a", ("ai", "b"), "c"]}))[-1]
""",
        right="saw 3",
        at=1,
    ),
    "last-only": Case(
        "history-not-sent",
        """
model = Model(lambda messages: AIMessage(f"saw {len(messages)}"))
def chat(state):
    reply = model.invoke(state["messages"][-1].content)  # buggy
    return {"messages": reply}
result = texts(chain(MessagesState, chat=chat).compile().invoke({"messages": ["a", ("ai", "b"), "c"]}))[-1]
""",
        right="saw 3",
        at=1,
    ),
    "bare-string": Case(
        "wrong-role",
        """
def chat(state):
    text = Model(lambda messages: AIMessage("Hello")).invoke(state["messages"]).content
    return {"messages": [text]}  # buggy
result = chain(MessagesState, chat=chat).compile().invoke({"messages": "hi"})["messages"][-1].type
""",
        right="ai",
        at=1,
    ),
    "same-id": Case(
        "write-lost",
        """
def chat(state):
    message = Model(lambda messages: AIMessage(f"saw {len(messages)}", id="reply")).invoke(state["messages"])
    pass  # buggy
    return {"messages": message}
graph = kept(chain(MessagesState, chat=chat))
for turn in "ab":
    result = texts(graph.invoke({"messages": turn}, config))
""",
        right=["a", "saw 1", "b", "saw 3"],
        at=3,
    ),
    "overwritten": Case(
        "missing-id",
        """
def replace(state):
    messages = [{"role": "user", "content": "fresh"}]
    return {"messages": Overwrite(messages)}  # buggy
[message] = chain(MessagesState, replace=replace).compile().invoke({"messages": "hi"})["messages"]
result = bool(getattr(message, "id", None))
""",
        right=True,
        at=1,
    ),
    "emptied": Case(
        "clear-ignored",
        """
def forget(state):
    update = {}
    update["messages"] = []  # buggy
    return update
result = texts(chain(MessagesState, forget=forget).compile().invoke({"messages": "hi"}))
""",
        right=[],
        at=1,
    ),
    "unknown-id": Case(
        "update-refused",
        """
def forget(state):
    ids = ["a", "gone"]
    return {"messages": [RemoveMessage(id=id) for id in ids]}  # buggy
result = texts(chain(MessagesState, forget=forget).compile().invoke({"messages": [HumanMessage("old", id="a"), "new"]}))
""",
        right=["new"],
        at=0,
    ),
    "no-message": Case(
        "update-refused",
        """
def chat(state):
    value = {"a": 1}
    return {"messages": [value]}  # buggy
result = texts(chain(MessagesState, chat=chat).compile().invoke({"messages": "hi"}))
""",
        right=["hi", "{'a': 1}"],
        at=0,
    ),
    "stuck": Case(
        "repeated-tool-call",
        '''
looks = []
def look() -> str:
    """Look."""
    return looks.append(1) or "nothing yet"
model, tools = Model(lambda messages: asks(f"c{len(messages)}") if len(messages) < 9 else AIMessage("no")), [look]
graph = create_agent(model, tools)  # buggy
graph.invoke({"messages": "hi"})
result = len(looks)
''',
        right=2,
        at=6,
    ),
    "long-history": Case(
        "large-field",
        """
def trim(state):
    return {}  # buggy
builder = chain(MessagesState, talk=lambda s: {"messages": [AIMessage(uuid4().hex * 400) for _ in range(5)]}, trim=trim)
turns = iter(range(17))
builder.add_conditional_edges("trim", lambda s: "talk" if next(turns, None) is not None else END)
result = len(builder.compile().invoke({"messages": "hi"}, {"recursion_limit": 99})["messages"]) == 20
""",
        right=True,
    ),
    "tools-side-by-side": Case(
        "stale-read",
        '''
class State(MessagesState):
    name: str
def set_name(runtime: ToolRuntime):
    """Set."""
    return Command(update={"name": "Ada", "messages": [answers(runtime.tool_call_id)]})
def get_name(runtime: ToolRuntime) -> str:
    """Get."""
    return runtime.state.get("name", "nobody")
tools = [set_name, get_name]
def script(messages):
    done = [m.tool_call_id for m in messages if m.type == "tool"]
    calls = [{"name": tool.__name__, "args": {}, "id": tool.__name__} for tool in tools if tool.__name__ not in done]
    return AIMessage("" if calls else "done", tool_calls=calls)
model = Model(script)
middleware = []  # buggy
result = texts(create_agent(model, tools, state_schema=State, middleware=middleware).invoke({"messages": "hi"}))[-2]
''',
        right="Ada",
        at=2,
    ),
    "tool-assigns": Case(
        "mutated-in-place",
        '''
class State(MessagesState):
    name: str
def set_name(runtime: ToolRuntime):
    """Set."""
    new_value, text, tool_call_id = "Ada", "done", runtime.tool_call_id
    runtime.state["name"] = new_value  # buggy
    return text
graph = chain(State, tools=ToolNode([set_name])).compile()
result = graph.invoke({"messages": asks("c", name="set_name")}).get("name")
''',
        right="Ada",
        at=1,
    ),
    "command-kept-back": Case(
        "write-lost",
        '''
class State(MessagesState):
    name: str
from langchain_core.tools import tool
@tool
def set_name():
    """Set."""
    return Command(update={"name": "Ada", "messages": [answers("c")]})
def tools(state):
    results = [set_name.invoke(call) for call in state["messages"][-1].tool_calls]
    return {"messages": [answers("c", str(results[0]))]}  # buggy
result = chain(State, tools=tools).compile().invoke({"messages": asks("c", name="set_name")}).get("name")
''',
        right="Ada",
        at=1,
    ),
    "tool-goto": Case(
        "goto-beside-edge",
        '''
def escalate(runtime: ToolRuntime):
    """Pass on."""
    return Command(goto="expert", update={"messages": [answers(runtime.tool_call_id)]})
def ordinary(runtime: ToolRuntime):
    """Stay."""
    text, tool_call_id = "ok", runtime.tool_call_id
    return text  # buggy
result = []
builder = chain(MessagesState, tools=ToolNode([escalate, ordinary]))
builder.add_node("desk", lambda s: result.append("desk")).add_node("expert", lambda s: result.append("expert"))
builder.add_edge("tools", "desk")  # buggy
builder.compile().invoke({"messages": asks("c", name="ordinary")})
assert result.pop() == "desk"
builder.compile().invoke({"messages": asks("c", name="escalate")})
''',
        right=["expert"],
        at=1,
    ),
    "from-the-model": Case(
        "state-not-injected",
        '''
def count(
    state: dict,  # buggy
) -> str:
    """Count."""
    return str(len(state.get("messages", [])))
graph = chain(MessagesState, tools=ToolNode([count])).compile()
result = texts(graph.invoke({"messages": asks("c", name="count", state={})}))[-1]
''',
        right="1",
        at=1,
    ),
    "called-by-hand": Case(
        "state-not-injected",
        '''
from langchain_core.tools import tool
@tool
def count(state: Annotated[dict, InjectedState]) -> str:
    """Count."""
    return str(len(state["messages"]))
tools = [count]
def act(state):
    return {"messages": [count.invoke(call) for call in state["messages"][-1].tool_calls]}  # buggy
result = texts(chain(MessagesState, act=act).compile().invoke({"messages": asks("c", name="count")}))[-1]
''',
        right="1",
        at=0,
    ),
    "another-name": Case(
        "missing-field",
        '''
class State(TypedDict):
    chat: Annotated[list, add_messages]
def look() -> str:
    """Look."""
    return "found"
tools = [look]
node = ToolNode(tools)  # buggy
result = chain(State, tools=node).compile().invoke({"chat": asks("c")})["chat"][-1].content
''',
        right="found",
        at=0,
    ),
    "no-result": Case(
        "update-refused",
        '''
class State(MessagesState):
    name: str
def look(runtime: ToolRuntime):
    """Look."""
    update, text, tool_call_id = {"name": "Ada"}, "done", runtime.tool_call_id
    pass  # buggy
    return Command(update=update)
result = chain(State, tools=ToolNode([look])).compile().invoke({"messages": asks("c")})["name"]
''',
        right="Ada",
        at=0,
    ),
    "formatted": Case(
        "write-lost",
        """
class State(TypedDict):
    messages: Annotated[list, add_messages(format="langchain-openai")]  # buggy
def reply(state):
    return {"messages": [AIMessage("Sent.", id="a", additional_kwargs={"buttons": ["Track"]})]}
result = chain(State, reply=reply).compile().invoke({"messages": []})["messages"][-1].additional_kwargs
""",
        right={"buttons": ["Track"]},
        at=1,
    ),
    "part-of-the-state": Case(
        "state-not-injected",
        '''
class State(MessagesState):
    name: str
def look(state: Annotated[dict, InjectedState]) -> str:
    """Look."""
    return state.get("name", "nobody")
tools = [look]
def act(state):
    return ToolNode(tools).invoke({"messages": state["messages"]})  # buggy
result = texts(chain(State, act=act).compile().invoke({"messages": asks("c"), "name": "Ada"}))[-1]
''',
        right="Ada",
        at=1,
    ),
    "in-ones-own-loop": Case(
        "stale-read",
        '''
class State(MessagesState):
    name: str
def set_name(runtime: ToolRuntime):
    """Set."""
    return Command(update={"name": "Ada", "messages": [answers(runtime.tool_call_id)]})
def get_name(runtime: ToolRuntime) -> str:
    """Get."""
    return runtime.state.get("name", "nobody")
tools = [set_name, get_name]
def script(messages):
    left = [tool.__name__ for tool in tools][sum(m.type == "tool" for m in messages) :]
    return AIMessage("" if left else "done", tool_calls=[{"name": name, "args": {}, "id": name} for name in left])
model = Model(script)
model = model.bind_tools(tools)  # buggy
builder = chain(State, model=lambda s: {"messages": model.invoke(s["messages"])}).add_node("tools", ToolNode(tools))
builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
result = texts(builder.compile().invoke({"messages": "hi"}))[-2]
''',
        right="Ada",
        at=2,
    ),
}
