"""A try reaches the graph's own model wherever the call was made, runs nothing else, and is kept with the run."""

import asyncio
import json
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

import statereel
from statereel.errors import Refused
from statereel.storage import Store
from tests.support.echo import Echo
from tests.support.graphs import State, asks, chain
from tests.support.paths import SAMPLES
from tests.support.providers import Providers


def said(call):
    assert call["error"] is None
    return call["response"]["content"]


def test_a_try_runs_no_tool_changes_no_state_and_is_kept():
    paid = []

    @tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    model = Echo(lambda messages, _: "Done." if messages[-1].type == "tool" else asks("c1", name="pay", amount=5))
    run = statereel.run(create_agent(model, [pay], system_prompt="Be brief."), prompt="Pay.")
    call = run.resend(at=1, rewrite=("brief", "wordy"))

    assert (call["kind"], call["node"], call["response"]["tool_calls"][0]["name"]) == ("model", "model", "pay")
    assert call["request"]["messages"][0]["content"] == "Be wordy."
    assert (model.heard[-1], paid) == ("Be wordy. | Pay.", [5])
    with Store() as store:
        assert [summary.id for summary in store.summaries()] == [run.id]
    again = statereel.load(run.id)
    assert again.snapshots == run.snapshots
    assert [(item.id, item.at, item.status) for item in again.experiments] == [(call["id"], 1, "done")]


def test_the_model_that_middleware_chose_is_the_one_that_answers():
    usual, chosen = Echo(), Echo()

    @wrap_model_call
    def choose(request, handler):
        return handler(request.override(model=chosen))

    statereel.run(create_agent(usual, middleware=[choose]), prompt="Hi").resend(system="Arr")
    assert (usual.heard, chosen.heard) == ([], ["Hi", "Arr | Hi"])


def test_earlier_calls_of_the_node_are_replayed_and_parallel_nodes_do_not_run():
    first, second, ran = Echo(), Echo(), []

    @tool
    def look() -> str:
        """Looks."""
        ran.append("look")
        return "seen"

    def node(state):
        reply = second.invoke(first.invoke("one").text + look.invoke({}))
        ran.append("after")
        return {"log": [reply.text]}

    graph = StateGraph(State).add_node(node).add_node("beside", lambda state: ran.append("beside"))
    run = statereel.run(graph.add_edge(START, "node").add_edge(START, "beside"), {"log": []})
    ran.clear()

    assert said(run.resend(rewrite=("seen", "!"))) == "one!"
    assert (first.heard, ran) == (["one"], [])
    assert said(run.resend(call=0, rewrite=("one", "two"))) == "two"


@pytest.mark.parametrize("checkpointer", [None, False])
def test_each_call_in_parallel_looping_subgraphs_gets_its_own_model(checkpointer):
    models = {(name, turn): Echo() for name in "ab" for turn in (1, 2)}

    def ask(state):
        name, turn = state["log"][0], len(state["log"])
        return {"log": [models[name, turn].invoke(f"{name}{turn}").text]}

    inner = StateGraph(State).add_node(ask).add_edge(START, "ask")
    inner.add_conditional_edges("ask", lambda state: "ask" if len(state["log"]) < 3 else "__end__")
    outer = StateGraph(State).add_node("inner", inner.compile(checkpointer=checkpointer))
    outer.add_conditional_edges(START, lambda state: [Send("inner", {"log": [name]}) for name in "ab"])
    run = statereel.run(outer, {"log": []})

    for snapshot in (item for item in run.snapshots if item.calls):
        run.resend(at=snapshot.index, system="x")
    assert all(model.heard == [f"{name}{turn}", f"x | {name}{turn}"] for (name, turn), model in models.items())


def test_calls_in_a_batch_and_in_tasks_are_told_apart():
    models = {name: Echo() for name in "abc"}

    @task
    def ask(name):
        return models[name].invoke(name).text

    @entrypoint()
    def graph(names):
        return [future.result() for future in [ask(name) for name in names]]

    run = statereel.run(graph, list(models))
    for number in range(3):
        run.resend(call=number, system="x")
    assert [model.heard for model in models.values()] == [[name, f"x | {name}"] for name in models]

    model = Echo()
    run = statereel.run(chain(node=lambda state: {"log": [m.text for m in model.batch(["p", "q"])]}), {"log": []})
    assert {said(run.resend(call=number, system="x")) for number in (0, 1)} == {"x | p", "x | q"}


def test_a_call_between_two_questions_is_reached_with_the_recorded_answers():
    before, between, after = Echo(), Echo(), Echo()

    def node(state):
        before.invoke("before")
        between.invoke(interrupt("one?"))
        return {"log": [after.invoke(interrupt("two?")).text]}

    run = statereel.run(chain(node=node), {"log": []})
    assert said(run.resend(system="x")) == "x | before"
    run = run.invoke(resume="first")
    assert said(run.resend(system="x")) == "x | first"
    run = run.invoke(resume="second")
    assert [said(run.resend(at=1, call=number, system="y")) for number in (0, 1, 2)] == [
        "y | before",
        "y | first",
        "y | second",
    ]
    assert after.heard == ["second", "y | second"]


def test_a_call_that_failed_can_be_sent_again_with_what_broke_it_left_out():
    def reply(messages, options):
        if len(messages) > 1:
            raise ValueError("Too long.")
        return "Fine."

    given = [HumanMessage("long", id="h1"), HumanMessage("short", id="h2")]
    run = statereel.run(create_agent(Echo(reply)), {"messages": given})
    assert "Too long." in run.resend()["error"]["message"]
    assert said(run.resend(drop_message="h1")) == "Fine."
    mended = run.invoke(call=-1, drop_message="h1")
    assert [item["content"] for item in mended.output["messages"]] == ["long", "short", "Fine."]
    assert mended.replay().report == ""


def test_an_async_model_is_called_on_the_graphs_loop():
    loops = []

    class OnlyAsync(Echo):
        async def _agenerate(self, messages, **options):
            loops.append(asyncio.get_running_loop())
            return self._generate(messages)

    async def node(state):
        return {"messages": [await OnlyAsync().ainvoke(state["messages"])]}

    assert said(statereel.run(chain(MessagesState, node=node), prompt="Hi").resend(system="x")) == "x | Hi"
    assert loops[0] is loops[1]


def test_no_cache_answers_a_try():
    model = Echo(cache=InMemoryCache())
    statereel.run(create_agent(model), prompt="Hi").resend()
    assert model.heard == ["Hi", "Hi"]


def test_the_recorded_request_is_sent_although_the_code_has_changed():
    run = statereel.run(create_agent(Echo(), system_prompt="Old."), prompt="Hi")
    assert said(run.resend(graph=create_agent(Echo(), system_prompt="New."))) == "Old. | Hi"
    without_a_call = StateGraph(MessagesState).add_node("model", lambda state: {}).add_edge(START, "model")
    with pytest.raises(Refused, match="did not make that call"):
        run.resend(graph=without_a_call)


def test_a_program_on_the_way_to_the_call_is_started_only_if_allowed(tmp_path):
    marks = tmp_path / "marks"

    def node(state):
        subprocess.run([sys.executable, "-S", "-c", f"open({str(marks)!r}, 'a').write('x')"], check=True)
        return {"log": [Echo().invoke("Hi").text]}

    run = statereel.run(chain(node=node), {"log": []})
    with pytest.raises(Refused, match=r"starts the program (\S+), .*--live \1,") as refusal:
        run.resend()
    with Providers() as server:
        assert said(run.resend(model="m", base_url=f"{server.url}/v1"))
    assert marks.read_text() == "x"
    assert said(run.resend(live=str(refusal.value).split("--live ")[1].split(",")[0])) == "Hi"
    assert marks.read_text() == "xx"


def test_a_subagents_tool_is_entered_only_if_allowed():
    inner, entered = Echo(), []
    subagent = create_agent(inner)

    @tool
    def delegate() -> str:
        """Delegates."""
        entered.append(True)
        return subagent.invoke({"messages": ["Look."]})["messages"][-1].text

    outer = Echo(lambda messages, _: "Done." if messages[-1].type == "tool" else asks("c1", name="delegate"))
    run = statereel.run(create_agent(outer, [delegate]), prompt="Go.")
    at = next(item.index for item in run.snapshots if item.path and item.calls)
    with pytest.raises(Refused, match="--live delegate"):
        run.resend(at=at)
    assert entered == [True]
    assert said(run.resend(at=at, live="delegate", system="x")) == "x | Look."


def test_a_try_stores_only_what_differs():
    prompt = "\n".join(f"Rule {number}: {number**9}." for number in range(2000))
    history = [HumanMessage(f"Question {number}. " * 20) for number in range(200)]
    run = statereel.run(create_agent(Echo(lambda *_: "Yes."), system_prompt=prompt), {"messages": history})

    def stored_bytes():
        with Store() as store, store.one_transaction() as db:
            values = db.execute("SELECT total(length(text) + coalesce(length(blob), 0)) FROM nodes").fetchone()[0]
            return values + db.execute("SELECT total(length(body)) FROM records").fetchone()[0]

    before = stored_bytes()
    run.resend(system=prompt.replace("Rule 1000:", "Law 1000:"), drop_message=run.output["messages"][7]["id"])
    assert stored_bytes() - before < 2000


@pytest.mark.parametrize("name", ["openai.json", "langgraph-1.3.6.sqlite"])
def test_an_opened_conversation_is_edited_and_sent_to_a_named_model(cli, name):
    opened = cli("open", SAMPLES / name, *(["--thread", "one-turn"] if name.endswith("sqlite") else []))
    id = (opened[0] if isinstance(opened, list) else opened)["id"]
    messages = cli.values({"id": id})["messages"]
    assert "Name a model" in cli.refusal("resend", id)
    with Providers() as server:
        call = cli("resend", id, "--rewrite", messages[-2]["content"], "It is lost.", *server.flags)
    assert said(call) and server.requests[-1].turns[-1].text == "It is lost."
    assert len(call["request"]["messages"]) == len(messages) - 1


def test_the_command_line_on_a_demo(cli):
    run = cli("run", "calculator", "--prompt", "What is 12 plus 8?")["id"]
    text = cli.text("resend", run, "--rewrite", "20", "99", "--param", "temperature=0")
    assert all(line in text for line in ("-20\n+99", "+temperature = 0", "12 plus 8 is 20.", "12 plus 8 is 99."))
    assert "calculator" not in json.dumps(
        cli("resend", run, "--at", 1, "--drop-tool", "calculator")["request"]["tools"]
    )
    assert "No model was called at snapshot 2" in cli.refusal("resend", run, "--at", 2)
    assert "no model call 3" in cli.refusal("resend", run, "--call", 3)
    assert "is not in the request" in cli.refusal("resend", run, "--rewrite", "nowhere", "x")
    assert "made no model call" in cli.refusal("resend", cli("run", "counter")["id"])


def test_a_stream_from_an_endpoint_counts_only_if_it_is_whole(server):
    model = Echo()
    graph = chain(node=lambda state: {"log": ["".join(chunk.text for chunk in model.stream("Hello there, server"))]})
    how = {"model": "tiny", "base_url": server.url}
    assert statereel.run(graph, {}, **how).output["log"] == ["The server heard: Hello there, server"]
    server.fault = "closes between events"
    assert "broke off its answer" in statereel.run(graph, {}, **how).error.message
