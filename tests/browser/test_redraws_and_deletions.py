"""What a person is doing outlasts redraws, other people and deletions, and the screen says what happened."""

from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from playwright.sync_api import expect

import statereel
from statereel.storage import Store
from tests.support.graphs import said


def begin_note(screen, text):
    screen.click("Share ▾")
    screen.click("Add a note to this snapshot")
    screen.type("Note", text)


def test_two_people_write_on_one_snapshot_and_each_sees_both_notes(visit, app):
    run = statereel.run("calculator")
    ada, bo = visit(app.url).open(run), visit(app.url).open(run)
    begin_note(ada, "Ada's")
    begin_note(bo, "Bo's")
    for screen in (ada, bo):
        screen.click("Save note")
        expect(screen.button("Save note")).to_be_hidden()
    for screen in (ada, bo):
        expect(screen.page.locator(".caption")).to_have_text(["Ada's", "Bo's"])
    for screen, text in ((ada, "first change"), (bo, "second change")):
        screen.click("Edit note 1")
        screen.type("Note", text)
    for screen in (ada, bo):
        screen.click("Save note")
        expect(screen.button("Save note")).to_be_hidden()
    expect(ada.page.locator(".caption")).to_have_text(["first change", "Bo's", "second change"])
    ada.click("Edit note 2")
    ada.type("Note", "")
    ada.click("Save note")
    expect(bo.page.locator(".caption")).to_have_text(["first change", "second change"])


def test_typing_continues_after_a_refusal_and_an_answer_is_shown_on_going_back(screen):
    run, page = statereel.run("approval"), screen.page
    screen.open(run)
    asked_at, answer, warning = run.length - 1, page.get_by_label("Answer", exact=True), page.get_by_text("unanswered")
    expect(warning).to_be_hidden()
    screen.type("Follow-up prompt", "never mind")
    expect(warning).to_be_visible()
    answer.press("Enter")
    screen.shows("The answer is empty")
    page.keyboard.type("f no")
    expect(answer).to_have_value("f no")
    page.keyboard.press("Enter")
    expect(screen.status).to_have_text("done")
    page.keyboard.type("f ")
    expect(page.locator(".presenting")).to_have_count(0)
    page.keyboard.press("ArrowLeft")
    screen.is_at(asked_at)
    screen.shows('This was answered with "f no". Another answer starts a branch.', page.locator(".questions"))


def test_playback_leaves_messages_where_the_person_scrolled_them(screen):
    builder = StateGraph(MessagesState).add_node("say", lambda state: {"messages": [AIMessage("Line\n\n" * 8)]})
    builder.add_conditional_edges("say", lambda state: END if len(state["messages"]) > 8 else "say")
    run, page = statereel.run(builder.add_edge(START, "say"), {"messages": ["Talk"]}), screen.page
    page.clock.install()
    screen.open(run, 5).click("Play", page.locator(".reel"))
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 0.3)
    cards = page.locator(".cards")
    cards.hover()
    page.mouse.wheel(0, -5000)
    expect(cards).to_have_js_property("scrollTop", 0)
    page.clock.run_for(5000)
    screen.is_at(8)
    expect(cards).to_have_js_property("scrollTop", 0)
    page.clock.resume()


def test_a_deleted_run_says_so_and_offers_its_parent_or_another(screen):
    run = statereel.run("calculator", prompt="7 plus 70")
    branch, page = run.edit(append="mine", at=1), screen.page
    screen.open(branch).type("Follow-up prompt", "1 plus 1")
    with Store() as store:
        store.delete(branch.id)
    page.keyboard.press("Enter")
    screen.shows("The run that was open here has been deleted.")
    assert screen.run == branch.id
    screen.click("Open the run that it branched from")
    screen.shows("77", screen.cards.last)
    expect(page.get_by_label("Follow-up prompt")).to_have_value("1 plus 1")
    assert screen.run == run.id and len(said(statereel.load(run.id).output)) == 4

    other = statereel.run("calculator", prompt="8 plus 80")
    with Store() as store:
        store.delete(run.id)
    screen.shows("The run that was open here has been deleted.")
    screen.choose("Open another run", other.id)
    screen.shows("88", screen.cards.last)
    page.goto(f"{screen.url}?run=nope")
    screen.shows("There is no run 'nope'.")
    screen.pick("calculator")


def test_a_small_window_fits_a_branch_with_a_finding(visit, app):
    run = statereel.run("calculator")
    call = run.snapshots[1].values["messages"][1]["id"]
    screen = visit(app.url, viewport={"width": 1024, "height": 640}).open(run.edit(remove=call, at=2))
    expect(screen.page.get_by_role("button", name="finding ▾")).to_be_visible()
    for part in (screen.status, screen.button("↩ Original"), screen.page.locator(".branch-name")):
        expect(part).to_be_in_viewport(ratio=1)
    status, back = screen.status.bounding_box(), screen.button("↩ Original").bounding_box()
    assert status["x"] + status["width"] <= back["x"] or status["y"] + status["height"] <= back["y"]


class Order(TypedDict):
    question: str
    quantity: int


def take(state):
    return {"quantity": state["quantity"] + 1}


orders = StateGraph(Order).add_node(take).add_edge(START, "take")


def test_a_required_field_shows_and_a_value_of_another_type_is_pointed_out(screen):
    screen.open(statereel.run(f"{__file__}:orders", {"question": "How many?", "quantity": 1}))
    expect(screen.sidebar.get_by_label("Input · quantity", exact=True)).to_be_visible()
    screen.click("Set quantity")
    box = screen.editor.locator("textarea, input:not([type=checkbox])").first
    box.fill("1.5")
    screen.shows("quantity is declared as int, and 1.5 is not a whole number.", screen.preview)
    box.fill("15")
    expect(screen.preview).not_to_contain_text("is declared as")
