"""A rerun makes a change to the calls that it is meant for and to no others, and the branch keeps it."""

import pytest
from langchain.agents import create_agent
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, RetryPolicy, Send, interrupt

import statereel
from statereel.errors import Refused
from statereel.model.request_diff import changes_made, diff_text
from tests.support.echo import Echo
from tests.support.graphs import State


def looping():
    """`write` and then `check`, twice over. Each asks a model to "say" something."""
    model = Echo()
    graph = StateGraph(State).add_edge(START, "write").add_edge("write", "check")
    for name in ("write", "check"):
        graph.add_node(name, lambda state, name=name: {"log": [model.invoke(f"say {name}").text]})
    return graph.add_conditional_edges("check", lambda state: "write" if len(state["log"]) % 4 else "__end__")


def changed_at(run):
    return [position for position, text in enumerate(run.output["log"]) if "sing" in text]


@pytest.mark.parametrize(
    ("how", "expected", "scope"),
    [
        ({"at": 1, "call": 0}, [0], "one call of write"),
        ({"at": 3, "call": 0}, [2], "one call of write"),
        ({"at": 1, "call": 0, "later_calls": True}, [0, 2], "every call of write"),
        ({"at": 1}, [1, 2, 3], "every model call"),
    ],
)
def test_the_change_is_made_to_the_chosen_calls(how, expected, scope):
    run = statereel.run(looping(), {"log": []})
    branch = run.invoke(rewrite=("say", "sing"), **how)

    assert (changed_at(branch), branch.parent.run) == (expected, run.id)
    assert "sing" in branch.title
    [made] = changes_made(branch)
    assert made.scope == scope and "-say " in diff_text(made.diffs) and "+sing " in diff_text(made.diffs)
    assert branch.snapshots[expected[0] + 1].calls[0]["request"]["messages"][0]["content"].startswith("sing")
    again = branch.replay()
    assert (again.report, changed_at(again)) == ("", expected)
    assert changed_at(statereel.load(run.id)) == []


def test_a_branch_goes_on_making_its_change_until_told_to_stop():
    run = statereel.run(looping(), {"log": []})
    once = run.invoke(at=1, call=0, rewrite=("say", "sing"), pause_before="check")
    assert changed_at(once.invoke().invoke({"log": []})) == [0]

    always = run.invoke(at=1, call=0, later_calls=True, rewrite=("say", "sing"), pause_before="check")
    always = always.edit({"log": []}).invoke().invoke({"log": []}).invoke({"log": []}, no_changes=True)
    assert changed_at(always) == [0, 2, 4, 6]
    assert always.replay().report == ""


def test_a_second_change_comes_on_top_of_the_first():
    first = statereel.run(looping(), {"log": []}).invoke(at=1, call=0, rewrite=("say", "sing"))
    second = first.invoke(at=1, call=0, rewrite=("sing", "sing loudly"))
    assert second.output["log"] == ["sing loudly write", "say check", "say write", "say check"]
    assert [diff_text(made.diffs).splitlines()[1:] for made in changes_made(second)] == [
        ["-say write", "+sing write"],
        ["-sing write", "+sing loudly write"],
    ]
    assert first.resend(at=1)["response"]["content"] == "sing write"


def test_one_of_several_sends_is_changed():
    model = Echo()
    graph = StateGraph(State).add_node("ask", lambda number: {"log": [model.invoke(f"say {number}").text]})
    graph.add_conditional_edges(START, lambda state: [Send("ask", number) for number in range(3)])
    branch = statereel.run(graph, {"log": []}).invoke(at=1, call=1, rewrite=("say", "sing"))
    assert changed_at(branch) == [1]


def test_a_retry_of_the_changed_call_is_changed_too():
    failures = [1]

    def reply(messages, options):
        if failures and failures.pop():
            raise ConnectionError
        return messages[-1].text

    model, retry = Echo(reply), RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(State).add_node("ask", lambda state: {"log": [model.invoke("say").text]}, retry_policy=retry)
    run = statereel.run(graph.add_edge(START, "ask"), {"log": []})
    assert changed_at(run.invoke(at=1, call=1, rewrite=("say", "sing"))) == [0]
    failures.append(1)
    assert changed_at(run.invoke(at=1, call=1, rewrite=("say", "sing"))) == [0]


def test_a_call_after_an_answer_is_rerun_with_that_answer():
    model = Echo()
    graph = StateGraph(State).add_node("ask", lambda state: {"log": [model.invoke(f"say {interrupt('What?')}").text]})
    run = statereel.run(graph.add_edge(START, "ask"), {"log": []}).invoke(resume="this")
    branch = run.invoke(at=1, call=0, rewrite=("say", "sing"))
    assert branch.output["log"] == ["sing this"]
    assert branch.replay().report == ""


def test_a_nodes_cache_neither_hides_a_change_nor_keeps_it():
    model = Echo()
    graph = StateGraph(State).add_node(
        "ask", lambda state: {"log": [model.invoke("say").text]}, cache_policy=CachePolicy()
    )
    compiled = graph.add_edge(START, "ask").compile(cache=InMemoryCache())
    assert changed_at(statereel.run(compiled, {"log": []}).invoke(at=0, rewrite=("say", "sing"))) == [0]
    assert compiled.invoke({"log": []})["log"] == ["say"]


def test_the_state_keeps_what_the_request_leaves_out():
    model = Echo(lambda *_: "Yes.")
    run = statereel.run(create_agent(model), {"messages": [{"role": "user", "content": "My secret.", "id": "h1"}]})
    run = run.invoke(prompt="Go on.", drop_message="h1", rewrite=("Go on", "Stop"))
    assert model.heard[-1] == "Yes. | Stop."
    assert [item["content"] for item in run.output["messages"]] == ["My secret.", "Yes.", "Go on.", "Yes."]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewrite": ("nowhere", "x")}, "is not in any request"),
        ({"drop_tool": "search"}, "no tool in any request named 'search'"),
        ({"drop_message": "h9"}, "no message in any request with the id 'h9'"),
        ({"later_calls": True}, "Name that call"),
        ({"call": 0, "prompt": "Hi"}, "repeats its step"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_before_anything_runs(change, message):
    run = statereel.run(looping(), {"log": []})
    with pytest.raises(Refused, match=message):
        run.invoke(at=1, **change)


def test_the_command_line_shows_the_diff_or_says_that_nothing_matched(cli):
    run = cli("run", "calculator", "--prompt", "What is 12 plus 8?")["id"]
    text = cli.text("continue", run, "--at", 3, "--call", 0, "--rewrite", "20", "99")
    assert "12 plus 8 is 99." in text and "Changed in one call of" in text and "-20\n+99" in text
    [change] = cli("continue", run, "--at", 0, "--rewrite", "12", "5")["request_changes"]
    assert "+What is 5 plus 8?" in change["diff"]

    paused = cli("run", "calculator", "--prompt", "What is 1 plus 2?", "--pause-before", "*")["id"]
    assert "No request has matched" in cli.text("continue", paused, "--rewrite", "nowhere", "x")
