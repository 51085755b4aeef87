"""Continuing from any message of a message file, whatever the attached agent calls its nodes."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import ToolMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition

import statereel
from statereel.demos.calculator import calculator
from statereel.importers import sources
from statereel.offline import OfflineModel
from statereel.storage import Store
from tests.support.graphs import chain, said
from tests.support.paths import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")
MODEL = OfflineModel()
WITH_TOOLS = MODEL.bind_tools([calculator])
THREAD = {"configurable": {"thread_id": "t"}}


def think(state):
    return {"messages": [WITH_TOOLS.invoke(state["messages"])]}


def think_with_a_new_model(state):
    return {"messages": [OfflineModel().bind_tools([calculator]).invoke(state["messages"])]}


def act(state):
    calls = state["messages"][-1].tool_calls
    return {"messages": [ToolMessage(str(calculator.invoke(call["args"])), tool_call_id=call["id"]) for call in calls]}


def with_tool_node(speak=think):
    """The names are swapped on purpose."""
    builder = StateGraph(MessagesState).add_sequence([("prepare", lambda state: {}), ("tools", speak)])
    builder.add_node("model", ToolNode([calculator])).add_edge(START, "prepare").add_edge("model", "tools")
    return builder.add_conditional_edges("tools", tools_condition, {"tools": "model", END: END}).compile()


def by_hand(speak=think):
    builder = StateGraph(MessagesState).add_node("act", act).add_node("tidy", lambda state: {}).add_node("think", speak)
    builder.add_edge(START, "think").add_edge("act", "tidy").add_edge("tidy", "think")
    return builder.add_conditional_edges("think", lambda s: "act" if s["messages"][-1].tool_calls else END).compile()


def with_review():
    builder = StateGraph(MessagesState).add_node(think).add_sequence([("review", lambda state: {}), act])
    builder.add_edge(START, "think").add_edge("act", "think")
    return builder.add_conditional_edges("think", tools_condition, {"tools": "review", END: END}).compile()


def with_wrapped_tool_node():
    tools = ToolNode([calculator]).with_fallbacks([RunnableLambda(lambda state: {})])
    builder = StateGraph(MessagesState).add_node(think).add_node("tools", tools)
    builder.add_edge(START, "think").add_edge("tools", "think")
    return builder.add_conditional_edges("think", tools_condition).compile()


def with_middleware():
    summarize = SummarizationMiddleware(MODEL, trigger=("messages", 100))
    return create_agent(MODEL, [calculator], middleware=[summarize, HumanInTheLoopMiddleware({"other": True})])


AGENTS = {
    "create_agent": lambda: create_agent(MODEL, [calculator]),
    "middleware": with_middleware,
    "create_react_agent": lambda: create_react_agent(MODEL, [calculator], post_model_hook=lambda state: {}),
    "ToolNode": with_tool_node,
    "ToolNode and a model built in the node": lambda: with_tool_node(think_with_a_new_model),
    "wrapped ToolNode": with_wrapped_tool_node,
    "by hand": by_hand,
    "by hand with a review": with_review,
    "by hand and a model built in the node": lambda: by_hand(think_with_a_new_model),
}


def opened(messages, graph):
    with Store() as store:
        [run] = sources.open_bytes(store, json.dumps(messages).encode(), "chat.json").runs
    return statereel.load(run.id, graph)


def conversation(*sums):
    calls = [{"id": f"c{a}", "name": "calculator", "args": {"a": a, "b": b}} for a, b in sums]
    results = [{"role": "tool", "tool_call_id": f"c{a}", "content": str(a + b)} for a, b in sums]
    return [["user", "12 plus 8"], {"role": "assistant", "tool_calls": calls}, *results, ["assistant", "Done."]]


@pytest.mark.parametrize("agent", AGENTS)
def test_after_each_message_comes_what_came_when_the_agent_itself_wrote_it(agent):
    graph = AGENTS[agent]().copy({"checkpointer": InMemorySaver()})
    messages = graph.invoke({"messages": ["12 plus 8"]}, THREAD)["messages"]
    # Newest first, so for each length the checkpoint that added its last message is the one that stays.
    real = {len(state.values.get("messages", [])): state.next for state in graph.get_state_history(THREAD)}
    run = opened(convert_to_openai_messages(messages), graph)
    for at in range(3):
        message = run.snapshots[at].values["messages"][-1]
        assert run.edit({"messages": [message]}, at=at).snapshots[-1].next == list(real[at + 1])
        assert said(run.invoke(at=at).output) == [message.content for message in messages]

    question, request, result = run.snapshots[2].values["messages"]
    request["tool_calls"][0]["args"]["a"] = 100
    edits = [question | {"content": "1 plus 2"}, request, result | {"content": "99"}]
    answers = [
        said(run.edit({"messages": [edit]}, at=at).invoke(replay="none").output)[-1] for at, edit in enumerate(edits)
    ]
    assert answers == ["1 plus 2 is 3.", "100 plus 8 is 108.", "12 plus 8 is 99."]
    with pytest.raises(statereel.Refused, match="Nothing is next"):
        run.invoke(at=3)


@pytest.mark.parametrize("agent", ["create_agent", "create_react_agent", "ToolNode"])
def test_between_parallel_results_only_the_unanswered_calls_run(agent):
    run = opened(conversation((12, 8), (1, 2), (3, 4)), AGENTS[agent]())
    for at in (2, 3, 4):
        edited = run.edit(replace=(f"message-{at}", "99"), at=at).invoke()
        expected = ["99" if position == at else text for position, text in enumerate(["20", "3", "7"], 2)]
        assert said(edited.output)[2:-1] == expected and edited.output["messages"][-1]["type"] == "ai"


def test_an_edited_call_still_needs_its_approval():
    agent = create_agent(MODEL, [calculator], middleware=[HumanInTheLoopMiddleware({"calculator": True})])
    run = opened(conversation((12, 8)), agent).edit(replace=("message-1", "Let me see."), at=1).invoke()
    assert run.status == "paused" and len(run.interrupts) == 1
    assert said(run.invoke(resume={"decisions": [{"type": "approve"}]}).output)[-1] == "12 plus 8 is 20."


def test_an_agent_inside_a_graph_answers_an_edited_result():
    run = opened(conversation((12, 8)), chain(agent=create_agent(MODEL, [calculator])))
    assert said(run.edit(replace=("message-2", "99"), at=2).invoke().output)[-1] == "12 plus 8 is 99."


def test_from_the_command_line(cli):
    [run] = cli("open", SAMPLES / "openai.json")
    edited = cli("edit", run["id"], "--at", 3, "--replace", "message-3", "lost", "--graph", "calculator")
    assert (edited["status"], edited["snapshots"][-1]["next"]) == ("paused", ["model"])
    done = cli("continue", edited["id"])
    assert done["snapshots"][-1]["nodes"] == ["model"] and said(done["output"])[3] == "lost"


def test_routers_get_the_context_where_nothing_was_edited():
    builder = StateGraph(MessagesState).add_node(think)
    builder.add_conditional_edges(START, lambda state, runtime: runtime.context["go"], ["think", END])
    run = opened(conversation((12, 8)), builder.compile())
    assert run.invoke(at=0, context={"go": "think"}).snapshots[-1].nodes == ["think"]
