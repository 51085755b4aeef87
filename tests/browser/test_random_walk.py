"""Unguided use: actions in a seeded random order. After each, the screen, the store and LangGraph agree."""

import os
import random
import re
from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import add_messages
from playwright.sync_api import expect

import statereel
from statereel.codec.serialization import deserialize
from statereel.loading.definition import Definition
from statereel.loading.load import GraphSettings, load
from statereel.model.messages import text_of
from statereel.project.targets import demo_target

GRAPHS = ["calculator", "greeter", "edit-history", "approval"]
PROMPTS = ["What is 3 plus 4?", "Greet me", "算一下 5 加 6", "Who was greeted?"]
NAMES = ["Ada", "小红", "Bo"]
SEEDS, STEPS = range(int(os.environ.get("STATEREEL_WALKS", "1"))), 30

# Draws every part anew, once with the keyboard in a box and once with text selected, and says what was kept.
REDRAW = """async () => {
    const { screen } = (await import("/reel/player/app.js")).onPage.player;
    const frames = () => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
    const redraw = async () => (await frames(), screen.refresh(), screen.footer.drawAgain(), await frames());
    const box = document.querySelector(".footer:not(.send-bar) input"), typed = box.value;
    box.value = "half a thought";
    box.focus();
    box.setSelectionRange(2, 6);
    await redraw();
    const caret = document.activeElement === box && box.selectionStart === 2 && box.selectionEnd === 6;
    box.value = typed;
    box.blur();
    getSelection().selectAllChildren(document.querySelector(".messages .card .top b"));
    const text = String(getSelection());
    const scrolling = () => [...document.querySelectorAll(".reel :is(.why, .left, .awaited .scroll, .code pre)")];
    for (const element of scrolling()) element.scrollTo(15, 15);
    const places = () => scrolling().map(element => [element.scrollLeft, element.scrollTop]).join();
    const before = places();
    await redraw();
    const selection = text !== "" && String(getSelection()) === text;
    getSelection().removeAllRanges();
    return { caret, selection, scroll: places() === before };
}"""


def live(snapshot):
    return {name: deserialize(snapshot.table, ref) for name, ref in snapshot.state.items()}


def gist(messages):
    return [(m.type, m.text, [(c["name"], c["args"]) for c in getattr(m, "tool_calls", [])]) for m in messages]


def check_against_langgraph(run):
    """Each snapshot follows from the one before: by the real reducer, and for a step by the real node."""
    for before, after in zip(run.snapshots, run.snapshots[1:], strict=False):
        old, new = live(before), live(after)
        merged = old["messages"]
        for write in (write for change in after.changes if change.field == "messages" for write in change.writes):
            merged = add_messages(merged, deserialize(run.table, write.value))
        assert merged == new["messages"]
        if after.source == "step":
            assert after.nodes == before.next
        if after.nodes == ["model"]:
            invocation = run.invocations[after.invocation]
            with load(Definition.of(demo_target(run.graph)), GraphSettings()) as loaded:
                graph = loaded.graph.copy({"checkpointer": InMemorySaver()})
                config, context = {"configurable": {"thread_id": "1"}}, run.view(invocation.context)
                made = graph.invoke(old, config, context=context, interrupt_after=["model"])
            assert gist(made["messages"]) == gist(new["messages"])


class NotOffered(Exception):
    pass


class Walk:
    def __init__(self, screen, seed):
        self.screen, self.page, self.random = screen, screen.page, random.Random(seed)
        self.history = {}
        self.checked = set()

    @property
    def at(self):
        return int(self.screen.slider.get_attribute("aria-valuenow"))

    @property
    def stored(self):
        return statereel.load(self.screen.run)

    def rest(self):
        """Until the page, the address and the store have stood still together."""
        seen = None
        while seen != (seen := (self.page.url, self.at, self.stored.length, self.stored.status)) or "running" in seen:
            self.screen.settle()
            self.page.wait_for_timeout(150)

    def made(self, act):
        """Does something that records, and gives the run that it wrote to."""
        before = self.screen.run, len(self.stored.invocations), self.stored.length
        act()
        for _ in range(600):
            if (self.screen.run, len(self.stored.invocations), self.stored.length) != before:
                break
            self.page.wait_for_timeout(50)
        else:
            pytest.fail(f"nothing was recorded: {self.page.get_by_role('alert').all_inner_texts()}")
        expect(self.page.locator(".player[aria-busy], .footer .pulse")).to_have_count(0)
        self.rest()
        return self.stored

    def check(self):
        self.rest()
        screen, run = self.screen, self.stored
        expect(self.page.locator(".reel h1")).to_have_text(run.graph)
        expect(screen.status).to_have_text(run.status)
        expect(screen.slider).to_have_attribute("aria-valuemax", str(run.length - 1))
        expect(self.page).to_have_url(re.compile(f"at={self.at}$"))
        expect(self.page.get_by_role("combobox", name="Graph", exact=True)).to_have_value(re.compile(f"{run.graph}$"))
        while (hidden := screen.button(re.compile("(earlier|later) messages?$"))).count():
            hidden.first.click()
        messages = run.snapshots[self.at].values["messages"]
        shown = screen.cards.evaluate_all(
            """cards => cards.map(card => {
                const copy = card.cloneNode(true);
                copy.querySelectorAll("del").forEach(old => old.remove());
                return [card.dataset.messageId, [...copy.querySelectorAll(".text")].map(t => t.textContent).join("")];
            })"""
        )
        assert shown == [[message["id"], text_of(message["content"])] for message in messages]
        assert screen.button("Resume").count() == (run.question_at(self.at) is not None)
        assert self.page.evaluate(REDRAW) == {"caret": True, "selection": True, "scroll": True}
        states = [snapshot.state for snapshot in run.snapshots]
        earlier = self.history.setdefault(run.id, states)
        assert states[: len(earlier)] == earlier, "nothing is overwritten"
        self.history[run.id] = states
        if (run.id, run.length) not in self.checked:
            self.checked.add((run.id, run.length))
            check_against_langgraph(run)

    def type_on(self, label, keys, expected):
        """As a person does: the keys go wherever the keyboard is by then. Space and f are hotkeys outside a box."""
        box = self.page.get_by_label(label, exact=True)
        box.focus()
        self.page.keyboard.type(keys, delay=30)
        expect(box).to_be_focused()
        expect(box).to_have_value(expected)

    # The actions

    def play(self):
        self.screen.slider.press("Home")
        self.screen.type("Follow-up prompt", "")
        self.page.get_by_label("Speed").select_option(index=self.page.locator("[aria-label=Speed] option").count() - 1)
        self.screen.click("Play", self.page.locator(".reel"))
        self.type_on("Follow-up prompt", "fast and free", "fast and free")
        self.screen.is_at(self.stored.length - 1)
        expect(self.page.get_by_label("Follow-up prompt")).to_be_focused()

    def run(self):
        prompt, name = self.random.choice(PROMPTS), self.random.choice(NAMES)
        self.screen.type("Prompt", prompt)
        has_context = self.screen.sidebar.get_by_label("Context · user_name", exact=True).count()
        if has_context:
            self.screen.type("Context · user_name", name)
        run = self.made(lambda: self.screen.click("Run"))
        assert run.snapshots[0].values["messages"][0]["content"] == prompt
        assert run.context == ({"user_name": name} if has_context else {})

    def scrub(self):
        self.screen.slider.press("Home")
        for _ in range(wanted := self.random.randrange(self.stored.length)):
            self.screen.slider.press("ArrowRight")
        self.screen.is_at(wanted)

    def edit(self):
        screen, text = self.screen, str(self.random.randrange(1000))
        before = self.stored.snapshots[self.at].values["messages"]
        position = self.random.randrange(len(before))
        screen.click("Edit", screen.cards.nth(position))
        screen.type("Content", text)
        screen.shows(f'content="{text}"', screen.preview)
        ways = screen.button(re.compile("^(Apply|Apply and .*|Rerun from here)$"), screen.editor)
        way = self.random.choice(ways.all_inner_texts())
        run = self.made(lambda: screen.apply(way))
        edited = next(snapshot for snapshot in reversed(run.snapshots) if snapshot.edit)
        expected = [(m["id"], text if i == position else m["content"]) for i, m in enumerate(before)]
        got = [(m["id"], m["content"]) for m in edited.values["messages"]]
        if way == "Rerun from here":
            assert expected[position] in got and expected[-1] not in got[position + 1 :]
        else:
            assert got == expected
        if not way.startswith("Apply and keep") and way != "Apply" and edited.next:
            expect(screen.status).not_to_have_text("running")
            assert self.stored.invocations[-1].first == edited.index + 1, "the graph went on from the edit"

    def append(self):
        at = self.at
        self.screen.click("+ Append")
        self.screen.type("Content", "a note")
        assert self.made(self.screen.apply).snapshots[at + 1].values["messages"][-1]["content"] == "a note"

    def go_on(self):
        if not self.screen.button("Continue").count():
            raise NotOffered
        at, shown = self.at, self.page.locator("[data-using]").inner_text()
        run = self.made(lambda: self.screen.click(self.random.choice(["Continue", "Step"])))
        assert run.invocations[-1].first == at + 1
        assert all(f'"{value}"' in shown for value in run.context.values())

    def follow_up(self):
        at, prompt = self.at, self.random.choice(PROMPTS)
        self.screen.type("Follow-up prompt", prompt)
        run = self.made(lambda: self.type_on("Follow-up prompt", "\nfor a friend", "for a friend"))
        expect(self.page.get_by_label("Follow-up prompt")).to_be_focused()
        assert run.snapshots[at + 1].values["messages"][-1]["content"] == prompt

    def answer(self):
        if not self.screen.button("Resume").count():
            raise NotOffered
        answer = self.random.choice(["yes", "no"])
        self.screen.type("Answer", "")
        self.type_on("Answer", f"\n{answer}", answer)  # the empty answer is refused
        run = self.made(lambda: self.screen.click("Resume"))
        assert ("was not sent" in run.output["messages"][-1]["content"]) == (answer == "no")

    def try_this(self):
        steps = self.page.locator("[class*=st-key-try-] button:visible")
        step = steps.nth(self.random.randrange(steps.count()))
        label = step.locator("p").inner_text()
        run = self.made(step.click)
        assert label in [run.invocations[-1].guide, *(item.edit.guide for item in run.snapshots if item.edit)]

    def branch(self):
        menu = self.screen.button(re.compile("branches ▾"))
        if not menu.count():
            raise NotOffered
        menu.click()
        rows = self.page.locator("[data-branch]")
        row = rows.nth(self.random.randrange(rows.count()))
        id = row.get_attribute("data-branch")
        row.get_by_role("button").first.click()
        expect(self.page).to_have_url(re.compile(id))

    def switch_graph(self):
        self.screen.pick(self.random.choice([name for name in GRAPHS if name != self.stored.graph]))

    def reload(self):
        run, at = self.screen.run, self.at
        self.page.reload()
        self.screen.is_at(at)
        assert self.screen.run == run


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_walk(screen, seed):
    walk = Walk(screen.open(statereel.run(GRAPHS[seed % len(GRAPHS)])), seed)
    actions = [walk.run, walk.append, walk.follow_up, walk.switch_graph, walk.reload, walk.play]
    actions += [walk.scrub, walk.edit, walk.go_on, walk.try_this, walk.branch] * 2 + [walk.answer] * 4
    done = []
    while len(done) < STEPS:
        action = walk.random.choice(actions)
        print(action.__name__, screen.page.url)
        with suppress(NotOffered):
            action()
            done.append(action.__name__)
            walk.check()
