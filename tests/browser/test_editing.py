"""Editing, continuing, branches and findings."""

import re

import pytest
from playwright.sync_api import expect

import statereel
from tests.support.bugs import record
from tests.support.graphs import last, said

PROLOGUE = """
import operator
from typing import Annotated, TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class State(TypedDict, total=False):
    messages: Annotated[list, operator.add]
    answers: Annotated[list, operator.add]

builder = StateGraph(State)
"""


def test_edit_history_by_its_guided_steps(screen):
    screen.open().pick("edit-history")
    expect(screen.cards).to_have_count(5)
    steps = {"Append a note": 6, "Replace the answer by id": 6, "Remove a tool result": 5, "Ask who was greeted": 7}
    for at, (label, count) in zip((4, 5, 6, 8), steps.items(), strict=True):
        screen.click(label)
        screen.is_at(at)
        expect(screen.cards).to_have_count(count)
    screen.shows("I greeted 小明.", screen.cards.last)


def test_edit_history_by_hand(screen):
    page = screen.open(statereel.run("edit-history")).page
    screen.click("+ Append")
    screen.type("Id", "note-append")
    screen.type("Content", "A note")
    screen.shows('HumanMessage(content="A note", id="note-append")', screen.preview)
    screen.shows("1 new id, so appended", screen.preview)
    expect(screen.cards).to_have_count(5)
    screen.apply()
    expect(screen.cards.nth(5)).to_have_attribute("data-message-id", "note-append")
    screen.click("Edit", screen.cards.nth(4))
    screen.type("Content", "Have a fine day, 小明!")
    screen.apply("Apply and keep the rest")
    expect(screen.cards.nth(4).locator("del")).to_have_text("good")
    expect(screen.cards.nth(4).locator("ins")).to_have_text("fine")
    screen.click("Remove", screen.cards.nth(2))
    screen.shows("has no result.OpenAI, Anthropic and Gemini reject this", screen.preview)
    screen.apply()
    expect(screen.cards).to_have_count(5)
    screen.shows("− removed", page.locator("[data-removed-id]"))
    screen.shows("no result", screen.cards.nth(1))
    screen.click("Re-invoke")
    screen.shows("The prompt is empty")
    screen.type("Follow-up prompt", "Who was greeted?")
    screen.click("Re-invoke")
    expect(screen.cards).to_have_count(7)
    screen.click("Remove all")
    screen.shows("REMOVE_ALL_MESSAGES", screen.preview)
    screen.click("Cancel")
    expect(screen.cards).to_have_count(7)
    screen.click("Remove all")
    screen.apply()
    screen.shows("Messages · 0")


def test_the_answer_follows_an_edited_result_or_call_and_the_original_stays(screen):
    run = statereel.run("calculator")
    screen.open(run, 2).click("Edit", screen.cards.nth(2))
    screen.type("Content", "21")
    screen.shows("starts a branch; the original stays. Continuing calls the graph's real tools again", screen.editor)
    screen.apply("Apply and continue")
    screen.shows("12 plus 8 is 21.", screen.cards.last)
    screen.click("↩ Original")
    screen.shows("12 plus 8 is 20.", screen.cards.last)
    assert screen.run == run.id
    screen.click("Edit", screen.cards.nth(1))
    screen.page.keyboard.press("Escape")
    screen.open(run, 1).click("Edit", screen.cards.nth(1))
    screen.type("a", "one hundred")
    screen.shows("The argument a is not valid JSON", screen.preview)
    expect(screen.button("Apply", screen.editor)).to_be_disabled()
    screen.type("a", "100")
    screen.apply("Apply and continue")
    screen.shows("100 plus 8 is 108.", screen.cards.last)


def test_appending_a_call_and_its_result_and_raw_json(screen):
    screen.open(statereel.run("calculator")).click("+ Append")
    screen.editor.get_by_label("Type").select_option("ai")
    screen.type("Calls tool", "calculator")
    screen.type("Arguments (JSON)", '{"a": 1, "b": 2}')
    screen.apply()
    screen.shows("no result", screen.cards.last)
    screen.click("+ Append")
    screen.editor.get_by_label("Type").select_option("tool")
    expect(screen.editor.get_by_label("Answers tool call id")).to_have_value(re.compile("call_"))
    screen.type("Content", "3")
    screen.shows('content="3"', screen.preview)
    screen.click("Raw JSON")
    box = screen.editor.get_by_role("textbox")
    written = box.input_value()
    for text, told in (
        ("{", "not valid JSON"),
        ('{"nope": 1}', "no field 'nope'"),
        ('{"messages": [{"type": "remove", "id": "x"}]}', "id 'x'"),
    ):
        box.fill(text)
        screen.shows(told, screen.preview.get_by_role("alert"))
        expect(box).to_have_value(text)
    box.fill(written)
    screen.apply()
    expect(screen.cards).to_have_count(6)
    expect(screen.page.locator(".messages .flag")).to_have_count(0)


def test_setting_fields_and_mending_a_failed_run(screen):
    screen.open(statereel.run("validated")).why.get_by_text("Traceback").click()
    screen.shows("pydantic_core", screen.why)
    screen.click("Set retries")
    screen.editor.get_by_role("textbox").fill("-1")
    screen.shows("The schema rejects retries", screen.preview)
    screen.editor.get_by_role("textbox").fill("1")
    screen.apply("Apply and continue")
    screen.shows("try again", screen.page.locator("[data-field=verdict]"))
    screen.open(statereel.run("counter-add")).click("Set count")
    screen.editor.get_by_role("textbox").fill("5")
    screen.shows("after7", screen.preview)
    screen.editor.get_by_role("checkbox").check()
    screen.shows("after5", screen.preview)


def test_a_list_under_operator_add_is_edited_by_overwriting(screen, write):
    path = write("adds.py", PROLOGUE + "graph = builder.add_node('a', lambda s: {}).add_edge(START, 'a')")
    screen.open(statereel.run(f"{path}:graph", prompt="hi")).click("Remove", screen.cards.first)
    screen.shows("Write the whole list instead", screen.preview)
    screen.editor.get_by_role("checkbox").check()
    screen.apply()
    screen.shows("Messages · 0")


def test_reinvoking_with_an_id_a_context_or_no_thread(screen):
    run = statereel.run("greeter")
    dialog = screen.open(run).page.get_by_role("dialog")
    screen.type("Follow-up prompt", "Greet me")
    screen.click("Re-invoke with…")
    screen.type("Message id", "mine", dialog)
    screen.type("Context · user_name", "Bo", dialog)
    screen.type("More input (JSON)", "[", dialog)
    screen.click("Invoke", dialog)
    screen.shows("not valid JSON", dialog)
    screen.type("More input (JSON)", "", dialog)
    screen.click("Invoke", dialog)
    screen.shows("Have a good day, Bo!", screen.cards.last)
    expect(screen.cards.nth(6)).to_have_attribute("data-message-id", "mine")
    screen.shows("Bo", screen.page.locator("[data-context]"))
    screen.slider.press("Home")
    screen.shows("小明", screen.page.locator("[data-context]"))
    screen.settle()
    screen.click("Re-invoke with…")
    dialog.get_by_text("Fresh invoke").click()
    screen.type("Prompt", "", dialog)
    screen.click("Invoke", dialog)
    screen.is_at(5)
    assert statereel.load(screen.run).parent is None and screen.run != run.id


def test_answering_editing_while_paused_and_answering_differently(screen):
    screen.open(statereel.run("approval")).click("Resume")
    screen.shows("The answer is empty")
    screen.type("Answer", "yes")
    screen.click("Edit", screen.cards.last)
    screen.type("Content", "Only $5.")
    screen.apply()
    screen.is_at(2)
    screen.click("Resume")
    screen.shows("sent: Only $5.", screen.cards.last)
    screen.slider.press("ArrowLeft")
    screen.type("Answer", "no")
    screen.click("Resume")
    screen.shows("was not sent", screen.cards.last)


def test_several_interrupts_inside_a_subgraph(screen, write):
    nodes = "for n in 'ab':\n    builder.add_node(n, lambda s, n=n: {'answers': [interrupt(n)]}).add_edge(START, n)\n"
    outer = "graph = StateGraph(State).add_node('inner', builder.compile()).add_edge(START, 'inner')"
    screen.open(statereel.run(f"{write('asks.py', PROLOGUE + nodes + outer)}:graph", {})).click("Set answers")
    screen.editor.get_by_role("textbox").fill('["edited"]')
    screen.apply()
    screen.type("Answer 1", '{"ok": true}')
    screen.type("Answer 2", "plain text")
    screen.click("Resume")
    expect(screen.status).to_have_text("done")
    assert statereel.load(screen.run).output["answers"] == ["edited", {"ok": True}, "plain text"]


def test_branches_switch_rename_compare_and_delete(screen):
    run = statereel.run("calculator")
    branch = run.edit(append="one", at=0)
    twig = branch.edit(append="two").edit(append="three", at=1)
    page = screen.open(run).page

    def row(of):
        screen.click(re.compile("branches ▾"))
        return page.locator(f"[data-branch={of.id}]")

    screen.click("↳ + three", row(twig))
    screen.shows("three", screen.cards.last)
    screen.click("Rename", row(branch))
    screen.type("Branch name", "<b>what if</b>")
    screen.click("Save")
    screen.settle()
    item = row(branch)
    screen.shows("<b>what if</b>+ one at 0", item)
    screen.click("Delete", item)
    screen.click("Delete", item)
    expect(screen.button("2 branches ▾")).to_be_visible()
    assert said(last(statereel.load(twig.id)))[1:] == ["one", "three"]
    screen.click("Compare", row(run))
    screen.shows("They first differ at position 1")


def test_repairing_from_a_preview_and_from_a_finding(screen):
    run = statereel.run("calculator")
    screen.open(run).click("Remove", screen.cards.nth(2))
    screen.click("Apply, then repair…")
    screen.shows("No result was recorded for this call.", screen.preview)
    screen.click("Remove the call call_1")
    screen.shows("1 id found, so removed", screen.preview)
    screen.click("Cancel")
    screen.click("unanswered-tool-call", screen.cards.nth(1))
    screen.click("Repair…")
    screen.apply()
    expect(screen.cards).to_have_count(4)
    expect(screen.button(re.compile("finding"))).to_be_hidden()


@pytest.mark.parametrize("code", ["unanswered-tool-call", "dropped-key", "overwritten-unread"])
def test_each_severity_of_finding_leads_to_its_bug_and_the_fix_clears_it(screen, code):
    run = record(code, fixed=False)
    [finding], page = run.findings, screen.open(run, 0).page
    expect(page.locator(f".point[data-at='{finding.at}'] em")).to_be_visible()
    screen.click(re.compile("1 finding"))
    screen.click(re.compile(code), page.get_by_role("group", name="Findings"))
    screen.is_at(finding.at)
    box = page.locator(f"[data-finding={code}]")
    box.get_by_text("How to fix it").click()
    screen.shows(finding.fix.splitlines()[-1], box)
    with page.expect_response("**/findings") as answer:
        screen.open(record(code, fixed=True))
    assert code not in answer.value.text()
    expect(box).to_have_count(0)


def test_the_rest_of_the_page_follows_the_players_cursor(screen):
    run = statereel.run("calculator")
    branch = run.edit(append="mine", at=1)
    page = screen.open(branch).page
    screen.type("Prompt", "typed before")
    screen.click("↩ Original")
    screen.is_at(3)
    screen.slider.press("ArrowLeft")
    screen.click("Re-invoke with…")
    screen.shows("merged into snapshot 2", page.get_by_role("dialog"))
    page.keyboard.press("Escape")
    screen.settle()
    screen.click("Share ▾")
    screen.click("Export…")
    with page.expect_download() as download:
        screen.click("Download")
    assert download.value.suggested_filename == f"{run.id}.html"
    page.keyboard.press("Escape")
    screen.settle()
    screen.click("Run")
    screen.shows("typed before", screen.cards.first)
    screen.settle()
    page.go_back()
    screen.shows("What is 12 plus 8?", screen.cards.first)
    screen.is_at(2)
    screen.go("Runs")
    screen.go("Play")
    screen.is_at(2)
    assert screen.run == run.id
