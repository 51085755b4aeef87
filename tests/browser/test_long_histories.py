"""Long histories, the viewer, and who wrote a value."""

from typing import TypedDict

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command
from playwright.sync_api import expect

import statereel
from tests.browser.test_sharing import serious_violations
from tests.support.graphs import State, answers, asks, chain


def exported(visit, run, folder, at, **options):
    run.export(path := folder / "run.html")
    screen = visit(**options)
    screen.page.goto(f"{path.as_uri()}#at={at}")
    screen.is_at(at)
    return screen


def let_frames_pass(page):
    for _ in range(10):
        page.evaluate("new Promise(requestAnimationFrame)")


def test_a_long_history_has_rows_that_open_and_a_cut_is_one_row(visit, tmp_path):
    history = [AIMessage(f"Answer **{i}**\n\n{'word ' * 60}end{i}", id=f"m{i}") for i in range(34)]
    history += [answers("lost", id="orphan"), asks("never", id="ask"), HumanMessage("Go on", id="last")]
    summary = [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("In short", id="summary"), *history[-4:]]
    run = statereel.run(chain(cut=lambda state: {"messages": summary}), {"messages": history})
    screen = exported(visit, run, tmp_path, 1)
    page, row = screen.page, screen.page.locator("[data-message-id=m33]")
    expect(screen.cards).to_have_count(5)
    expect(page.locator(".messages .card:not(.row)")).to_have_attribute("data-message-id", "summary")
    screen.shows("33 messages removed", page.locator(".cut"))
    screen.shows("cut from 37")
    screen.shows("no call", page.locator(".row[data-message-id=orphan]"))
    screen.shows("no result", page.locator(".row[data-message-id=ask]"))
    expect(page.locator("[data-removed-id]")).to_have_count(0)
    assert serious_violations(page) == []
    row.get_by_role("button").press("Enter")
    screen.shows("end33", row)
    expect(row.locator("strong")).to_have_text("33")
    page.keyboard.press("Enter")
    expect(row).not_to_contain_text("end33")
    row.click()
    screen.shows("end33", row)
    page.locator(".cut").click()
    expect(page.locator(".row[data-removed-id]")).to_have_count(33)
    page.locator("[data-removed-id=m2]").click()
    screen.shows("end2", page.locator("[data-removed-id=m2]"))
    page.locator(".cut").click()
    screen.click("Raw")
    screen.shows("**33**", row)
    screen.click("Full")
    expect(row.locator("strong")).to_have_text("33")
    expect(page.locator(".row[data-message-id]")).to_have_count(0)


def test_a_jump_from_a_short_history_to_a_long_one_fills_the_list_in_one_go(visit, tmp_path):
    run = statereel.run("long-run", {"steps": 60})
    screen = exported(visit, run, tmp_path, 1)
    page, cards = screen.page, screen.page.get_by_role("group", name="Messages", exact=True)
    let_frames_pass(page)
    page.get_by_role("slider").focus()
    cards.evaluate(
        """(list) => {
          window.drawn = 0;
          new MutationObserver((changes) => (drawn += changes.length)).observe(list, { childList: true });
        }"""
    )
    page.keyboard.press("End")
    screen.is_at(run.length - 1)
    let_frames_pass(page)
    assert cards.evaluate("(list) => list.scrollHeight > list.clientHeight")
    assert page.evaluate("drawn") == 1


def test_on_a_phone_a_long_history_holds_still_and_ends_at_its_newest_message(visit, tmp_path):
    run = statereel.run("long-run", {"steps": 150})
    screen = exported(visit, run, tmp_path, run.length - 1, viewport={"width": 375, "height": 700})
    let_frames_pass(screen.page)
    drawn = screen.cards.count()
    let_frames_pass(screen.page)
    assert screen.cards.count() == drawn
    screen.page.get_by_role("group", name="Messages", exact=True).scroll_into_view_if_needed()
    expect(screen.page.locator(".messages .card.added")).to_be_in_viewport()


class Context(TypedDict):
    prompt: str


def test_the_viewer_reads_files_searches_copies_and_compares(visit, tmp_path):
    lines = [f"# line {i} of the program" for i in range(40_000)]
    edited = [*lines[:5], "new first", *lines[6:30_000], *lines[30_002:], "the (last) one"]
    report = "## Findings\n\nIt is **cheap**.\n"

    def files(code, **more):
        return {"value": {"/a.md": {"content": report}, "/b.py": {"content": code}, **more}}

    graph = chain(
        first=lambda s: files(lines, gone="bye"), second=lambda s: files(edited), idle=lambda s: {"other": "*a* b " * 9}
    )
    graph.context_schema = Context
    run = statereel.run(graph, prompt="hi", context={"prompt": "Be brief.\n" * 99})
    screen = exported(visit, run, tmp_path, 2, color_scheme="dark")
    page = screen.page
    viewer = page.get_by_role("dialog")
    text = viewer.get_by_role("group", name="Value")
    expect(page.locator(".messages .switch")).to_have_count(0)
    screen.shows("2 keys, 1.2 MB", page.locator("[data-field=value]"))
    screen.click("Open value")
    expect(viewer.locator(".item")).to_have_text(["All of it", "/a.md", "/b.pychanged", "goneremoved"])
    assert text.text_content().endswith("\n".join(edited) + "\n")
    screen.click("Changes")
    screen.shows("2 lines added, 3 lines removed", text)
    assert [line.strip() for line in text.locator("ins").all_text_contents()] == ["- new first", "- the (last) one"]
    assert serious_violations(page) == []
    viewer.locator(".item", has_text="/a.md").click()
    screen.shows("No line differs", text)
    screen.click("Rendered")
    screen.shows("It is cheap.", text)
    screen.click("Raw", viewer)
    screen.shows("It is **cheap**.", text)
    screen.click("Copy", viewer)
    assert page.evaluate("navigator.clipboard.readText()") == report
    viewer.get_by_role("searchbox").fill("LINE 3999")
    screen.shows("1 of 11", viewer)
    expect(viewer.locator(".item")).to_have_count(2)
    viewer.get_by_role("searchbox").press("Shift+Enter")
    screen.shows("11 of 11", viewer)
    expect(text.locator("mark.current")).to_be_in_viewport()
    viewer.get_by_role("searchbox").fill("")
    viewer.locator(".item", has_text="/a.md").click()
    screen.click("Who wrote this?", viewer)
    screen.shows('value["/a.md"] was written by first, at snapshot 1.')
    for name, shown in (("prompt of the context", "Be brief."), ("the write to value", "Findings")):
        screen.click(f"Open {name}")
        screen.shows(shown, text)
        page.keyboard.press("Escape")
        expect(viewer).to_have_count(0)
    screen.click("Who wrote this? prompt of the context")
    screen.is_at(0)
    page.keyboard.press("End")
    screen.click("Raw other")
    screen.shows("*a* b", text)


def test_who_wrote_a_value_is_found_through_subgraphs_edits_and_handoffs(visit, tmp_path):
    inner = chain(
        draft=lambda s: {"messages": [AIMessage("draft", id="inner")], "value": "deep"}, rest=lambda s: {}
    ).compile()
    leave = Command(graph=Command.PARENT, update={"messages": [AIMessage("bye", id="handed")]})
    graph = chain(
        early=lambda s: {"other": "kept", "messages": [AIMessage("one", id="twice")]},
        team=inner,
        again=lambda s: {"messages": [AIMessage("two", id="twice")]},
        desk=chain(leave=lambda s: leave).compile(),
    )
    run = statereel.run(graph, {"messages": [HumanMessage("hi", id="asked")]}).edit(update={"log": ["mine"]})
    at = {snapshot.story: snapshot.index for snapshot in run.snapshots}
    end = len(run.snapshots) - 1
    screen = exported(visit, run, tmp_path, end)
    line = screen.page.locator(".writer")
    expect(screen.page.locator("[data-field=value] > .quiet")).to_have_css("opacity", "0")
    for name, answer, index in (
        ("value", "by draft in team", at["team › draft"]),
        ("other", "by early", at["early"]),
        ("AI inner", "by draft in team", at["team › draft"]),
        ("AI twice", "by again", at["again"]),
        ("AI handed", "by leave in desk", at["desk › leave"]),
        ("Human asked", "came with the input", 0),
    ):
        screen.button(f"Who wrote this? {name}").press("Enter")
        screen.shows(f"{answer}, at snapshot {index}.", line)
        screen.is_at(index)
        screen.click(f"Back to snapshot {end}")
        expect(line).to_be_hidden()
    screen.click("Who wrote this? log")
    screen.shows("by your edit, at this snapshot", line)
    screen.click("Close", line)
    screen.page.evaluate(f"location.hash = 'at={at['team › rest']}'")
    screen.is_at(at["team › rest"])
    screen.click("Who wrote this? AI twice")
    screen.shows("by early, at snapshot 1.", line)


def test_the_search_for_a_writer_fetches_what_it_lacks_and_says_when_it_cannot(screen):
    builder = StateGraph(State).add_node("count", lambda s: {"value": s["value"] + 1})
    builder.add_edge(START, "count").add_conditional_edges("count", lambda s: "count" if s["value"] < 80 else [])
    run = statereel.run(builder, {"value": 0, "other": "early"}, max_steps=200)
    screen.page.route("**/snapshots", lambda route: route.abort())
    screen.open(run).click("Who wrote this? other")
    screen.shows("Could not find who wrote other. The app is not responding.")
    screen.page.unroute("**/snapshots")
    screen.click("Who wrote this? other")
    screen.shows("other came with the input, at snapshot 0.")
    screen.is_at(0)
