"""Compare, Design, Reducers and Runs."""

import csv
import datetime
import json
import re
from http import HTTPMethod
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from playwright.sync_api import expect

import statereel
from statereel.demos import calculator
from tests.support.app import serving
from tests.support.graphs import chain
from tests.support.postgres import PASSWORD
from tests.support.spans import chat_span, otlp

SAMPLES = Path(__file__).parents[1] / "samples"


def test_a_demo_pair_opens_side_by_side_where_it_parts(screen):
    screen.open().pick("counter")
    screen.click("Compare with counter-add")
    screen.shows("+ count: Annotated[int, operator.add]")
    screen.shows("They first differ at position 2")
    sides = screen.page.locator(".sides")
    screen.shows("count12", sides)
    screen.page.get_by_role("slider", name="Both runs").press("ArrowLeft")
    screen.shows("The same on both sides", sides)
    screen.click("Jump to where they part")
    screen.shows("count12", sides)
    screen.page.get_by_text("Pick each side's snapshot").click()
    screen.page.get_by_role("slider", name="Left snapshot").press("Home")
    screen.shows("count02", sides)
    screen.click("Play left")
    screen.is_at(0)


def test_comparing_any_two_runs_shows_context_and_model(screen, server):
    one = statereel.run("greeter", context={"user_name": "Ada"})
    two = statereel.run("greeter", context={"user_name": "Bo"}, base_url=server.url, model="tiny")
    screen.open(page="compare").choose("Left run", one.id)
    screen.choose("Right run", two.id)
    screen.shows(re.compile("context differs.*Ada.*Bo.*model differs.*own.*tiny"), screen.page.locator(".sides"))
    screen.click("Play right")
    screen.shows("The server heard", screen.cards.last)
    screen.page.goto(f"{screen.url}compare?run=nope")
    screen.shows("Run nope has been deleted, or was never in", screen.page.get_by_role("alert"))


def test_a_run_that_is_deleted_while_it_is_open_gives_way_to_a_picker(screen, cli):
    run, other = statereel.run("calculator"), statereel.run("counter")
    branch = run.edit(at=1, append="a wallaby")
    screen.open(branch, page="compare").shows("They first differ")
    cli("delete", run.id)
    screen.shows(f"Run {run.id} has been deleted", screen.page.get_by_role("alert"))
    screen.choose("Left run", other.id)
    screen.shows(f"calculator · {branch.title}", screen.page.locator(".sides > .name").last)
    screen.open(page="runs").type("Filter", "a wallaby")
    screen.has_cell(branch.title)
    screen.open(branch, 0).shows(branch.title, screen.page.get_by_title(branch.title, exact=True).first)
    screen.open(other, page="design").shows("At snapshot")
    cli("delete", other.id)
    screen.shows(f"Run {other.id} has been deleted", screen.page.get_by_role("alert"))
    screen.choose("Run", branch.id)
    screen.has_cell("add_messages")


def test_designs_table_follows_the_slider_into_another_graph(screen, cli):
    run = statereel.run("evolve")
    cli("continue", run.id, "--graph", "evolve-v2")
    screen.open(run, 1, page="design").has_cell("fax")
    slider = screen.page.get_by_role("slider", name="Cursor")
    slider.press("End")
    screen.has_cell("priority")
    slider.press("Home")
    screen.has_cell("fax")


def test_the_original_is_on_the_left_and_the_address_keeps_the_choice(screen):
    run = statereel.run("calculator")
    result = run.snapshots[2].values["messages"][2]
    branch = run.edit({"messages": [result | {"tool_call_id": "other"}]}, at=2)
    other, page = statereel.run("counter"), screen.page
    headings = page.locator(".sides > .name")
    for address in (f"run={branch.id}", f"run={branch.id}&other={run.id}", f"run={run.id}&other={branch.id}"):
        page.goto(f"{screen.url}compare?{address}")
        expect(headings).to_have_text(["calculator · snapshot 2 · tools", re.compile("snapshot 3")])
    screen.shows(re.compile("tool_call_id.*other .no such call"), page.locator(".sides .card.replaced"))
    screen.choose("Left run", branch.id)
    screen.choose("Right run", other.id)
    screen.choose("Right run", run.id)
    expect(headings.last).to_have_text("calculator · snapshot 2 · tools")
    page.get_by_role("slider", name="Both runs").press("End")
    chosen = [re.compile("snapshot 3"), "calculator · snapshot 3 · model"]
    expect(headings).to_have_text(chosen)
    page.wait_for_url(re.compile("position=4"))
    page.reload()
    expect(headings).to_have_text(chosen)
    page.get_by_text("Pick each side's snapshot").click()
    page.get_by_role("slider", name="Right snapshot").press("Home")
    screen.shows("snapshot 0", headings.last)
    page.wait_for_url(re.compile("right_at=0"))
    page.reload()
    screen.shows("snapshot 0", headings.last)


def test_design_opens_in_a_subgraph_and_at_a_pause(screen):
    run = statereel.run("incident")
    at = next(snapshot.index for snapshot in run.snapshots if snapshot.nodes == ["gather"])
    screen.open(run, at).go("Design")
    screen.shows(f"At snapshot {at} · analyse › gather")
    screen.has_cell("evidence")
    screen.choose("Graph", "the graph itself")
    screen.shows("At snapshot 1 · supervisor")
    screen.go("Play")
    screen.is_at(1)
    screen.open(statereel.run("approval"), page="design")
    screen.shows(
        re.compile("As the run pauses(.*?__interrupt__.*?Send this){4}", re.DOTALL), screen.page.locator(".sides")
    )
    screen.has_cell("in the source: review")


def test_reducers_start_from_objects_and_keep_a_float_a_float(screen):
    value = [Document("a page"), datetime.date(2020, 1, 2), HTTPMethod.GET, {1}]
    screen.open(statereel.run(chain(a=lambda state: {"value": value}), {})).go("Reducers")
    screen.choose("Start from", "value at snapshot 1 of graph")
    columns = screen.page.locator(".sides > :not(.name)")
    screen.shows(re.compile("(a page.*2020.*GET.*){2}"), columns.nth(1))
    screen.shows("is a stand-in")
    screen.type("Old value", "1.0")
    screen.type("Write", "1.0")
    expect(columns.nth(1)).to_have_text("2.0")


def test_design_follows_the_cursor(screen):
    page = screen.open(statereel.run("private")).page
    page.keyboard.press("ArrowLeft")
    screen.go("Design")
    screen.shows("At snapshot 2 · plan")
    screen.has_cell("operator.add")
    columns = page.locator(".sides > :not(.name)")
    screen.shows("No field.", columns.nth(0))
    screen.shows("scratchpadprivate", columns.nth(1))
    screen.shows("plan → outlineprivate", columns.nth(2))
    screen.shows("Nothing is sent.", columns.nth(3))
    page.get_by_role("slider", name="Cursor").press("ArrowRight")
    screen.shows("final_answer", columns.nth(3))
    page.get_by_role("tab", name="Checklist").click()
    expect(page.get_by_text("What is returned? final_answer")).to_be_visible()
    page.get_by_role("tab", name="Writes and size").click()
    expect(page.get_by_test_id("stVegaLiteChart").locator("visible=true")).to_have_count(3)
    other = statereel.run("incident")
    screen.open(page="design").choose("Run", other.id)
    screen.choose("Graph", "analyse")
    screen.has_cell("evidence")


def test_reducers_need_no_graph_and_can_start_from_a_snapshot(screen):
    columns = screen.open(page="reducers").page.locator(".sides > :not(.name)")
    screen.choose("Start from", "RemoveMessage with an unknown id raises")
    screen.shows("ValueError", columns.nth(0))
    expect(columns.nth(1).locator(".card")).to_have_count(3)
    screen.type("Write", "[oops")
    screen.shows("The write cannot be read")
    expect(screen.page.get_by_label("Write", exact=True)).to_have_value("[oops")
    screen.type("Old value", "[1]")
    screen.type("Write", "[2]")
    screen.shows("0112", columns.nth(1))
    screen.open(statereel.run("incident")).go("Reducers")
    screen.choose("Start from", "rca_analyses_list at snapshot 12 of incident")
    screen.shows("merge_analyses (rca_analyses_list)")
    screen.page.get_by_text("Also the reducers of incident").click()
    expect(columns).to_have_count(3)
    screen.open(statereel.run("calculator"), 2).go("Reducers")
    screen.choose("Start from", "messages at snapshot 2 of calculator")
    expect(columns.nth(0).locator(".card")).to_have_count(4)


def test_runs_filter_open_compare_download_and_delete(screen):
    older, newer = (statereel.run("calculator", prompt=f"=1+{n} platypus") for n in (1, 2))
    page = screen.page

    def filtered():
        screen.open(page="runs").type("Filter", "PLATYPUS done")
        screen.shows("2 runs.")

    filtered()
    page.get_by_test_id("stDataFrame").hover()
    with page.expect_download() as download:
        screen.click(re.compile("CSV"))  # the only such button
    cells = [row["prompt"] for row in csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())]
    assert cells == ["'=1+2 platypus", "'=1+1 platypus"]
    screen.tick_row(0)
    screen.click("Open")
    screen.shows("=1+2 platypus", screen.cards.first)
    filtered()
    screen.tick_row(0)
    screen.tick_row(1)
    screen.click("Compare two")
    screen.shows("They first differ at position 0")
    filtered()
    screen.tick_row(1)
    screen.click("Delete…")
    assert statereel.load(older.id)
    screen.click("Delete for good")
    screen.shows("1 run.")
    assert statereel.load(newer.id)


def test_pasting_printed_messages(screen):
    screen.open(page="runs").page.get_by_role("tab", name="Open a file").click()
    printed = [HumanMessage("When is high tide?").pretty_repr(), AIMessage("At 06:40.").pretty_repr()]
    screen.type("Or paste messages or printed output", "\n".join(["Starting up", *printed]))
    screen.click("Open the text")
    screen.shows("1 × line that is not a printed message or state (line 1)")
    screen.shows("When is high tide?", screen.cards.first)


def test_uploading_and_pasting_then_continuing_with_a_graph(screen):
    page = screen.open(page="runs").page
    page.get_by_role("tab", name="Open a file").click()
    screen.type("Or paste messages or printed output", "hello")
    screen.click("Open the text")
    screen.shows("pasted text is not valid JSON")
    screen.type("Or paste messages or printed output", '{"role": "user", "content": "pasted"}\nstray')
    screen.click("Open the text")
    screen.shows("Skipped, because it could not be read: 1 × line that is not JSON (line 2)")
    screen.shows("pasted", screen.cards)
    screen.open(page="runs")
    page.get_by_role("tab", name="Open a file").click()
    page.locator("input[type=file]").set_input_files(SAMPLES / "anthropic.json")
    screen.click("Open the file")
    expect(screen.cards).to_have_count(5)
    screen.type("Follow-up prompt", "2 plus 2")
    screen.click("Re-invoke")
    screen.shows("does not say where its graph is")
    screen.choose("Edit and continue on", "calculator")
    screen.click("Re-invoke")
    screen.shows("2 plus 2 is 4.", screen.cards.last)


def test_choosing_one_of_a_files_traces(screen, tmp_path):
    spans = [chat_span(f"trace-{n}", n, [f"Question {n}"], f"Answer {n}") for n in range(3)]
    (path := tmp_path / "spans.json").write_text(json.dumps(otlp(spans)), encoding="utf-8")
    page = screen.open(page="runs").page
    page.get_by_role("tab", name="Open a file").click()
    page.locator("input[type=file]").set_input_files(path)
    screen.has_cell("trace-2")
    screen.type("Search threads", "answer 1")
    expect(page.get_by_role("gridcell", name="trace-2", exact=True)).to_have_count(0)
    screen.has_cell("trace-1")
    screen.tick_row(0)
    screen.click("Open the chosen threads")
    screen.shows("Answer 1", screen.cards.last)


def test_browsing_a_postgres_database(screen, postgres):
    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        graph = calculator.graph().copy({"checkpointer": saver})
        for n in range(22):
            graph.invoke({"messages": [f"{n} plus 100"]}, {"configurable": {"thread_id": f"user-{n:02}"}})
    page = screen.open(page="runs").page
    page.get_by_role("tab", name="Open a database").click()
    screen.type(
        "Path of a SqliteSaver file or a trace file, a postgresql:// URL, or an Agent Server's address", postgres
    )
    for button, thread in (("Older", "user-00"), ("Newer", "user-21")):
        screen.click(button)
        screen.has_cell(thread)
    screen.type("Search threads", "07")
    screen.has_cell("user-07")
    screen.tick_row(0)
    screen.click("Open the chosen threads")
    screen.shows("7 plus 100 is 107.", screen.cards.last)
    screen.shows("unknown: it was not recorded", screen.why)
    assert PASSWORD not in page.content() + page.url


def test_pages_with_an_empty_or_damaged_store(visit, tmp_path):
    with serving(tmp_path / "empty") as app:
        screen = visit(app.url)
        for name in ("compare", "design", "runs"):
            screen.open(page=name).shows("No run is stored yet")
        (tmp_path / "empty" / "runs.sqlite").write_bytes(b"ruined" * 100)
        screen.page.goto(app.url)
        expect(screen.page.get_by_role("alert")).to_contain_text("is damaged")
