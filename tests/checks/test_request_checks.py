"""What the checks say of refused requests, of failures that they cannot explain, and of sound requests."""

import asyncio

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.graph import MessagesState

import statereel
from tests.support.bugs import says
from tests.support.features import agent, newer
from tests.support.graphs import answers, asks, chain, codes
from tests.support.pasting import Model
from tests.support.providers import CLIENTS, Failure, Providers, Reply

wrap_model_call = newer("langchain.agents.middleware", "wrap_model_call")
dynamic_prompt = newer("langchain.agents.middleware", "dynamic_prompt")
HI = {"messages": [("human", "hi")]}


def look() -> str:
    """Look."""
    return "nothing here, and nothing there, and nothing anywhere else"


def calling(model):
    return lambda state: {"messages": model.invoke(state["messages"])}


def refusing(error, after=0):
    def script(messages):
        if len(messages) > after:
            raise ValueError(error)
        return AIMessage("ok")

    return Model(script)


def looking(messages):
    return asks(f"c{len(messages)}", name="look", n=len(messages)) if len(messages) < 6 else AIMessage("done")


def first_line(function):
    return function.__code__.co_firstlineno


@pytest.mark.parametrize("is_async", [False, True])
def test_of_several_middleware_the_one_that_broke_the_request_is_named(is_async):
    def changing(name, change):
        def sync(request, handler):
            return handler(request.override(messages=change(request.messages)))

        async def unsync(request, handler):
            return await handler(request.override(messages=change(request.messages)))

        return wrap_model_call(unsync if is_async else sync, name=name), unsync if is_async else sync

    changes = {
        "Greet": lambda old: [HumanMessage("Hello."), *old],
        "DropCalls": lambda old: [message for message in old if message.type != "ai"],
        "Remind": lambda old: [*old, HumanMessage("Be quick.")],
    }
    made = [changing(*item) for item in changes.items()]
    model = Model(lambda messages: asks("c", name="look") if len(messages) == 3 else AIMessage("done"))
    graph = agent(model, [look], middleware=[middleware for middleware, _ in made])
    with statereel.record() as recording:
        asyncio.run(graph.ainvoke(HI)) if is_async else graph.invoke(HI)
    [finding] = recording.runs[0].findings
    assert (finding.code, finding.line) == ("orphan-tool-result", first_line(made[1][1]) + 1)
    assert "The middleware DropCalls in model broke the pair" in finding.message


def test_a_middleware_that_replaces_what_another_added_to_the_prompt():
    @wrap_model_call
    def add_rules(request, handler):
        return handler(request.override(system_message=SystemMessage(f"{request.system_prompt} Never guess.")))

    @dynamic_prompt
    def greet(request):
        return "You serve Ada."

    def found(*middleware):
        graph = agent(Model(lambda messages: AIMessage("ok")), [], system_prompt="Help.", middleware=middleware)
        return statereel.run(graph, HI).findings

    [finding] = found(add_rules, greet)
    assert finding.code == "prompt-not-sent" and 'what add_rules had added to it: "Never guess."' in finding.message
    assert found(greet, add_rules) == []


@pytest.mark.parametrize(
    ("error", "at", "words"),
    [
        ("400 Invalid value: 'sketch'. Supported values are: 'text'", 1, "about sketch in the ai message"),
        ("400 Invalid 'messages[1].content'", 1, "draw wrote that message at snapshot 1"),
        ("400 tools[0].function.parameters is not valid", 1, "about the tool look"),
        ("400 temperature is not supported with this model", 1, "about temperature=2"),
    ],
)
def test_a_refusal_is_tied_to_the_part_that_it_names(error, at, words):
    model = refusing(error).bind_tools([look], temperature=2)
    drawn = says(AIMessage([{"type": "sketch", "lines": 3}]), HumanMessage("Well?"))
    [finding] = statereel.run(chain(MessagesState, draw=drawn, ask=calling(model)), HI).findings
    assert (finding.code, finding.severity, finding.at) == ("request-refused", "error", at) and words in finding.message


def test_a_refusal_that_names_nothing_is_unexplained_and_shows_what_changed():
    run = statereel.run(chain(MessagesState, ask=calling(refusing("400 Bad request", after=1))), HI)
    [finding] = run.invoke({"messages": "more"}).findings
    assert (finding.code, finding.severity) == ("unexplained-failure", "warning")
    assert "worked at snapshot 1, 1 ai message was added and 1 human message was added." in finding.message


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (lambda state: 1 / 0, "No check explains that."),
        (calling(refusing("429 Slow down")), "not about what it was sent"),
    ],
)
def test_a_failed_run_never_has_no_findings(cli, node, words):
    run = statereel.run(chain(MessagesState, work=node), HI)
    [finding] = run.findings
    assert (finding.code, finding.severity, finding.node) == ("unexplained-failure", "note", "work")
    assert words in cli.text("check", run.id)


def test_an_error_that_the_node_handled_is_no_finding():
    def careful(state):
        try:
            return calling(refusing("prompt is too long"))(state)
        except ValueError:
            return {"messages": Model(lambda messages: AIMessage("ok")).invoke("in short")}

    assert codes(statereel.run(chain(MessagesState, ask=careful), HI)) == []


def test_a_broken_history_that_a_middleware_mends_is_no_finding():
    @wrap_model_call
    def patch(request, handler):
        return handler(request.override(messages=[*request.messages[:2], answers("c"), *request.messages[2:]]))

    broken, model = {"messages": ["hi", asks("c"), "again"]}, Model(lambda messages: AIMessage("ok"))
    assert codes(statereel.run(agent(model, [look], middleware=[patch]), broken)) == []
    assert codes(statereel.run(agent(model, [look]), broken)) == ["unanswered-tool-call"]


@pytest.mark.parametrize(
    "pair",
    [
        [
            AIMessage([{"type": "computer_call", "id": "cu_1", "call_id": "c", "action": {"type": "screenshot"}}]),
            ToolMessage("a picture", tool_call_id="c", additional_kwargs={"type": "computer_call_output"}),
        ],
        [asks("c"), HumanMessage([{"type": "tool_result", "tool_use_id": "c", "content": "found"}])],
    ],
)
def test_a_pair_in_a_providers_own_form_is_a_pair(pair):
    assert codes(statereel.run(chain(MessagesState, a=says(*pair, AIMessage("ok"))), HI)) == []


@pytest.mark.parametrize(
    ("history", "objecting"),
    [
        ([asks("c"), answers("c")], ["gemini"]),
        ([HumanMessage(" ")], ["anthropic"]),
        ([HumanMessage("hi"), asks("c"), answers("c"), HumanMessage("")], []),
        ([HumanMessage("hi"), AIMessage(""), HumanMessage("more")], ["gemini"]),
    ],
)
@pytest.mark.filterwarnings("ignore:HumanMessage with empty")
def test_a_request_is_judged_by_its_own_provider(history, objecting):
    with Providers(Reply("ok"), strict=False) as server:
        for name in ("chat", "anthropic", "gemini"):
            run = statereel.run(chain(MessagesState, ask=calling(CLIENTS[name](server))), {"messages": history})
            assert codes(run) == ["request-refused"] * (name in objecting), name


def test_a_system_message_that_the_adapter_drops():
    history = [HumanMessage("hi"), SystemMessage("Never guess."), HumanMessage("Well?")]
    with Providers(Reply("ok")) as server:
        run = statereel.run(chain(MessagesState, ask=calling(CLIENTS["gemini"](server))), {"messages": history})
        assert "Never guess" not in str(server.requests[-1].body) and codes(run) == ["prompt-not-sent"]


def test_a_real_clients_refusal_is_counted_as_its_adapter_counts_messages():
    history = [
        SystemMessage("Help."),
        HumanMessage("a"),
        HumanMessage("b"),
        AIMessage("odd", id="x"),
        HumanMessage("c"),
    ]
    with Providers(Failure(400, "messages.1.content.0: Input should be valid")) as server:
        run = statereel.run(chain(MessagesState, ask=calling(CLIENTS["anthropic"](server))), {"messages": history})
    assert [(finding.code, finding.message_id) for finding in run.findings] == [("request-refused", "x")]


def test_a_summary_that_was_given_the_task_carries_it():
    summarizing = newer("langchain.agents.middleware", "SummarizationMiddleware")
    rounds = iter(range(5))
    model = Model(lambda _: AIMessage("done") if (n := next(rounds)) == 4 else asks(f"c{n}", name="look", n=n))
    middleware = summarizing(Model(lambda _: AIMessage("They look.")), trigger=("messages", 5), keep=("messages", 2))
    run = statereel.run(agent(model, [look], middleware=[middleware]), {"messages": "Find my keys"})
    assert "They look." in run.at().values["messages"][0]["content"] and codes(run) == []


def test_a_prompt_that_grows_at_each_call():
    prompt = ["Help."]

    @dynamic_prompt
    def with_rules(request):
        prompt.append("Never guess a number.")
        return " ".join(prompt)

    assert codes(statereel.run(agent(Model(looking), [look], middleware=[with_rules]), HI)) == ["message-repeated"]


def test_a_loop_of_tool_calls_names_the_call_that_keeps_coming_back():
    graph = agent(Model(lambda messages: asks(f"c{len(messages)}", name="look", n=len(messages))), [look])
    with statereel.record() as recording, pytest.raises(RecursionError):
        graph.invoke(HI, {"recursion_limit": 14})
    [finding] = recording.runs[0].findings
    assert (
        finding.code == "endless-loop" and "kept calling look" in finding.message and "nothing here" in finding.message
    )
