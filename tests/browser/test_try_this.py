"""The "Try this" steps, pressed as a person would: on their own prompt, out of order, and twice."""

from playwright.sync_api import expect

import statereel
from tests.execution.test_guided_steps import GUIDED
from tests.support.graphs import last, said


def steps(screen):
    return screen.page.locator("[class*=st-key-try-] button:visible")


def lesson(screen):
    return screen.page.locator(".st-key-tries").get_by_test_id("stAlert")


def press(screen, label, expected):
    screen.click(label, screen.sidebar)
    screen.shows(expected, lesson(screen))
    screen.settle()


def test_a_chinese_greeting_is_edited_by_the_steps_and_then_asked_about(screen):
    screen.open().pick("edit-history")
    screen.type("Prompt", "请给当前用户送上一句祝福语。")
    screen.click("Run")
    screen.shows("祝你愉快，小明！", screen.cards.last)
    screen.settle()
    own = screen.run
    for at, label, expected, count in [
        (4, "Append a note", "one more message", 6),
        (5, "Replace the answer by id", "same place, same count", 6),
        (6, "Remove a tool result", "a call has lost its result", 5),
    ]:
        press(screen, label, expected)
        screen.is_at(at)
        expect(screen.cards).to_have_count(count)
    screen.type("Follow-up prompt", "刚才祝福的是哪个用户？")
    screen.click("Re-invoke")
    screen.shows("我问候了小明。", screen.cards.last)
    assert screen.run == own and said(last(statereel.load(own)))[0] == "请给当前用户送上一句祝福语。"
    expect(lesson(screen)).to_have_count(0)


def test_steps_out_of_order_after_a_prompt_that_they_do_not_fit(screen):
    screen.open(statereel.run("calculator", prompt="Write a poem"))
    press(screen, "Ask a follow-up", "This step did not fit your run, so it was applied to the example. A new turn")
    screen.shows("20 plus 5 is 25.", screen.cards.last)
    press(screen, "Change the result to 21", "Branched at snapshot 6. The model believes its tool")
    screen.shows("20 plus 5 is 21.", screen.cards.last)
    press(screen, "Change the call to 100 + 8", "Branched at snapshot 5. The real tool runs again")
    screen.shows("100 plus 8 is 108.", screen.cards.last)
    expect(steps(screen).filter(has_text="check")).to_have_count(3)


def test_a_step_that_switched_graph_works_again(screen):
    screen.open(statereel.run("parallel"))
    press(screen, "Continue on parallel-add", "goes up by 2")
    press(screen, "Continue on parallel-add", "Branched at snapshot 0. The same step")
    assert statereel.load(screen.run).output == {"count": 2}
    expect(steps(screen)).to_have_count(1)


def test_a_lesson_waits_for_a_run_that_the_settings_paused(screen):
    screen.open(statereel.run("calculator")).sidebar.get_by_text("Settings").click()
    screen.choose("Pause before", "model")
    press(screen, "Change the call to 100 + 8", "The run has not finished")
    screen.click("Continue")
    screen.shows("100 plus 8 is 108.", screen.cards.last)
    screen.shows("The real tool runs again", lesson(screen))


def test_the_buttons_outlast_a_step_that_is_refused(screen, write):
    guided = GUIDED.replace('"try": [', '"try": [{"label": "Never", "when": lambda state: False},')
    screen.open(statereel.run(f"{write('marks.py', guided)}:graph", config={"by": 2}))
    press(screen, "Never", "fits neither this run nor the example")
    expect(steps(screen)).to_have_count(4)
