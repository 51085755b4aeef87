"""Markdown, JSON and long arguments in an exported page."""

import json
import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import MessagesState
from playwright.sync_api import expect

import statereel
from tests.browser.test_sharing import serious_violations
from tests.support.graphs import chain
from tests.support.requirements import free_port

ANSWER = """## What I found 😀

Both write **after each step**; `DeltaChannel` cuts it. 2 * 3 * 4 <img src=x onerror=alert(1)>

| Option | Cost |
|---|--:|
| SQLite | free |

3. [docs](http://127.0.0.1:PORT/docs) and [bad](javascript:alert(1))
4. ![chart](http://127.0.0.1:PORT/chart.png)

> Quoted

```py
x = 1
```
"""
REPORT = "# Report\n\n" + "".join(
    f"## Part {n}\n\nFinding **{n}** holds for now. It was checked.\n\n" for n in range(120)
)
BROKEN_WORDS = """() => {
  const [broken, range] = [[], document.createRange()];
  const texts = document.createTreeWalker(document.querySelector(".reel"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode())
    for (const word of texts.currentNode.data.matchAll(/\\b\\w{2,32}\\b/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) broken.push(word[0]);
    }
  return broken;
}"""
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".card, .box, .scroll")]
  .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.className + box.textContent.slice(0, 40))"""


class Research(MessagesState):
    report: Annotated[str, operator.add]
    settings: dict


@pytest.fixture
def play(visit, tmp_path):
    """Opens a run whose nodes return these updates, at its end."""

    def play(updates, **options):
        nodes = {name: lambda state, update=update: update for name, update in updates.items()}
        statereel.run(chain(Research, **nodes), {"messages": []}).export(path := tmp_path / "run.html")
        screen = visit(**options)
        screen.page.goto(f"{path.as_uri()}#at={len(updates)}")
        screen.is_at(len(updates))
        return screen

    return play


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_an_answer_is_rendered_and_its_links_wait_for_a_click(play, scheme):
    port = free_port()
    screen = play({"say": {"messages": [AIMessage(ANSWER.replace("PORT", str(port)))]}}, color_scheme=scheme)
    card, context = screen.cards.first, screen.page.context
    expect(card.get_by_role("heading")).to_have_text("What I found 😀")
    for tag, text in {"strong": "after each step", "td.right": "free", "blockquote": "Quoted", "pre": "x = 1"}.items():
        expect(card.locator(tag)).to_have_text(text)
    screen.shows("2 * 3 * 4 <img src=x onerror=alert(1)>", card)
    expect(card.locator("li").first).to_have_attribute("value", "3")
    expect(card.locator("img, [href], [src]")).to_have_count(0)
    expect(card.get_by_role("link")).to_have_text(["docs", "Image, not fetched: chart"])
    assert serious_violations(screen.page) == []

    address, asked = f"http://127.0.0.1:{port}/docs", []
    context.route(address, lambda route: (asked.append(route.request.headers), route.fulfill(body="docs")))
    expect(link := card.get_by_role("link", name="docs")).to_have_attribute("title", address)
    with context.expect_page() as tab:
        link.press("Enter")
    tab.value.wait_for_url(address)
    assert len(asked) == 1 and "referer" not in asked[0] and tab.value.evaluate("opener") is None


def test_json_and_long_arguments_fold_and_a_growing_field_is_rendered(play):
    call = {"name": "write_file", "id": "c", "args": {"path": "a.md", "content": REPORT}}
    result = json.dumps({"id": 12345678901234567890123, "results": [{"title": "A title"}] * 8})
    messages = [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id="c")]
    screen = play(
        {"a": {"report": REPORT}, "b": {"report": "## End 😀\n"}, "c": {"report": "- last", "messages": messages}}
    )
    asking, answer = screen.cards.all()
    screen.shows('write_file(path="a.md", content=…)', asking)
    assert asking.bounding_box()["height"] < 100
    asking.locator("summary").click()
    expect(asking.get_by_role("heading", name="Part 3", exact=True)).to_be_visible()
    expect(answer.locator("summary")).to_have_text("{id: 12345678901234567890123, results: 8 items}")
    answer.locator("summary").click()
    screen.shows("12345678901234567890123", answer.locator(".pair").first)
    screen.click("Open report")
    field = screen.page.get_by_role("dialog")
    expect(field.get_by_role("heading").last).to_have_text("End 😀")
    expect(field.locator("li")).to_have_text("last")


def test_a_long_replaced_answer_shows_exactly_the_words_that_changed(play):
    edited = REPORT.replace("**2** holds", "**2** fails").replace("**110** holds for now", "**110** holds for good")
    screen = play({"a": {"messages": [AIMessage(REPORT, id="m")]}, "b": {"messages": [AIMessage(edited, id="m")]}})
    card = screen.cards.first
    expect(card.locator("del")).to_have_text(["holds", "now"])
    expect(card.locator("ins")).to_have_text(["fails", "good"])
    assert "Part 60" not in card.inner_text()
    card.get_by_role("button", name="unchanged characters").first.click()
    screen.shows("Part 60", card)

    repeated = "It was so. " * 500
    screen = play(
        {
            "a": {"messages": [AIMessage(repeated, id="m")]},
            "b": {"messages": [AIMessage(repeated.replace("was", "is"), id="m")]},
        }
    )
    expect(screen.cards.first.locator("ins")).to_have_text(["is"] * 500)


def test_no_word_is_broken_and_nothing_sticks_out(play):
    word = "w" * 500
    texts = [
        f"**{word}** `{word}`\n\n| a | b |\n|-|-|\n| {word} | c |",
        "| a | b |\n|---|---|\n" + "| 12345 | 67890 |\n" * 60_000,
        f'{{"{word}": "{word}"}}',
        "> " * 10_000 + "deep",
        "**never closed [a](\n```",
    ]
    nested = {"action_requests": {"allowed_decisions": {"description_of_it": "Tool execution requires approval " * 5}}}
    update = {"messages": list(map(AIMessage, texts)), "settings": nested, "report": word}
    screen = play({"summarization_before_the_model": update})
    screen.click("Full")
    for _ in range(4):
        screen.page.evaluate(
            "document.querySelectorAll('.field details, .card details').forEach((it) => (it.open = true))"
        )
        screen.page.evaluate("new Promise(requestAnimationFrame)")
    screen.shows("requires approval", screen.page.locator("[data-field=settings]"))
    assert screen.page.evaluate(BROKEN_WORDS) == []
    assert screen.page.evaluate(TOO_WIDE) == []
    assert 0 < screen.page.locator(".card td").count() < 300


def test_paths_cjk_emphasis_and_task_lists_are_drawn_and_found_as_they_read(play):
    text = "**注意：**粗体 in C:\\Users\\_me\\*.txt is _very_ odd\n\n- [x] seen\n- plain"
    screen = play({"say": {"messages": [AIMessage(text)]}})
    card = screen.cards.first
    screen.shows("注意：粗体 in C:\\Users\\_me\\*.txt is very odd", card)
    expect(card.locator("strong, em")).to_have_text(["注意：", "very"])
    expect(card.locator("li").first).to_have_css("list-style-type", "none")
    expect(card.locator("li").last).to_have_css("list-style-type", "disc")
    screen.type("Search text, ids and nodes", "is very odd")
    screen.shows("found at 1 snapshot")
