"""Running, scrubbing and reading a run."""

import re
from importlib.metadata import version

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from playwright.sync_api import expect

import statereel
from tests.support.app import serving
from tests.support.graphs import ONE_NODE, SAME_EACH_TIME, State, chain, side_by_side
from tests.support.requirements import free_port

NASTY = "<script>window.hit=1</script> <img src=x onerror='window.hit=1'> ![](http://127.0.0.2:9/a.png) **b** :red[c]"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_a_first_start_opens_on_a_demo_and_a_run_survives_a_refresh_and_a_restart(visit, tmp_path):
    port = free_port()
    with serving(tmp_path / "new", port=port) as app:
        screen = visit(app.url).open()
        expect(screen.cards).to_have_count(4)
        expect(screen.page.get_by_text("example run")).to_be_visible()
        screen.shows("Start a new run", screen.sidebar)
        expect(screen.page.get_by_placeholder("continue this run")).to_be_visible()
        expect(screen.page.locator(".node.reached")).to_have_attribute("data-node", "__end__")
        expect(screen.page.locator(".node.next")).to_have_count(0)
        expect(screen.page.get_by_text("jump_to")).to_have_count(0)
        screen.page.get_by_text("2 unused internal fields").click()
        expect(screen.button("Set jump_to")).to_be_visible()
        expect(screen.button("Back to your last run")).to_have_count(0)
        screen.type("Prompt", "算一下 1.5 加 2")
        screen.click("Run")
        screen.shows("1.5 加 2 等于 3.5")
        screen.page.keyboard.press("ArrowLeft")
        expect(screen.page).to_have_url(re.compile(r"\?run=\w+&at=2$"))
        screen.page.reload()
        screen.is_at(2)
        address = screen.page.url
    screen.click("Continue")
    screen.shows("The app is not responding")
    with serving(tmp_path / "new", port=port):
        again = visit()
        again.page.goto(address)
        again.is_at(2)
        again.shows("3.5", again.cards.last)
        later = visit(app.url).open()
        later.click("Back to your last run")
        later.shows("3.5", later.cards.last)
        expect(later.page.get_by_text("example run")).to_be_hidden()


def test_scrubbing_asks_the_server_for_nothing(screen):
    page, sent = screen.page, []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    screen.open(statereel.run("greeter"))
    expect(page.locator(".node.ran")).to_have_attribute("data-node", "model")
    page.wait_for_load_state("networkidle")
    page.on("request", lambda request: sent.append(request.url))
    sent.clear()
    for key, at in (("Home", 0), ("ArrowRight", 1), ("End", 5), ("ArrowLeft", 4)):
        page.keyboard.press(key)
        screen.is_at(at)
        expect(screen.cards).to_have_count(at + 1)
    expect(page.locator(".node.ran")).to_have_attribute("data-node", "tools")
    expect(page.locator(".node.next")).to_have_attribute("data-node", "model")
    screen.click("Previous snapshot")
    screen.is_at(3)
    screen.click("Next snapshot")
    screen.is_at(4)
    box = screen.slider.bounding_box()
    page.mouse.move(box["x"], box["y"] + 20)
    page.mouse.down()
    screen.is_at(0)
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 20)
    expect(screen.cards).to_have_count(3)  # with the button still down
    page.mouse.up()
    page.get_by_label("Speed").select_option("0.5")
    screen.slider.press(" ")
    screen.click("Pause")
    page.get_by_label("Speed").select_option("16")
    screen.click("Play", page.locator(".timeline"))
    screen.is_at(5)
    expect(screen.button("Play", page.locator(".timeline"))).to_be_visible()
    assert [item for item in sent if not str(item).startswith("data:")] == []


def test_a_snapshot_shows_why_what_the_model_was_sent_and_the_context_apart(screen):
    run = statereel.run("greeter")
    page = screen.open(run, 2).page
    expect(page.locator("[data-change=user_name]")).to_have_text(
        re.compile('before.*absent.*tools.*"小明".*overwrites.*after.*"小明"')
    )
    screen.shows("add_messages: 1 new id, so appended", screen.why)
    screen.shows("小明", page.locator("[data-context=user_name]"))
    screen.cards.last.hover()
    expect(page.locator(".call.lit")).to_contain_text("load_user_name()")
    page.keyboard.press("ArrowRight")
    screen.click("Open request")
    screen.shows("Load the user's name, wait for the result", page.locator("[data-part=system]"))
    screen.click("← Back")
    id = run.snapshots[2].values["messages"][2]["id"]
    page.locator(".messages").get_by_title(id).click()
    assert page.evaluate("navigator.clipboard.readText()") == id
    expect(page.locator(".point.hit")).to_have_attribute("data-at", "2")
    page.keyboard.press("Home")
    screen.click("Copy", screen.why)
    assert "graph.invoke(" in page.evaluate("navigator.clipboard.readText()")
    screen.click("Source")
    screen.shows("def load_user_name", page.get_by_role("dialog"))


def test_marking_a_field_and_searching(screen):
    page = screen.open(statereel.run("research")).page
    screen.click("done_count")
    screen.shows("done_count changed at 3 snapshots")
    screen.click("Next ▶")
    screen.is_at(2)
    screen.shows('− [0] "define reducers"', screen.why)
    screen.click("◀ Previous")
    screen.is_at(4)
    screen.click("Clear")
    expect(page.locator(".point.hit")).to_have_count(0)
    for query, hits in (
        ("PLAN", 1),
        ("done: find an", 1),
        (screen.cards.nth(1).get_attribute("data-message-id"), 1),
        ("content", 0),
    ):
        page.get_by_role("searchbox").fill(query)
        screen.shows(f"“{query}” found at {hits} snapshot")
    page.get_by_role("searchbox").fill("plan")
    page.keyboard.press("Enter")
    screen.is_at(1)


def test_subgraphs_are_folded_until_opened(screen):
    page = screen.open(statereel.run("incident"), 11).page
    expect(page.locator(".point")).to_have_count(4)
    screen.shows("cache", page.locator("[data-task=analyse]").nth(1))
    screen.click("Open its 3 snapshots", page.locator("[data-task=analyse]").nth(1))
    screen.shows("In analyse[1]")
    expect(page.locator(".point")).to_have_count(7)
    expect(page.locator(".node.next")).to_have_attribute("data-node", "gather")
    screen.click("↑ Leave")
    screen.is_at(11)
    screen.click("Unfold subgraphs")
    expect(page.locator(".point")).to_have_count(13)
    screen.click("Fold subgraphs")
    expect(page.locator(".point")).to_have_count(4)


def test_long_things_are_folded_and_open_on_request(screen):
    page = screen.open(statereel.run("long-run", {"steps": 100})).page
    drawn = screen.cards.count()
    assert drawn < 30 and page.locator(".cards").evaluate("list => list.scrollHeight > list.clientHeight")
    screen.click(f"↑ {100 - drawn} earlier messages")
    expect(screen.cards).to_have_count(drawn + 60)
    builder = StateGraph(State).add_node("work", lambda s: Command(update={"log": [s["n"]]}, goto="big"))
    builder.add_node("big", lambda s: {"messages": ["x" * 5000 + "END"], "value": 2**70})
    screen.open(
        statereel.run(builder.add_conditional_edges(START, lambda s: [Send("work", {"n": n}) for n in range(30)]), {})
    )
    screen.shows(str(2**70), page.locator("[data-field=value]"))
    screen.click("Show all 5,003 characters")
    screen.shows("xEND", screen.cards)
    page.keyboard.press("ArrowLeft")
    screen.shows("Command(goto=big)", screen.why)
    screen.click("Show all 30", page.locator("[data-change=log]"))
    screen.shows("work[29]", page.locator("[data-change=log]"))


def test_text_stays_text_and_only_inline_images_are_drawn(screen):
    remote, inline = "http://127.0.0.2:9/b.png", f"data:image/png;base64,{PIXEL}"
    images = [{"type": "image_url", "image_url": {"url": url}} for url in (remote, inline)]
    blocks = [
        {"type": "reasoning", "reasoning": "Let me think"},
        {"type": "tool_use", "id": "t", "name": "find", "input": {"q": 1}},
    ]
    messages = [HumanMessage(NASTY, id=NASTY), HumanMessage(images), AIMessage(blocks)]
    run = statereel.run(chain(a=lambda s: {"messages": messages, "value": {NASTY: NASTY}}), prompt=NASTY)
    page = screen.open(run).page
    screen.shows(NASTY, screen.cards.nth(1))
    screen.shows(f"Image, not fetched: {remote}")
    expect(page.locator(".reel img")).to_have_attribute("src", inline)
    screen.shows("find(q=1)")
    page.get_by_text("Reasoning").click()
    screen.shows("Let me think")
    for name in ("Design", "Compare", "Reducers", "Runs"):
        screen.go(name)
    typed = f"{NASTY} :smile: :streamlit: :material/home: a -> b -- c >= d www.a.invalid a@b.invalid $x$ __x__ a_b"
    page.goto(f"{screen.url}?run={typed}")
    screen.shows(typed, page.get_by_role("alert"))
    expect(page.get_by_role("alert").locator("a, img")).to_have_count(0)
    screen.shows("Open another run")
    assert page.evaluate("window.hit") is None
    screen.open(run, 99).shows("no snapshot 99. Its snapshots are 0 to 1")
    screen.click("Dismiss")
    expect(page.locator(".strip")).to_be_hidden()


LESSONS = {
    "calculator": ("12 plus 8 is 20.", "108 plus 5 is 113."),
    "greeter": ("Context · not state", "Have a good day, 小红!"),
    "edit-history": ("No name in the state yet.", "I greeted 小明."),
    "approve-tools": ("send_email waits for your decision", "0 of 2 decided"),
    "refund": ("Refund $30 for order 17.", "It was not called."),
    "structured": ('Sum {"terms":[12,8],"total":20}', "jump_to"),
    "greeter-no-schema": ("I could not find your name", "Have a good day, 小明!"),
    "greeter-no-result": ("ValueError in tools", "Have a good day, 小明!"),
    "qa": ("From the docs: A reducer merges", "pipe fitting"),
    "counter": ("none: the write overwrites", "you10"),
    "counter-add": ("operator.addafter2", "Overwrite replaces the value"),
    "parallel": ("first wrote 1; second wrote 1", "so far: 2"),
    "parallel-add": ("so far: 1", "so far: 42"),
    "revise": ("1 known id, so replaced in place", "exactly"),
    "trim": ('converted from ("ai"', "I was given 1 message"),
    "validated": ("ValidationError in decide", "try again"),
    "private": ("got onlyoutline", "Only if you stream them."),
    "research": ("Done: sum up reducers.", "Done: take the day off."),
    "memory": ("city is Lisbon, diet is vegetarian", "I know nothing about bob"),
    "incident": ("errors rose in the network logs", "errors rose in the disk logs"),
    "incident-no-reducer": ("analyse[2] wrote", "final_report + added"),
    "approval": ("review asks", "finished earlier: reused"),
    "retry": ("2 attempts", "times_charged + addedSet1"),
    "retry-idempotent": ("the reply was lost", "times_charged + addedSet2"),
    "cache": ("sunny in Kyoto", "sunny in Oslo"),
    "evolve": ("555-0100", "the schema no longer has this field"),
    "evolve-v2": ('priority (default "normal")', "defaults, not in the state"),
    "long-run": ("This is step 500", "Messages · 12"),
}


@pytest.mark.parametrize("name", SAME_EACH_TIME)
def test_a_demo_shows_its_lesson_and_its_steps_take_one_click(screen, name):
    first, last = (re.compile(re.escape(text).replace("\\ ", " ?")) for text in LESSONS[name])
    screen.open().pick(name)
    screen.shows(first, screen.page.locator(".reel"))
    steps = screen.page.locator("[class*=st-key-try-] button:visible")
    for i in range(steps.count()):
        steps.nth(i).click()
        expect(steps.nth(i)).to_contain_text("check")
        screen.settle()
    screen.shows(last, screen.page.locator(".reel"))


def test_a_cache_hit_shows(screen):
    screen.open(statereel.run("cache"), 3).shows("cache hit: did not run", screen.why)


def test_bad_input_is_named_and_what_was_typed_stays(screen):
    screen.open().pick("greeter")
    screen.type("Context · user_name", "")
    screen.type("Prompt", "Say hello")
    screen.click("Run")
    screen.shows("The context needs 'user_name'", screen.sidebar)
    expect(screen.page.get_by_label("Prompt", exact=True)).to_have_value("Say hello")
    screen.type("Context · user_name", "Bo")
    screen.type("Prompt", " ")
    screen.click("Run")
    screen.shows("The prompt is empty", screen.sidebar)
    screen.pick("long-run")
    screen.type("Input · steps", "many")
    screen.click("Run")
    screen.shows("'steps' takes a whole number", screen.sidebar)
    screen.sidebar.get_by_text("Settings").click()
    screen.sidebar.get_by_text("Input and context as raw JSON").click()
    screen.type("Input (JSON)", "{steps: 9}")
    screen.click("Run")
    screen.shows("Input (JSON) is not valid JSON", screen.sidebar)
    screen.type("Input (JSON)", '{"steps": 9}')
    screen.type("Step limit", "3")
    screen.click("Run")
    screen.shows("Stopped at the limit of 3 steps")
    expect(screen.cards).to_have_count(3)


def test_pause_before_step_and_continue(screen):
    screen.open().pick("greeter")
    screen.sidebar.get_by_text("Other input fields").click()
    screen.type("Input · user_name", "early")
    screen.sidebar.get_by_text("Settings").click()
    screen.choose("Pause before", "tools")
    screen.click("Run")
    expect(screen.status).to_have_text("paused")
    screen.is_at(1)
    screen.shows("early", screen.page.locator("[data-field=user_name]"))
    screen.click("Step")
    screen.is_at(2)
    screen.click("Continue")
    screen.is_at(3)
    screen.click("Continue")
    expect(screen.status).to_have_text("done")


def test_the_model_switch(screen, server):
    server.key, page = "the-right-key", screen.open().page
    screen.choose("Model", "OpenAI-compatible endpoint")
    screen.click("Run")
    screen.shows("not a web address", screen.sidebar)
    screen.type("Base URL", f"http://127.0.0.1:{free_port()}/v1")
    screen.choose("Model name", "mine")
    screen.click("Run")
    screen.shows("could not be reached", screen.why)
    screen.settle()
    screen.type("Base URL", server.url)
    screen.click("Continue")
    screen.shows("rejected the API key", screen.why)
    assert server.keys == ["key-from-the-environment"]
    screen.settle()
    screen.type("API key", server.key)
    screen.click("List its models")
    screen.settle()
    screen.choose("Model name", "tiny")
    screen.type("Temperature", "0.5")
    screen.type("Max tokens", "64")
    server.fault = "slow"
    screen.click("Continue")
    expect(page.locator(".card.live")).to_contain_text("The server")
    expect(screen.cards).to_have_count(3)
    server.released.set()
    screen.shows("11 in, 7 out", screen.why)
    screen.shows("The server heard: 20", screen.cards.last)
    assert [server.requests[-1][key] for key in ("model", "temperature", "max_completion_tokens")] == ["tiny", 0.5, 64]


FORM = """
from dataclasses import dataclass
from typing import Literal

@dataclass
class Context:
    tone: Literal["dry", "warm"]
    loud: bool = False
    scale: float = 1.0

def remember(state, runtime, config):
    runtime.store.put(("users",), config["configurable"]["user"], {"context": repr(runtime.context)})

typed = StateGraph(State, context_schema=Context).add_node(remember).add_edge(START, "remember").compile()
"""


def test_a_projects_graphs_forms_stop_and_reload(visit, write, tmp_path):
    path = write("mine/agent.py", ONE_NODE.format(body="time.sleep(600)") + FORM)
    write("mine/langgraph.json", '{"graphs": {"my agent": "./agent.py:graph", "typed": "./agent.py:typed"}}')
    with serving(tmp_path / "home", cwd=path.parent) as app:
        screen = visit(app.url)
        screen.page.goto(app.url)
        screen.shows("This graph has no stored run yet")
        screen.type("Prompt · text", "go")
        screen.click("Run")
        screen.is_at(1)
        expect(screen.status).to_have_text("running")
        screen.page.reload()
        screen.click("Stop", screen.page.locator(".footer:not(.send-bar)"))
        screen.shows("The run was stopped with the Stop button.")
        path.write_text(ONE_NODE.format(body="return {'text': 'new code'}") + FORM)
        screen.click("Continue")
        screen.shows("new code", screen.page.locator("[data-field=text]"))
        screen.settle()
        screen.choose("Graph", "typed")
        screen.type("Prompt · text", "go")
        screen.choose("Context · tone", "warm")
        screen.choose("Context · loud", "True")
        screen.type("Context · scale", "2.5")
        screen.sidebar.get_by_text("Settings").click()
        screen.type("Config (configurable, as JSON)", '{"user": "ada"}')
        screen.click("Run")
        screen.shows("store.putusers · ada", screen.why)
        screen.shows("2.5", screen.page.locator("[data-context=scale]"))
        screen.shows("true", screen.page.locator("[data-context=loud]"))
        path.write_text("import not_there")
        screen.page.reload()
        screen.shows("provides 'not_there'", screen.sidebar)
        screen.is_at(1)


def test_a_handoff_shows_what_reached_the_parent_and_what_did_not(screen):
    def book(name):
        return lambda s: Command(graph=Command.PARENT, update={"log": [name]}, goto="pay")

    inner = side_by_side(flight=book("flight"), hotel=book("hotel"), plain=lambda s: {"value": 1}).compile()
    run = statereel.run(chain(planner=inner).add_node("pay", lambda s: {}), {})
    screen.open(run, 2).shows("A handoff ended this subgraph", screen.why)
    expect(screen.why.locator("[data-task]", has_text="Command(graph=PARENT, goto=pay)")).to_have_count(2)
    expect(screen.why.locator("[data-task]", has_text="It did not arrive")).to_have_count(1)
    screen.shows("Not applied", screen.why.locator("[data-task=plain]"))
    screen.shows(f"LangGraph {version('langgraph')}", screen.page.locator("[data-versions]"))
