"""Run in each LangGraph version's environment: records some runs, or continues those of the other environments.

python -m tests.support.across_versions record          into $STATEREEL_HOME
python -m tests.support.across_versions take-up HOME…   prints what came of going on from, and editing, each snapshot
"""

import datetime
import json
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import InjectedState, create_react_agent
from langgraph.types import Send, interrupt
from pydantic import BaseModel

import statereel
from statereel.compat.versions import HAS_OVERWRITE, Overwrite
from tests.support.features import agent
from tests.support.graphs import State, asks, chain, side_by_side

CALLS = []


def noting(name, work=lambda state: None):
    def node(state):
        CALLS.append(name)
        return {"log": [f"{name}: {work(state)}"]}

    return node


def asking(name):
    return noting(name, lambda state: interrupt(name))


class Plan(BaseModel):
    day: datetime.date
    tags: set[str]


def objects():
    plan = Plan(day=datetime.date(2025, 1, 2), tags={"a"})
    return chain(plan=lambda s: {"value": plan}, use=noting("use", lambda s: s["value"] == plan))


def question_beside_finished_work():
    return side_by_side(work=noting("work"), ask=asking("ask"))


def two_questions_in_one_node():
    return chain(ask=noting("ask", lambda s: [interrupt("one"), interrupt("two")]))


def finished_task():
    @task
    def pay():
        CALLS.append("pay")
        return "paid"

    return chain(ask=noting("ask", lambda s: [pay().result(), interrupt("ok?")]))


def sends_and_a_join():
    builder = StateGraph(State).add_node("work", noting("work", lambda s: s["value"])).add_node("side", noting("side"))
    builder.add_conditional_edges(START, lambda s: [Send("work", {"value": 1}), Send("work", {"value": 2}), "side"])
    builder.add_node("join", asking("join")).add_node("last", noting("last"), defer=True)
    return builder.add_edge(["work", "side"], "join").add_edge("side", "last")


def question_in_a_subgraph():
    schema = TypedDict("Inner", {"value": Any, "other": Any, "log": list})
    inner = chain(schema, first=noting("first"), ask=asking("ask")).compile()
    return chain(inner=inner, after=noting("after"))


def overwrite_beside_a_question():
    return side_by_side(ask=lambda s: {"value": interrupt("ok?")}, reset=lambda s: {"log": whole(["reset"])})


def whole(value):
    return Overwrite(value) if HAS_OVERWRITE else value


class Asker(BaseChatModel):
    _llm_type: str = "asker"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        results = [message.content for message in messages if isinstance(message, ToolMessage)]
        answer = AIMessage(str(results)) if results else asks("call", name="refund")
        return ChatResult(generations=[ChatGeneration(message=answer)])


@tool
def refund(state: Annotated[dict, InjectedState]) -> str:
    """Refund, if a person agrees."""
    CALLS.append("refund")
    return f"{state['messages'][0].content}: {interrupt('Refund?')}"


def react_agent():
    return create_react_agent(Asker(), [refund])


def newest_agent():
    """Before LangChain 1.0 this is another graph, with other nodes."""
    return agent(Asker(), [refund])


STORIES = (
    objects, question_beside_finished_work, two_questions_in_one_node, finished_task, sends_and_a_join,
    question_in_a_subgraph, overwrite_beside_a_question, react_agent, newest_agent,
)  # fmt: skip


def answered(run, graph, times=5):
    """Answers each question by its id, with the question itself, until none is left."""
    for _ in range(times):
        if run.interrupts:
            run = run.invoke(
                graph=graph, replay="none", resume={item["id"]: f"re {item['value']}" for item in run.interrupts}
            )
    return run


def outcome(action, graph):
    CALLS.clear()
    try:
        run = answered(action(), graph)
    except statereel.Refused as refusal:
        return {"refused": str(refusal)}
    values = run.snapshots[-1].values
    values["messages"] = [message["content"] for message in values.get("messages", [])]
    return {"status": run.status, "error": run.error and str(run.error), "values": values, "calls": sorted(CALLS)}


def record():
    """One run for each time that a story waits, and one that is done."""
    ids = {}
    for story in STORIES:
        graph, ids[story.__name__] = story(), []
        for answers in range(5):
            run = answered(statereel.run(graph, {"messages": [("human", "hi")]}), graph, answers)
            ids[story.__name__].append(run.id)
            if not run.interrupts:
                break
    Path(os.environ["STATEREEL_HOME"], "stories.json").write_text(json.dumps(ids))


def edit_and_go_on(run, at):
    messages = run.snapshots[at].values.get("messages")
    edited = run.edit({"messages": [messages[0] | {"content": "edited"}]} if messages else {"other": "edited"}, at=at)
    return edited.invoke(replay="none") if edited.status == "paused" and not edited.interrupts else edited


def take_up(home):
    found, ids = {}, json.loads(Path(home, "stories.json").read_text())
    for story in STORIES:
        graph, name = story(), story.__name__
        *waiting, done = (statereel.load(id, graph) for id in ids[name])
        for count, run in enumerate(waiting):
            found[f"{name}: answer {count}"] = outcome(partial(answered, run, graph, 1), graph)
        for at in range(len(done.snapshots) - 1):
            found[f"{name}: go on at {at}"] = outcome(partial(done.invoke, at=at), graph)
            found[f"{name}: edit at {at}"] = outcome(partial(edit_and_go_on, done, at), graph)
    return found


if __name__ == "__main__":
    if sys.argv[1] == "record":
        record()
    else:
        results = {}
        for home in sys.argv[2:]:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["STATEREEL_HOME"] = shutil.copytree(home, os.path.join(folder, "home"))
                results[home] = take_up(home)
        print(json.dumps(results))
