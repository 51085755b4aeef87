"""A replay allows a difference only on evidence, and all of a request counts."""

import copy
import datetime as dt
import operator
import pickle
import random
import secrets
import time
import uuid
from collections import Counter
from contextlib import nullcontext
from typing import Annotated
from zoneinfo import ZoneInfo

import pytest
import time_machine
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool, tool
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, ValidationError

import statereel
from statereel.errors import Refused
from tests.replay.test_replay import (  # noqa: F401
    Model,
    in_a_node,
    marks,
    miss_of,
    nothing_called_yet,
    numbers,
    real,
    shop,
    with_tools,
)
from tests.support.graphs import State, chain, last, said
from tests.support.web import WebServer, way_named

HELD_SINCE_IMPORT = time.time
WEEK = dt.timedelta(days=7)


def recorded(work, ago=None):
    with time_machine.travel(dt.datetime.now(dt.UTC) - ago) if ago else nullcontext():
        run = statereel.run(in_a_node(lambda state: work()), {"value": 0})
    assert run.status == "done", run.error
    return run


def replayed(run, work, **options):
    return run.replay(in_a_node(lambda state: work()), **options)


@tool
def book(what: str) -> str:
    """Books it."""
    real["book"] += 1
    return f"booked {what}"


# The clock, ids and chance


class Order(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


READINGS = {
    "now": lambda: f"{dt.datetime.now():%A, %d %B %Y, %H:%M:%S.%f}",
    "in a zone": lambda: dt.datetime.now(dt.timezone(dt.timedelta(hours=9))).isoformat(),
    "today": lambda: f"{dt.date.today():%A} week {dt.date.today().isocalendar().week}",
    "tomorrow": lambda: str(dt.datetime.today() + dt.timedelta(1)),
    "seconds": lambda: f"{time.time()} {time.time_ns()}",
    "strftime": lambda: time.strftime("%j %H%M%S"),
    "a stopwatch": lambda: f"{time.perf_counter() - time.perf_counter():.9f} {time.monotonic()}",
    "part of an id": lambda: uuid.uuid4().hex[:4],
    "a model's default": lambda: str(Order().id.int % 1000),
    "chance": lambda: str([random.choice("ab"), random.sample(range(9), 3), random.random(), random.getrandbits(128)]),
}


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
def test_what_a_node_read_last_week_is_read_again(read):
    def work():
        return [Model().invoke(f"It is {read()}").content, book.invoke(read()), read()]

    run = recorded(work, ago=WEEK)
    again = replayed(run, work)
    assert (again.report, again.excused, last(again)) == ("", [], last(run))
    assert (run.invoke(at=0).status, real["book"]) == ("done", 1)


@pytest.mark.parametrize("start", [dt.date.today, lambda: dt.date(2020, 1, 6)], ids=["today", "a fixed day"])
@pytest.mark.parametrize(("then", "now"), [(14, 21), (21, 14)])
def test_a_term_that_changed_by_the_time_that_has_passed_differs(start, then, now):
    def due(days):
        return lambda: f"Today is {dt.date.today():%A %F}. Pay within {days} days, by {start() + dt.timedelta(days)}."

    run = recorded(due(then), ago=WEEK)
    assert replayed(run, due(then)).report == ""
    assert replayed(run, due(now)).report


def test_the_real_clock_is_back_after_a_replay_and_for_a_new_turn():
    graph = in_a_node(lambda state: dt.date.today().isoformat())
    with time_machine.travel(dt.datetime.now(dt.UTC) - WEEK):
        run = statereel.run(graph, {"value": 0})
    assert last(run.replay())["value"] == last(run)["value"] != dt.date.today().isoformat()
    assert last(run.invoke(at=0, replay="none"))["value"] == dt.date.today().isoformat()
    assert last(run.invoke({"value": 1}, replay="tools"))["value"] == dt.date.today().isoformat()


@pytest.mark.parametrize("form", ["%F, %A", "%A, %B %d, %Y", "%d.%m.%Y %H:%M", "%Y年%m月%d日", "%Y%m%d_%H%M%S"])
def test_a_date_that_was_read_while_the_graph_was_built_is_allowed_and_listed(form):
    def build(days=0):
        prompt = SystemMessage(f"Today is {dt.datetime.now() + dt.timedelta(days):{form}}.")
        return chain(speak=lambda state: {"messages": [Model().invoke([prompt, *state["messages"]])]}).compile()

    with time_machine.travel(dt.datetime.now(dt.UTC) - dt.timedelta(days=9)):
        run = statereel.run(build(), prompt="hi")
    again = run.replay(build())
    assert (again.report, {item["why"] for item in again.excused}) == ("", {"it is the time of each run"})
    assert set(again.excused[0]) == {"at", "field", "before", "after", "why"}
    assert "the time of each run" in run.invoke(at=0, replay="all", graph=build()).snapshots[1].calls[0]["excused"]
    assert miss_of(run.replay(build(days=3))).reason == "differs"


def test_a_second_replay_tells_noise_from_a_change_and_only_it_is_kept(cli):
    def work(amount):
        return lambda: [book.invoke(f"{secrets.token_hex(8)} for {amount}"), 10**12 + secrets.randbelow(10**12), amount]

    run = recorded(work(1_000_000))
    again = replayed(run, work(1_000_000))
    assert (again.report, real, len(cli("runs"))) == ("", {"book": 1}, 2)
    assert {item["why"] for item in again.excused} == {"it also differs between two replays of the same code"}
    assert miss_of(replayed(run, work(2_000_000))).reason == "differs"


@pytest.mark.parametrize("new", [lambda: time.time(), lambda: random.random() * 1e9], ids=["clock", "chance"])
def test_a_constant_that_becomes_a_reading_is_no_noise(new):
    assert replayed(recorded(lambda: 1234567890.5), lambda: new()).report


def test_a_clock_that_no_hook_sees_may_differ_by_just_the_time_between_the_runs():
    def expiring(seconds):
        return lambda: time.clock_gettime(time.CLOCK_REALTIME) + seconds

    run = recorded(expiring(3600), ago=WEEK)
    assert (replayed(run, expiring(3600)).report, bool(replayed(run, expiring(7200)).report)) == ("", True)


def test_what_a_module_reads_on_import_is_allowed_in_a_new_process(cli, write):
    source = """
    import datetime, uuid
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    HELLO = AIMessage(f"Session {uuid.uuid4()}, since {datetime.datetime.now()}")
    builder = StateGraph(MessagesState).add_edge(START, "greet")
    graph = builder.add_node("greet", lambda state: {"messages": [HELLO, str(datetime.datetime.now())]}).compile()
    """
    run = cli("run", f"{write('greeting.py', source)}:graph", "--prompt", "hi")
    again = cli("replay", run["id"], "--graph", f"{write('elsewhere/greeting.py', source)}:graph")
    assert {item["why"] for item in again["excused"]} == {"the id was generated anew", "it is the time of each run"}
    assert "Allowed differences:" in cli.text(
        "replay", run["id"], "--graph", f"{write('third/greeting.py', source)}:graph"
    )
    assert "Did you mean 'messages'" in cli.refusal("replay", run["id"], "--ignore", "message")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: f"{['refund', 'charge'][n]}-{secrets.token_hex(4)}",
        lambda n: 1000**n * (100 + secrets.randbelow(10**9) / 1e9),
    ],
    ids=["a prefix", "a scale"],
)
def test_what_two_replays_agree_on_is_no_noise(make):
    run = recorded(lambda: make(0))
    assert (replayed(run, lambda: make(0)).report, bool(replayed(run, lambda: make(1)).report)) == ("", True)


def test_local_time_that_becomes_utc_differs():
    with time_machine.travel(dt.datetime.now(ZoneInfo("America/New_York"))):
        run = recorded(lambda: str(dt.datetime.now()))
        assert replayed(run, lambda: str(dt.datetime.utcnow())).report


def test_an_id_is_given_once_in_a_branch_that_begins_with_an_edit():
    graph = chain(speak=lambda state: {"messages": [("ai", "re")]}).compile()
    branch = statereel.run(graph, {"messages": [("user", "1")]}).edit({"messages": [("user", "E")]}, at=0)
    branch = branch.invoke({"messages": [("user", "Z")]})
    assert (branch.replay().report, said(last(branch.invoke({"messages": [("user", "N")]}, at=0)))) == (
        "",
        ["1", "N", "re"],
    )


def test_parallel_calls_of_one_subgraph_keep_their_own_readings_and_replies():
    def work(state):
        time.sleep(secrets.randbelow(20) / 1000)
        return [uuid.uuid4().hex[:5], Model().invoke("go").content]

    inner = in_a_node(work)
    run = recorded(lambda: [state["value"] for state in inner.batch([{"value": 0}] * 4)])
    assert [run.replay().report for _ in range(3)] == [""] * 3


def test_the_hooked_functions_can_still_be_pickled_and_copied():
    before = time.get_clock_info, HELD_SINCE_IMPORT
    recorded(lambda: 0)
    for function in (*before, time.monotonic, random.random, dt.datetime.now, len, [].append):
        assert callable(pickle.loads(pickle.dumps(function))) and callable(copy.deepcopy(function))


def test_another_seed_differs():
    def seeded(seed):
        return lambda: random.seed(seed) or random.random()

    assert replayed(recorded(seeded(1)), seeded(2)).report


def test_parallel_work_gets_its_own_ids():
    from concurrent.futures import ThreadPoolExecutor

    def one(number):
        time.sleep(secrets.randbelow(20) / 1000)
        return f"{number} {uuid.uuid4().hex[:6]}"

    run = recorded(lambda: list(ThreadPoolExecutor().map(one, range(6))))
    assert [(again.report, again.excused) for again in (run.replay() for _ in range(3))] == [("", [])] * 3


def test_a_field_or_a_part_of_one_is_ignored_by_name_or_by_the_project(tmp_path, monkeypatch):
    def order(stamp, total=5):
        return lambda: {"stamp": stamp, "total": total}

    run = recorded(order("old"))
    assert replayed(run, order("new")).report
    again = replayed(run, order("new"), ignore="value.stamp")
    assert (again.report, [item["why"] for item in again.excused]) == ("", ["this field is ignored"])
    assert replayed(run, order("new", 6), ignore="value.stamp").report
    with pytest.raises(Refused, match="Did you mean 'value'"):
        run.replay(ignore="valeu")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.statereel.replay]\nignore = ["value", "of_another_graph"]')
    assert replayed(run, order("new", 6)).report == ""
    (tmp_path / "pyproject.toml").write_text("[tool.statereel.replay]\nignored = 1")
    with pytest.raises(Refused, match=r"\[tool.statereel.replay\].*Did you mean 'ignore'"):
        run.replay()


def test_what_leaves_no_trace_in_the_state_counts_too():
    def graph(calls=True, note="a", question="Sure?"):
        def work(state):
            get_store().put(("notes",), "last", {"text": note})
            return {"value": calls and book.invoke("x") and None}

        return chain(work=work, ask=lambda state: {"other": interrupt(question)}).compile(store=InMemoryStore())

    run = statereel.run(graph(), {"value": 0}).invoke(resume="yes")
    changed = [graph(), graph(calls=None), graph(note="b"), graph(question="Really?")]
    fields = [[item["field"] for item in run.replay(other).differences] for other in changed]
    assert fields == [[], ["(calls)"], ["(store)"], ["(interrupts)"]]


# All of a request


def provider(name, **settings):
    if name == "openai":
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="m", api_key="none", base_url="http://127.0.0.1:1", **settings)
    if name == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="claude-sonnet-4-5", api_key="none", base_url="http://127.0.0.1:1", **settings)
    from langchain_google_genai import ChatGoogleGenerativeAI

    return ChatGoogleGenerativeAI(model="gemini-2.5-flash", api_key="none", base_url="http://127.0.0.1:1", **settings)


class Silent(Model):
    """Like ChatOllama, it reports none of its settings."""

    temperature: float | None = None


PARAMETERS = {
    "instructions": lambda n: provider("openai").bind(instructions=f"Be {n}."),
    "verbosity": lambda n: provider("openai", verbosity=["low", "high"][n]),
    "extra_body": lambda n: provider("openai", extra_body={"top_k": n + 1}),
    "effort": lambda n: provider("anthropic", effort=["low", "high"][n]),
    "stop": lambda n: provider("anthropic", stop=[f"END{n}"]),
    "thinking_budget": lambda n: provider("gemini", thinking_budget=100 + n),
    "unreported": lambda n: Silent(temperature=n / 2),
}


@pytest.mark.parametrize("model", PARAMETERS.values(), ids=PARAMETERS)
def test_each_parameter_counts(model):
    def graph(n):
        built = model(n)
        return in_a_node(lambda state: built.invoke("hi").content)

    run = statereel.run(graph(0), {"value": 0}, replay="models").invoke(answer="Hello.")
    assert run.replay(graph(0)).report == ""
    assert "parameters." in run.replay(graph(1)).report


def test_how_a_request_travels_does_not_count_nor_does_a_models_own_counter():
    def graph(model):
        return in_a_node(lambda state: [model.invoke("hi").content for _ in range(2)])

    run = statereel.run(graph(provider("openai")), {"value": 0}, replay="models").invoke(answer="a").invoke(answer="b")
    assert run.replay(graph(provider("openai", timeout=5, max_retries=9, streaming=True, tags=["x"]))).report == ""
    counting = graph(FakeListChatModel(responses=["a", "b", "c"]))
    assert statereel.run(counting, {"value": 0}).replay().report == ""


def test_an_edited_history_is_sent_whole_by_a_model_that_would_name_its_last_response():
    from langchain_openai import ChatOpenAI

    from tests.support.web import json_reply

    text = {"type": "output_text", "text": "Noted.", "annotations": []}
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}]
    reply = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": output,
    }
    with WebServer({"/responses": json_reply(reply)}) as web:
        model = ChatOpenAI(model="m", api_key="none", base_url=web.url, use_previous_response_id=True)
        graph = chain(speak=lambda state: {"messages": [model.invoke(state["messages"])]}).compile()
        run = statereel.run(graph, prompt="I like tea").invoke(prompt="And?")
        assert b"previous_response_id" in web.heard[-1].body
        run.edit(replace=(last(run)["messages"][0]["id"], "I like coffee"), at=2).invoke()
    assert b"I like coffee" in web.heard[-1].body and b"previous_response_id" not in web.heard[-1].body


def test_counting_tokens_at_the_provider_is_replayed():
    from langchain_anthropic import ChatAnthropic
    from langchain_core.messages import trim_messages

    from tests.support.web import json_reply

    def graph(key):
        counter = ChatAnthropic(model="claude-sonnet-4-5", api_key=key, base_url=web.url)
        return in_a_node(lambda state: len(trim_messages([HumanMessage("hi")], max_tokens=9, token_counter=counter)))

    with WebServer({"/v1/messages/count_tokens": json_reply({"input_tokens": 3})}) as web:
        run = statereel.run(graph("sk-the-real-one"), {"value": 0})
    assert (last(run)["value"], run.replay(graph("another")).report) == (1, "")


def test_a_tool_that_hands_its_runtime_to_code_that_never_reads_it_replays_after_an_edit():
    def pass_on(runtime, n):
        real["mcp"] += 1
        return str(runtime.state["messages"][0].content if n > 9 else n)

    @tool
    def mcp(n: int, runtime: ToolRuntime) -> str:
        """As langchain-mcp-adapters makes it."""
        return pass_on(runtime, n)

    def edited(prompt):
        run = statereel.run(shop(mcp), prompt=prompt)
        return run.edit(replace=(last(run)["messages"][0]["id"], f"{prompt}; please"), at=0).invoke()

    assert (edited("mcp 1").status, real["mcp"]) == ("done", 1)
    assert (miss_of(edited("mcp 10")).reason, real["mcp"]) == ("reads", 2)


def test_what_a_tool_changed_in_the_state_that_it_was_given_is_changed_again():
    @tool
    def prepare(runtime: ToolRuntime) -> str:
        """Leaves a note for the middleware around it."""
        runtime.state["other"] = {"sandbox": next(numbers)}
        runtime.state["value"].append("used")
        return "ok"

    def around(request, call):
        result = call(request)
        return Command(update={"messages": [result], "other": request.runtime.state["other"]})

    run = statereel.run(with_tools(prepare, wrap_tool_call=around), {"value": []}, prompt="prepare")
    assert (run.replay().report, last(run.replay())["value"], "sandbox" in last(run)["other"]) == ("", ["used"], True)


# Answers come back as they were


def test_a_class_that_bypasses_langchain_is_recorded_and_asks_first():
    class Direct(BaseChatModel):
        _llm_type: str = "direct"

        def _generate(self, *arguments, **options):
            raise NotImplementedError

        def invoke(self, input, config=None, **options):
            real["direct"] += 1
            return AIMessage(f"{real['direct']} to {input}")

    class Raw(BaseTool):
        name: str = "raw"
        description: str = "Has its own invoke."

        def _run(self):
            raise NotImplementedError

        def invoke(self, input, config=None, **options):
            real["raw"] += 1
            return real["raw"]

    graph = in_a_node(lambda state: [Direct().invoke(input=state["other"]).content, Raw().invoke(state["other"])])
    run = statereel.run(graph, {"other": "a"})
    assert (run.replay().report, marks(run)) == ("", [("model", "live"), ("tool", "live")])
    assert miss_of(run.edit({"other": "b"}, at=0).invoke(replay="all")).reason == "differs"
    assert real == {"direct": 1, "raw": 1}


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined: {code}")
        self.code, self.card = code, object()


def failing(error):
    @tool
    def fail() -> str:
        """Raises."""
        raise error()

    return fail


def invalid():
    with pytest.raises(ValidationError) as caught:
        Order(id="none")
    return caught.value


ERRORS = {
    "a file": (
        lambda: FileNotFoundError(2, "No such file", "a.txt"),
        lambda e: [e.errno, e.filename, type(e).__name__],
    ),
    "keywords": (lambda: Declined(code="stolen"), lambda e: [e.code, isinstance(e, Declined), repr(e)]),
    "pydantic's": (invalid, lambda e: [isinstance(e, ValidationError), e.errors()[0]["loc"][0], str(e)]),
    "the very class": (lambda: KeyError("x", 2), lambda e: [type(e) is KeyError, list(e.args)]),
}


@pytest.mark.parametrize(("error", "read"), ERRORS.values(), ids=ERRORS)
def test_an_error_comes_back_as_it_was(error, read):
    def work():
        try:
            failing(error).invoke({})
        except Exception as caught:
            return read(caught)

    run = recorded(work)
    assert (run.replay().report, last(run.replay())) == ("", last(run))


def test_what_could_not_be_kept_is_a_miss_that_a_real_call_mends():
    @tool
    def open_it() -> object:
        """Returns what cannot be saved."""
        real["open"] += 1
        return iter([1])

    def card():
        try:
            failing(lambda: Declined(code="stolen")).invoke({})
        except Declined as error:
            return type(error.card).__name__

    for work in (lambda: next(open_it.invoke({})), card):
        run = recorded(work)
        missed = run.invoke(at=0)
        assert (miss_of(missed).reason, "could not be saved" in missed.error.message) == ("lost", True)
        assert last(missed.invoke(on_miss="live")) == last(run)
    assert real["open"] == 2


def test_tuples_chunks_and_a_counter_come_back_or_miss():
    @tool
    def pairs() -> list:
        """Returns tuples."""
        return [("a", 1.0), {"b": (2, (3,))}]

    run = recorded(lambda: [repr(pairs.invoke({})), [chunk.content for chunk in Model().stream("one two")]])
    assert last(run.replay()) == last(run) and len(last(run)["value"][1]) > 3

    def reading(count):
        return lambda: [chunk.content for chunk, _ in zip(Model().stream("a b c"), range(count), strict=False)]

    assert miss_of(replayed(recorded(reading(1)), reading(3))).reason == "lost"

    @tool
    def count() -> Counter:
        """Returns a kind of dict that the serializer does not keep."""
        return Counter("aab")

    assert miss_of(recorded(lambda: count.invoke({}).most_common(1)[0][0]).replay()).reason == "lost"


def test_a_typed_answer_keeps_its_mark_and_stays_in_its_branch():
    run = statereel.run(shop(), prompt="refund 5")

    def edited():
        return run.edit(replace=(last(run)["messages"][0]["id"], "refund 6"), at=0).invoke()

    typed = edited().invoke(answer="by hand")
    assert ("tool", "typed") in marks(typed.replay()) and ("tool", "typed") in marks(typed.invoke(at=2))
    assert miss_of(edited()).reason == "differs"
    assert said(last(edited().invoke(on_miss="live")))[2] == said(last(edited()))[2] != "by hand"


# One change in a generated graph


def sources(number):
    """Each makes a text from the number, and from something that is another on every run."""
    return [
        lambda: f"amount {number}",
        lambda: f"due {dt.datetime.now() + dt.timedelta(days=7 * number)}",
        lambda: f"on {dt.date(2026, 1, 1) + dt.timedelta(days=7 * number):%A %F} at {number:02}:30",
        lambda: f"{uuid.uuid4()} pays {uuid.UUID(int=number + 1, version=4)}",
        lambda: f"until {time.time() + 60 * number:.0f}",
        lambda: f"{secrets.token_hex(8)} {10**7 + number}",
        lambda: f"{random.random()} {'ab'[number % 2]}",
    ]


@pytest.mark.parametrize("days_ago", [0, 7])
@pytest.mark.parametrize(
    "deadline",
    [lambda seconds: f"{time.time() + seconds:.0f}", lambda seconds: str(dt.datetime.now() + dt.timedelta(0, seconds))],
    ids=["seconds", "datetime"],
)
def test_a_deadline_that_moved_by_seconds_is_a_change(deadline, days_ago):
    def graph(seconds):
        return chain(plan=lambda state: {"value": deadline(seconds)})

    with time_machine.travel(dt.datetime.now(dt.UTC) - dt.timedelta(days_ago)):
        run = statereel.run(graph(10), {})
    assert run.replay(graph(10)).report == ""
    assert run.replay(graph(30)).report


class Generated(State):
    notes: Annotated[list, operator.add]


def uses(url):
    return [
        lambda text: {"notes": [text]},
        lambda text: {"notes": [{"text": text, "at": dt.datetime.now()}]},
        lambda text: {"messages": [("user", text)]},
        lambda text: {"messages": [Model().invoke([SystemMessage(text), "go"])]},
        lambda text: {"notes": [reply.content for reply in Model().batch([text, "same", "same"])]},
        lambda text: book.invoke(text) and {},
        lambda text: {"notes": [way_named("urllib")(f"{url}/count", "POST", body=text.encode()).body.decode()]},
        lambda text: get_store().put(("notes",), "last", {"text": text}),
    ]


NODES = st.tuples(st.integers(0, 6), st.integers(0, 7), st.integers(0, 9), st.booleans())
STEPS = st.lists(st.lists(NODES, min_size=1, max_size=2), min_size=1, max_size=3)


def generated(steps, url, planted=None):
    builder, before, count = StateGraph(Generated), [START], 0
    for step in steps:
        names = []
        for source, use, number, is_nested in step:
            make, apply = sources(number + (count == planted))[source], uses(url)[use]
            if use == 7:  # a key of its own, or a later put would hide this one
                apply = lambda text, key=str(count): get_store().put(("notes",), key, {"text": text})  # noqa: E731

            def node(state, make=make, apply=apply):
                return apply(make())

            names.append(f"n{count}")
            builder.add_node(names[-1], chain(Generated, inner=node).compile() if is_nested else node)
            builder.add_edge(before if len(before) > 1 else before[0], names[-1])
            count += 1
        before = names
    return builder.compile(store=InMemoryStore())


@pytest.fixture(scope="module")
def web():
    with WebServer() as running:
        yield running


@settings(max_examples=40)
@given(STEPS, st.integers(0, 5), st.sampled_from([0, 1, 7, 400]))
def test_one_planted_change_is_always_seen_and_none_is_seen_in_an_unchanged_graph(web, steps, where, days_ago):
    with time_machine.travel(dt.datetime.now(dt.UTC) - dt.timedelta(days_ago)):
        run = statereel.run(generated(steps, web.url), {"messages": [("user", "hi")]})
    called, heard = real.copy(), len(web.heard)
    assert (run.status, run.replay(generated(steps, web.url)).report) == ("done", "")
    assert run.replay(generated(steps, web.url, planted=where % sum(map(len, steps)))).report
    assert (real, len(web.heard)) == (called, heard)
