# ruff: noqa: E501
"""Sound ways to shape a request, most of them LangChain's own middleware. None gets a finding."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, trim_messages
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, tools_condition

import statereel
from tests.support.features import agent, newer
from tests.support.graphs import asks, chain
from tests.support.pasting import Model

TURNS = [f"Question {word}: write to ada@example.com about it" for word in ("one", "two", "three", "four")]


def look(n: int) -> str:
    """Look."""
    return f"Page {n} names bo@example.com. " + "The tide comes in twice a day. " * 60


def model():
    """Calls the tool twice in each turn, and then answers."""
    count = iter(range(1000))
    return Model(lambda _: AIMessage(f"Answer {n}") if (n := next(count)) % 3 == 2 else asks(f"c{n}", name="look", n=n))


def failing(_):
    raise ConnectionError("Connection refused")


def library(name, *arguments, **options):
    return newer("langchain.agents.middleware", name)(*arguments, **options)


def shaping(change):
    return library(
        "wrap_model_call", lambda request, handler: handler(request.override(messages=change(request.messages)))
    )


def last_turns(messages):
    return trim_messages(messages, max_tokens=8, token_counter=len, start_on="human", include_system=True)


def shortened(message):
    return message.model_copy(update={"content": message.text[:100] + "…"}) if message.type == "tool" else message


MIDDLEWARE = {
    "summary": lambda: library("SummarizationMiddleware", Model(lambda _: AIMessage("So far.")), trigger=("messages", 5), keep=("messages", 2)),
    "clearing": lambda: library("ContextEditingMiddleware", edits=[library("ClearToolUsesEdit", trigger=600, keep=1)]),
    "redaction": lambda: library("PIIMiddleware", "email", apply_to_tool_results=True),
    "todos": lambda: library("TodoListMiddleware"),
    "limit": lambda: library("ToolCallLimitMiddleware", run_limit=1),
    "last turns": lambda: shaping(last_turns),
    "a closing note": lambda: shaping(lambda old: [*old, HumanMessage(f"It is 10:{len(old)}.")]),
    "an opening note": lambda: shaping(lambda old: [HumanMessage("The user is Ada."), *old]),
    "short results": lambda: shaping(lambda old: list(map(shortened, old))),
    "copies": lambda: shaping(lambda old: [message.model_copy(update={"id": None}) for message in old]),
}  # fmt: skip


def played(graph):
    run = statereel.run(graph, {"messages": TURNS[0]})
    for text in TURNS[1:]:
        run = run.invoke({"messages": text})
    assert run.status == "done"
    return [f"{finding.code}: {finding.message}" for finding in run.findings]


@pytest.mark.parametrize("name", MIDDLEWARE)
def test_an_agent_with_middleware(name):
    assert played(agent(model(), [look], system_prompt="Be brief. " * 500, middleware=[MIDDLEWARE[name]()])) == []


def test_a_fallback_model():
    assert played(agent(Model(failing), [look], middleware=[library("ModelFallbackMiddleware", model())])) == []


def test_a_loop_of_ones_own_with_side_calls_and_old_turns_removed():
    main, side = model(), Model(lambda _: AIMessage("A title"))

    def forget(state):
        side.invoke([SystemMessage("Name this chat."), *state["messages"][-1:]])
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-7]]}

    def answer(state):
        reply = main.invoke([SystemMessage("Be brief."), *state["messages"]])
        side.invoke(f"Is this polite? {reply.text}")
        return {"messages": reply}

    builder = chain(MessagesState, forget=forget, answer=answer).add_node("tools", ToolNode([look]))
    assert played(builder.add_conditional_edges("answer", tools_condition).add_edge("tools", "answer")) == []
