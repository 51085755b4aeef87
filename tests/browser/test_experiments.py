"""An experiment does what the screen says: reruns, drafts, questions, names and notes."""

import json
import re

import pytest
from langchain_core.messages import HumanMessage
from playwright.sync_api import expect

import statereel
from tests.support.graphs import last, said

KEEP, RERUN = "Apply and keep the rest", "Rerun from here"

PICKY = """
from typing import TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class State(TypedDict, total=False):
    value: object

graph = StateGraph(State).add_node("ask", lambda s: {"value": interrupt("Go?")["approved"]}).add_edge(START, "ask")
"""


def edit(screen, card, label, text, way):
    screen.click("Edit", screen.cards.nth(card))
    screen.type(label, text)
    screen.apply(way)


def fates(screen, way):
    return screen.preview.locator(f"[data-way={way}] [data-fate] .mark")


def test_the_first_edit_changes_the_answer_and_shows_both_outcomes(screen):
    page = screen.open().page
    original = screen.run
    screen.click("Edit", screen.cards.nth(2))
    screen.type("Content", "21")
    screen.shows("Tool 21", screen.preview.locator("[data-way=rerun]"))
    expect(fates(screen, "rerun")).to_have_text(["edited", "dropped"])
    expect(fates(screen, "keep")).to_have_text(["edited", "kept"])
    screen.apply(RERUN)
    screen.shows("12 plus 8 is 21.", screen.cards.last)
    expect(page.locator("[data-outcome]")).to_have_text(["12 plus 8 is 20.", "12 plus 8 is 21."])
    expect(page.locator(".branch-name")).to_have_text("20 → 21")
    assert vars(statereel.load(screen.run).parent) == {"run": original, "at": 2}
    screen.click("Compare", page.get_by_role("group", name="Old and new outcome"))
    expect(page).to_have_title("Compare · statereel")


def test_keeping_the_rest_says_that_the_tool_will_not_run_again(screen):
    run = statereel.run("calculator")
    screen.open(run).click("Edit", screen.cards.nth(1))
    screen.type("a", "500")
    screen.shows("calculator will not run again", screen.preview.locator("[data-way=keep]"))
    expect(fates(screen, "rerun")).to_have_text(["edited", "dropped", "dropped"])
    screen.apply(KEEP)
    screen.is_at(4)
    assert screen.run == run.id and said(last(statereel.load(run.id)))[2:] == ["20", "12 plus 8 is 20."]
    # A rerun starts from the message as it is on screen, with both changes.
    edit(screen, 1, "b", "4", RERUN)
    screen.shows("500 plus 4 is 504.", screen.cards.last)
    [change] = statereel.load(screen.run).snapshots[3].changes
    assert change.replaced == []


def test_an_untouched_form_changes_nothing(screen):
    screen.open(statereel.run("calculator", prompt="What is 1.0 plus 2.5?"), 1).click("Edit", screen.cards.nth(1))
    screen.shows("nothing changed", screen.preview)
    screen.click("Raw JSON")
    expect(screen.editor.get_by_role("textbox")).to_have_value(re.compile(r'"a": 1\.0'))
    expect(screen.button("Apply", screen.editor)).to_be_enabled()
    screen.shows("nothing changed", screen.preview)


def test_tries_from_one_snapshot_are_siblings_with_names(screen):
    run = statereel.run("calculator")
    page = screen.open(run, 2).page
    edit(screen, 2, "Content", "99", "Apply and continue")
    for at, text, way in ((3, "77", "Apply and continue"), (2, "55", "Apply and continue"), (4, "33", RERUN)):
        screen.shows("12 plus 8 is", screen.cards.last)
        expect(screen.status).to_have_text("done")
        page.locator(f".point[data-at='{at}'] i").click()
        edit(screen, 2, "Content", text, way)
        screen.shows(f"12 plus 8 is {text}.", screen.cards.last)
        assert vars(statereel.load(screen.run).parent) == {"run": run.id, "at": 2}
    screen.click("5 branches ▾")
    expect(page.locator("[data-branch] > .top > .link")).to_have_text(
        ["main", "↳ 20 → 99", "↳ 20 → 77", "↳ 20 → 55", "↳ 20 → 33"]
    )
    page.keyboard.press("Escape")
    screen.click("↩ Original")
    screen.shows("12 plus 8 is 20.", screen.cards.last)
    assert screen.run == run.id


def test_a_draft_goes_to_raw_json_and_back(screen):
    screen.open(statereel.run("calculator"), 1).click("Edit", screen.cards.nth(1))
    screen.type("a", "[1, ")
    screen.type("Content", "typed quickly")
    screen.click("Raw JSON")
    raw = screen.editor.get_by_role("textbox")
    assert '"a": [1, ' in raw.input_value() and "typed quickly" in raw.input_value()
    raw.fill(raw.input_value().replace("[1, ", "7"))
    screen.click("Back to the form")
    expect(screen.editor.get_by_label("a", exact=True)).to_have_value("7")
    expect(screen.editor.get_by_label("Content")).to_have_value("typed quickly")
    screen.click("Raw JSON")
    update = json.loads(raw.input_value())
    update["messages"][0] |= {"name": "only in raw", "content": "other"}
    raw.fill(json.dumps(update))
    screen.click("Back to the form")
    screen.shows("The form cannot show that JSON", screen.editor)
    expect(screen.editor.get_by_label("Content")).to_have_value("typed quickly")
    screen.page.keyboard.press("Escape")
    screen.click("Edit", screen.cards.nth(1))
    screen.click("Raw JSON")
    expect(raw).to_have_value(json.dumps(update))
    screen.apply("Apply and continue")
    screen.shows("7 plus 8 is 15.", screen.cards.last)


def test_a_failed_preview_request_leaves_apply_usable(screen):
    page = screen.open(statereel.run("calculator")).page
    page.route("**/preview", lambda route: route.abort())
    screen.click("Edit", screen.cards.last)
    screen.shows("No preview.", screen.preview)
    page.unroute("**/preview")
    screen.click("Try again")
    screen.shows("nothing changed", screen.preview)
    page.route("**/preview", lambda route: route.abort())
    screen.type("Content", "still applied")
    screen.apply()
    screen.shows("still", screen.cards.last)


def test_space_plays_after_a_click_on_run(screen):
    screen.open().type("Prompt", "3 plus 4")
    screen.click("Run")
    screen.shows("is 7", screen.cards.last)  # the address changes before the new run is on screen
    expect(screen.status).to_have_text("done")
    screen.settle()
    second = screen.run
    screen.page.keyboard.press(" ")
    expect(screen.button("Pause")).to_be_visible()
    screen.settle()
    assert screen.run == second


def test_a_question_can_be_answered_again_after_a_bad_answer(screen, write):
    screen.open(statereel.run(f"{write('picky.py', PICKY)}:graph", {}))
    screen.type("Answer", "yes")
    screen.click("Resume")
    screen.shows("did not get past your last answer")
    screen.shows("LangGraph would use the first again", screen.why)
    screen.type("Answer", '{"approved": true}')
    screen.click("Resume")
    screen.shows("true", screen.page.locator("[data-field=value]"))


def test_a_question_that_was_stepped_up_to_is_there_on_going_back(screen):
    screen.open(statereel.run("approval", pause_before="review")).click("Step")
    screen.type("Answer", "yes")
    screen.click("Resume")
    screen.shows("sent:", screen.cards.last)
    screen.slider.press("ArrowLeft")
    screen.type("Answer", "no")
    screen.click("Resume")
    screen.shows("was not sent", screen.cards.last)
    expect(screen.page.locator(".branch-name")).to_have_text("answered no")


def test_a_question_says_when_it_predates_an_edit_and_can_be_asked_again(screen):
    questions = screen.open(statereel.run("approval")).page.locator(".questions")
    screen.click("Edit", screen.cards.last)
    screen.type("Content", "Only $5.")
    screen.shows("was asked before this edit", screen.preview)
    screen.apply()
    screen.shows("asked before your edit", questions)
    screen.click("Ask again")
    screen.shows("Only $5.", questions)
    expect(questions).not_to_contain_text("before your edit")
    edit(screen, 1, "Content", "Only $6.", "Apply and ask again")
    screen.shows("Only $6.", questions)


def test_a_note_lands_on_the_run_where_it_was_begun(screen):
    run = statereel.run("calculator")
    branch = run.edit(append="mine", at=1)
    screen.open(branch).click("Share ▾")
    screen.click("Add a note to this snapshot")
    screen.type("Note", "about the branch")
    screen.click("↩ Original")
    screen.is_at(3)
    screen.click("Re-invoke")
    screen.shows("The prompt is empty")
    screen.shows("Note on snapshot 2 of “+ mine”")
    screen.click("Save note")
    expect(screen.button("Save note")).to_be_hidden()
    assert (statereel.load(branch.id).notes, statereel.load(run.id).notes) == ({2: "about the branch"}, {})


OTHER_REDUCER = """
import operator
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

def build(hint, whole):
    def say(state):
        first = state["messages"][0]
        reply = AIMessage("echo " + (first["content"] if isinstance(first, dict) else first.content), id="reply")
        return {"messages": [*state["messages"], reply] if whole else [reply]}

    return StateGraph(TypedDict("S", {"messages": hint})).add_node(say).add_edge(START, "say")

plain, added = build(list, True), build(Annotated[list, operator.add], False)
"""


@pytest.mark.parametrize("name", ["plain", "added"])
def test_both_ways_hold_where_the_reducer_does_not_match_ids(screen, write, name):
    target = f"{write('other_reducer.py', OTHER_REDUCER)}:{name}"
    screen.open(statereel.run(target, {"messages": [HumanMessage("hi", id="h")]}))
    edit(screen, 0, "Content", "kept", KEEP)
    screen.is_at(2)
    assert said(last(statereel.load(screen.run))) == ["kept", "echo hi"]
    screen.click("Edit", screen.cards.first)
    screen.type("Content", "anew")
    expect(screen.button(RERUN)).to_be_enabled()
    screen.editor.get_by_role("checkbox").uncheck()
    expect(screen.button("Apply", screen.editor)).to_be_enabled()
    expect(screen.preview.locator("[data-way]")).to_have_count(0)
    screen.editor.get_by_role("checkbox").check()
    screen.apply(RERUN)
    screen.shows("echo anew", screen.cards.last)
    expect(screen.cards).to_have_count(2)


def test_run_repeats_an_input_of_plain_dicts_as_it_was(screen, write):
    given = {"messages": [{"role": "user", "content": "hi"}]}
    run = statereel.run(f"{write('other_reducer.py', OTHER_REDUCER)}:added", given)
    screen.open(run).type("Prompt", "again")
    screen.click("Run")
    screen.shows("echo again")
    assert statereel.load(screen.run).output["messages"][0] == {"role": "user", "content": "again"}


def test_a_prompt_and_a_note_outlast_a_visit_to_another_page(screen):
    run = statereel.run("calculator")
    screen.open(run).type("Follow-up prompt", "half a thought")
    screen.click("Share ▾")
    screen.click("Add a note to this snapshot")
    screen.type("Note", "half a note")
    screen.go("Design")
    screen.go("Play")
    expect(screen.page.get_by_label("Follow-up prompt")).to_have_value("half a thought")
    screen.click("Save note")
    screen.shows("half a note", screen.page.locator(".caption"))
