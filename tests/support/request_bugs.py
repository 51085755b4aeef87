# ruff: noqa: E501
"""Bugs between the state and the model, and across turns, each with the place for its fix and the right result."""

from tests.support.pasting import Case

_REFUSING = """
def script(messages):
    if {fault}:
        raise ValueError({error!r})
    return AIMessage("ok")
"""
_IN_A_NODE = """
def answer(state):
    messages = state["messages"]
    pass  # buggy
    return {{"messages": Model(script).invoke(messages)}}
result = texts(chain(MessagesState, write=lambda s: {{"messages": {written}}}, answer=answer).compile().invoke({given}))[-1]
"""
_IN_AN_AGENT = """
@wrap_model_call
def spoil(request, handler):
    return handler(request.override(messages=[*request.messages, *{written}]))
middleware = [spoil]
pass  # buggy
result = texts(create_agent(Model(script), [], system_prompt="Be brief.", middleware=middleware).invoke({given}))[-1]
"""
# What is added to the history, how the model sees the fault, and its error.
REFUSALS = {
    "empty-reply": ('[AIMessage(""), HumanMessage("more")]', "any(not m.text for m in messages)", "400 must not be empty"),
    "blank-question": ('[AIMessage("Yes?"), HumanMessage(" "), AIMessage("Well?"), HumanMessage("more")]', 'any(m.text == " " for m in messages)', "text content blocks must contain non-whitespace text"),
    "late-system": ('[SystemMessage("Hurry."), HumanMessage("more")]', 'any(m.type == "system" for m in messages[1:])', "System message must be at the beginning."),
    "prefill": ('[AIMessage("Draft")]', 'messages[-1].type == "ai"', "This model does not support assistant message prefill"),
    "call-after-ai": ('[AIMessage("Hm."), asks("c"), answers("c")]', 'any(a.type == b.type == "ai" for a, b in zip(messages, messages[1:]))', "function call turn comes immediately after a user turn"),
    "speaker-name": ('[HumanMessage("more", name="Ada L")]', "any(m.name for m in messages)", "Invalid 'messages[1].name': string does not match pattern"),
}  # fmt: skip

_READER = '''
def read(page: int) -> str:
    """Read."""
    return f"The text of page {page}. " * SIZE
def reading(messages):
    page = int(messages[-1].tool_call_id) + 1 if messages[-1].type == "tool" else 1
    return AIMessage("", tool_calls=[{"name": "read", "args": {"page": page}, "id": str(page)}]) if page < 4 else AIMessage("done")
sent = []
def script(messages):
    sent.append(messages)
    return reading(messages)
SIZE = 5
'''
_ASKING = '''
result = []
def send_mail() -> str:
    """Send."""
    result.append("mail")
    return "sent"
def ask(question: str) -> str:
    """Ask."""
    return interrupt(question)
def route(state):
    return tools_condition(state)  # buggy
def model(state):
    return {"messages": AIMessage("Done.") if state["messages"][-1].type == "tool" else AIMessage("", tool_calls=calls)}
builder = chain(MessagesState, model=model).add_node("tools", ToolNode([send_mail, ask]))
graph = kept(builder.add_conditional_edges("model", route, ["tools", END]).add_edge("tools", "model"))
'''


CASES = {
    **{
        f"{name}-in-{place}": Case(
            "request-refused",
            _REFUSING.format(fault=fault, error=error) + program.format(written=written, given={"messages": "hi"}),
            right="ok",
            at=at,
        )
        for name, (written, fault, error) in REFUSALS.items()
        for place, program, at in (("the-state", _IN_A_NODE, 1), ("a-middleware", _IN_AN_AGENT, 0))
    },
    "overflow": Case(
        "request-too-large",
        _READER
        + """
SIZE = 500
def limited(messages):
    if sum(len(m.text) for m in messages) > 25_000:
        raise ValueError("prompt is too long")
    return reading(messages)
middleware = []
pass  # buggy
result = texts(create_agent(Model(limited), [read], middleware=middleware).invoke({"messages": "go"}))[-1]
""",
        right="done",
    ),
    "old-results": Case(
        "request-too-large",
        _READER
        + """
SIZE = 1500
middleware = []
pass  # buggy
agent = create_agent(Model(script), [read], middleware=middleware, checkpointer=InMemorySaver())
for turn in "abcde":
    agent.invoke({"messages": turn}, config)
result = sum(len(m.text) for m in sent[-1]) < 50_000
""",
        right=True,
    ),
    "base64": Case(
        "request-too-large",
        '''
import base64, random
def shoot():
    """Take a screenshot."""
    data = base64.b64encode(random.Random(1).randbytes(9000)).decode()
    content = json.dumps({"image": data})  # buggy
    return content
model = Model(lambda messages: asks("c", name="shoot") if len(messages) == 1 else AIMessage(messages[-1].content_blocks[0]["type"]))
result = texts(create_agent(model, [shoot]).invoke({"messages": "go"}))[-1]
''',
        right="image",
    ),
    "clock-in-the-prompt": Case(
        "cache-never-hits",
        """
starts = set()
def answer(state):
    history, fixed_text, changing_text = state["messages"], "Be brief. " * 600, f"It is 10:0{len(state['messages'])}."
    messages = [SystemMessage(changing_text + fixed_text), *history]  # buggy
    starts.add(messages[0].text)
    return {"messages": Model(lambda messages: AIMessage("ok")).invoke(messages)}
graph = kept(chain(MessagesState, answer=answer))
for turn in "abcd":
    graph.invoke({"messages": turn}, config)
result = len(starts)
""",
        right=1,
    ),
    "tools-in-any-order": Case(
        "cache-never-hits",
        _READER
        + '''
def write() -> str:
    """Write."""
orders = set()
@wrap_model_call
def shuffle(request, handler):
    return handler(request.override(tools=request.tools[:: -1 if len(request.messages) % 4 == 1 else 1]))
middleware = [shuffle]
pass  # buggy
@wrap_model_call
def watch(request, handler):
    orders.add(tuple(tool.name for tool in request.tools))
    return handler(request)
create_agent(Model(script), [read, write], system_prompt="Be brief. " * 600, middleware=[*middleware, watch]).invoke({"messages": "go"})
result = len(orders)
''',
        right=1,
    ),
    "prompt-trimmed": Case(
        "prompt-not-sent",
        """
result = []
def answer(state):
    messages = state["messages"][-3:]
    pass  # buggy
    result.append(messages[0].text)
    return {"messages": Model(lambda messages: AIMessage("ok")).invoke(messages)}
graph = kept(chain(MessagesState, answer=answer))
for given in ([("system", "Be brief."), "a"], "b"):
    graph.invoke({"messages": given}, config)
""",
        right=["Be brief."] * 2,
    ),
    "task-trimmed": Case(
        "task-not-sent",
        _READER
        + """
@wrap_model_call
def trim(request, handler):
    return handler(request.override(messages=request.messages[-4:]))
middleware = [trim]
pass  # buggy
create_agent(Model(script), [read], middleware=middleware).invoke({"messages": "Read it all"})
result = sent[-1][0].text
""",
        right="Read it all",
    ),
    "result-cleared": Case(
        "result-not-sent",
        _READER
        + """
@wrap_model_call
def clear(request, handler):
    return handler(request.override(messages=[m.model_copy(update={"content": "-"}) if m.type == "tool" else m for m in request.messages]))
middleware = [clear]
pass  # buggy
create_agent(Model(script), [read], middleware=middleware).invoke({"messages": "go"})
result = "page 3" in sent[-1][-1].text
""",
        right=True,
    ),
    "cut-off": Case(
        "reply-unfinished",
        """
replies = iter([AIMessage("The ans", response_metadata={"finish_reason": "length"}), AIMessage("The answer")])
model = Model(lambda messages: next(replies))
def answer(state):
    messages = state["messages"]
    reply = model.invoke(messages)
    pass  # buggy
    return {"messages": reply}
result = texts(chain(MessagesState, answer=answer).compile().invoke({"messages": "hi"}))[-1]
""",
        right="The answer",
    ),
    "bound-only": Case(
        "tool-missing",
        _READER
        + '''
def look() -> str:
    """Look."""
    return "seen"
model = Model(lambda messages: asks("c", name="look")).bind_tools([read, look])
tools = [read]
pass  # buggy
graph = chain(MessagesState, model=lambda s: {"messages": model.invoke(s["messages"])}, tools=ToolNode(tools))
result = texts(graph.compile().invoke({"messages": "hi"}))[-1]
''',
        right="seen",
    ),
    "first-call-only": Case(
        "unanswered-tool-call",
        _READER
        + """
SIZE = 1
calls = [{"name": "read", "args": {"page": page}, "id": str(page)} for page in (1, 2)]
def tools(state):
    return {"messages": ToolMessage(read(1), tool_call_id="1")}  # buggy
graph = chain(MessagesState, model=lambda s: {"messages": AIMessage("", tool_calls=calls)}, tools=tools)
result = texts(graph.compile().invoke({"messages": "hi"}))[2:]
""",
        right=["The text of page 1. ", "The text of page 2. "],
    ),
    "beside-a-question": Case(
        "node-ran-again",
        _ASKING
        + """
calls = [{"name": "send_mail", "args": {}, "id": "a"}, {"name": "ask", "args": {"question": "Colour?"}, "id": "b"}]
graph.invoke({"messages": "go"}, config)
graph.invoke(Command(resume="blue"), config)
""",
        right=["mail"],
    ),
    "two-questions": Case(
        "resume-ignored",
        _ASKING.replace("    return interrupt(", '    time.sleep(0.2 * (question == "Size?"))\n    return interrupt(')
        + """
import time
calls = [{"name": "ask", "args": {"question": question}, "id": question} for question in ("Size?", "Colour?")]
state = graph.invoke({"messages": "go"}, config)
while waiting := state.get("__interrupt__"):
    state = graph.invoke(Command(resume={item.id: f"to {item.value}" for item in waiting}), config)
result = texts(state)[2:4]
""",
        right=["to Size?", "to Colour?"],
    ),
    "nothing-to-resume": Case(
        "resume-ignored",
        """
graph = kept(chain(MessagesState, reply=lambda s: {"messages": AIMessage("ok")}))
graph.invoke({"messages": "hi"}, config)
answer = "more"
given = Command(resume=answer)  # buggy
result = texts(graph.invoke(given, config))
""",
        right=["hi", "ok", "more", "ok"],
    ),
    "two-users": Case(
        "thread-shared",
        """
class State(MessagesState):
    user_id: str
graph, thread_id = kept(chain(State, reply=lambda s: {"messages": AIMessage("ok")})), uuid4().hex
for user_id in ("ada", "bo"):
    pass  # buggy
    result = texts(graph.invoke({"messages": f"I am {user_id}", "user_id": user_id}, config))
""",
        right=["I am bo", "ok"],
    ),
    "context-left-out": Case(
        "settings-forgotten",
        """
result, context, answer = [], {"locale": "nb"}, "yes"
def ask(state, runtime):
    interrupt("Sure?")
    result.append(runtime.context)
graph = kept(chain(MessagesState, ask=ask))
graph.invoke({"messages": "hi"}, config, context=context)
graph.invoke(Command(resume=answer), config)  # buggy
""",
        right=[{"locale": "nb"}],
    ),
    "count-in-a-subgraph": Case(
        "subgraph-forgets",
        """
class Quiz(MessagesState):
    attempts: int
def judge(state):
    attempts = state.get("attempts", 0) + 1
    return {"attempts": attempts, "messages": AIMessage(f"Attempt {attempts}")}
builder = chain(Quiz, judge=judge)
subgraph = builder.compile()  # buggy
graph = kept(chain(MessagesState, quiz=subgraph))
result = [texts(graph.invoke({"messages": guess}, config))[-1] for guess in "ab"]
""",
        right=["Attempt 1", "Attempt 2"],
    ),
}
