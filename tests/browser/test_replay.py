"""Calls under "What ran", continuing with recorded answers, and the choices at a miss."""

import pytest
from playwright.sync_api import expect

import statereel
from tests.support.app import serving
from tests.support.graphs import last, said
from tests.support.web import WebServer

SHOP = """
import logging
from pathlib import Path
from langchain.agents import create_agent
from langchain.tools import tool
from statereel.offline import OfflineModel

LEDGER = Path(__file__).with_name("ledger")

@tool
def refund(order: int, amount: int) -> str:
    "Pay back."
    with LEDGER.open("a") as ledger:
        ledger.write(f"{amount} ")
    print("paying <b>now</b>")
    logging.getLogger("shop").warning("paid %s", amount)
    return f"payment {len(LEDGER.read_text().split())} of {amount}"

graph = create_agent(OfflineModel(), [refund])
"""
KEYED = SHOP.replace("OfflineModel(),", 'ChatOpenAI(model="tiny", base_url="ADDRESS"),').replace(
    "from statereel.offline import OfflineModel", "from langchain_openai import ChatOpenAI"
)


class Shop:
    def __init__(self, screen, path):
        self.screen, self.path, page = screen, path, screen.page
        self.footer = page.locator(".footer:not(.send-bar)")
        self.reuse = self.footer.get_by_label("Reuse recorded answers")
        self.miss = page.get_by_role("group", name="A call with no recorded answer")

    def open(self, at=None):
        self.run = statereel.run(f"{self.path}:graph", prompt="Refund $30 for order 17.")
        return self.screen.open(self.run, at)

    @property
    def paid(self):
        ledger = self.path.with_name("ledger")
        return ledger.read_text().split() if ledger.exists() else []

    def ends(self, text, branch=True):
        if branch:
            expect(self.screen.button("↩ Original")).to_be_visible()
        self.screen.shows(f"service says: {text}", self.screen.cards.last)
        expect(self.screen.status).to_have_text("done")
        self.screen.settle()

    def back(self):
        self.screen.click("↩ Original")
        expect(self.screen.button("↩ Original")).to_be_hidden()

    def edit_amount(self, amount):
        self.screen.click("Edit", self.screen.cards.nth(1))
        self.screen.type("amount", amount)


@pytest.fixture
def shop(screen, write):
    return Shop(screen, write("shop.py", SHOP))


def marks(within):
    return within.locator("[data-answered]")


def test_what_ran_shows_calls_and_prints_and_marks_replayed_ones_in_an_export_too(shop, visit, cli, tmp_path):
    screen = shop.open(at=2)
    call = screen.why.locator("[data-inner-call=tool]")
    screen.shows("refund(order=17, amount=30)", call)
    expect(call).not_to_contain_text("payment 1")
    call.get_by_text("Result").click()
    screen.shows("payment 1 of 30", call)
    expect(screen.why.locator("[data-printed]")).to_have_text(["paying <b>now</b>", "WARNING shop: paid 30"])
    expect(marks(screen.page)).to_have_count(0)

    screen.page.keyboard.press("Home")
    shop.reuse.select_option("all")
    screen.click("Continue")
    shop.ends("payment 1 of 30")
    cli("export", screen.run, "--to", tmp_path / "page.html")
    page = visit()
    page.page.goto((tmp_path / "page.html").as_uri())
    for shown in (screen, page):
        expect(marks(shown.why)).to_have_text(["1 replayed", "replayed"])
        expect(marks(shown.cards)).to_have_count(3)
        shown.why.get_by_text("Reply", exact=True).click()
        shown.shows("service says", shown.why.locator("[data-inner-call=model] > details > .card"))
    assert shop.paid == ["30"]


def test_going_back_in_ones_own_graph_reuses_tool_results_until_told_otherwise(shop):
    screen = shop.open(at=1)
    expect(shop.reuse).to_have_value("tools")
    screen.shows("The code of the nodes still runs, and can write files.", shop.footer)
    expect(shop.footer).not_to_contain_text("Tools will be called")
    screen.click("Step")
    screen.is_at(2)
    expect(shop.reuse).to_have_value("tools")
    screen.click("Continue")
    shop.ends("payment 1 of 30")
    assert shop.paid == ["30"]

    screen.open(shop.run, 1)
    shop.reuse.select_option("")
    screen.shows("Tools will be called, on a new branch.", shop.footer)
    screen.click("Continue")
    shop.ends("payment 2 of 30")


def test_chatting_at_the_end_and_going_back_in_a_harmless_demo_call_real_tools(shop):
    screen = shop.open()
    expect(shop.reuse).to_have_value("")
    screen.type("Follow-up prompt", "Refund $5 for order 2")
    screen.click("Re-invoke")
    shop.ends("payment 2 of 5", branch=False)
    screen.open(statereel.run("refund"), 1)
    expect(shop.reuse).to_have_value("tools")  # its tool stands for a payment
    screen.open(statereel.run("calculator"), 1)
    expect(shop.reuse).to_have_value("")
    expect(screen.page.locator("[data-reusing]")).to_have_count(0)


def test_a_miss_shows_the_difference_and_takes_each_choice(shop):
    screen = shop.open()
    shop.edit_amount("45")
    screen.shows("Tools and HTTP requests get recorded results, and you are asked before any new call.", screen.editor)
    expect(screen.editor).not_to_contain_text("real tools")
    screen.apply("Rerun from here")
    expect(shop.miss.locator("[data-differs=amount] code")).to_have_text(["30", "45"])
    screen.shows("payment 1 of 30", shop.miss.locator("[data-nearest]"))
    expect(screen.page.locator("body")).not_to_contain_text("--on-miss")
    for choice in shop.miss.locator("> .top button").all():
        expect(choice).to_be_in_viewport(ratio=1)
    screen.click("Use the recorded answer")
    shop.ends("payment 1 of 30")
    expect(marks(screen.cards)).to_have_text(["borrowed"])

    def miss_again(amount):
        shop.back()
        shop.edit_amount(amount)
        screen.apply("Rerun from here")
        screen.shows(f"amount={amount}", shop.miss)

    miss_again("46")
    screen.click("Type the answer")
    screen.type("The tool's result", "declined")
    screen.click("Use this answer")
    shop.ends("declined")
    expect(marks(screen.cards)).to_have_text(["typed"])
    assert shop.paid == ["30"]

    miss_again("47")
    screen.click("Call it for real")
    shop.ends("payment 2 of 47")

    miss_again("48")
    screen.click("Always for this tool")
    shop.ends("payment 3 of 48")
    shop.back()
    shop.edit_amount("49")
    screen.shows("refund is always real", screen.editor)
    screen.apply("Rerun from here")
    shop.ends("payment 4 of 49")
    screen.click("Stop always calling refund")
    miss_again("50")
    assert shop.paid == ["30", "47", "48", "49"]


def test_the_editor_the_footer_and_the_dialog_share_one_setting(shop):
    screen = shop.open(at=1)
    shop.edit_amount("45")
    screen.apply("Apply")
    screen.is_at(2)
    expect(shop.reuse).to_have_value("tools")  # the end of a branch, but nothing has run on it
    screen.settle()
    screen.click("Re-invoke with…")
    screen.shows("Tools and HTTP requests get recorded results", screen.page.get_by_role("dialog"))
    screen.click("Invoke")
    screen.shows("amount=45", shop.miss)

    screen.open(shop.run, 1)
    shop.edit_amount("46")
    screen.editor.get_by_label("Reuse recorded answers").select_option("")
    screen.shows("Continuing calls the graph's real tools again.", screen.editor)
    expect(shop.reuse).to_have_value("")
    screen.apply("Apply and continue")
    shop.ends("payment 2 of 46")


def test_the_user_plays_the_model_of_a_graph_that_wants_a_key(visit, write, server, home, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    path = write("keyed.py", KEYED.replace("ADDRESS", server.url))
    with serving(home, f"{path}:graph") as app:
        screen = visit(app.url)
        shop = Shop(screen, path)
        screen.page.goto(app.url)
        screen.click("Load it without keys")
        screen.type("Prompt", "I want my money back")
        screen.click("Run, and play the model")
        screen.click("Use this answer")
        screen.shows("The reply is empty.")
        screen.type("The model's reply", "One moment.")
        shop.miss.get_by_label("Add a tool call").select_option("refund")
        screen.click("Remove call of refund")
        shop.miss.get_by_label("Add a tool call").select_option("refund")
        arguments = shop.miss.get_by_label("Arguments of refund")
        expect(arguments).to_have_value('{ "order": 0, "amount": 0 }')
        arguments.fill('{"order": 3, "amount": ')
        screen.click("Use this answer")
        expect(screen.page.get_by_text("The arguments box of refund")).to_have_count(1)
        expect(arguments).to_have_value('{"order": 3, "amount": ')
        arguments.fill('{"order": 3, "amount": 9}')
        screen.click("Use this answer")
        screen.shows("payment 1 of 9", screen.cards.last)
        screen.type("The model's reply", "It is paid.")
        screen.click("Use this answer")
        expect(screen.status).to_have_text("done")
        expect(shop.reuse).to_have_value("models")
        run = statereel.load(screen.run)
    assert said(last(run)) == ["I want my money back", "One moment.", "payment 1 of 9", "It is paid."]
    assert server.requests == []


ORDERS = """
import datetime, subprocess, sys
from typing import TypedDict
import httpx
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    amount: int
    charge: dict
    receipt: str

def charge(state):
    body = {"amount": state["amount"], "day": str(datetime.date.today()), "api_key": "hunter2"}
    return {"charge": httpx.post("ADDRESS/count", json=body).json()}

def receipt(state):
    return {"receipt": subprocess.check_output([sys.executable, "-c", "print('printed')"], text=True)}

graph = StateGraph(State).add_sequence([charge, receipt]).add_edge(START, "charge").compile()
"""


def test_a_nodes_request_and_program_are_shown_and_asked_about(shop, write):
    with WebServer() as web:
        run = statereel.run(f"{write('orders.py', ORDERS.replace('ADDRESS', web.url))}:graph", {"amount": 5})
        screen = shop.screen.open(run, 1)
        request = screen.why.locator("[data-inner-call=http]")
        screen.shows(f"POST {web.url}/count", request)
        request.get_by_text("Request", exact=True).click()
        request.get_by_text("Response 200").click()
        request.get_by_text("Headers").first.click()
        for text in ("[credential not recorded]", '{"count": 1}', "content-type: application/json"):
            screen.shows(text, request)
        screen.shows("read as 20", screen.why.locator("[data-clock]"))

        screen.open(run.edit({"amount": 6}, at=0), 1)
        screen.click("Continue")
        expect(shop.miss.locator("[data-differs='json.amount'] code")).to_have_text(["5", "6"])
        screen.click("Type the answer")
        screen.type("The response's body", '{"count": 7}')
        screen.click("Use this answer")
        screen.shows("starts the program python", shop.miss)
        expect(shop.miss.locator("> .top button")).to_have_text(["Allow it", "Always for this program"])
        screen.click("Allow it")
        expect(screen.status).to_have_text("done")
        screen.shows("startedpython", screen.why)
        assert len(web.heard) == 1

        screen.open(run.edit({"amount": 7}, at=0), 1)
        screen.click("Continue")
        screen.click("Always for this host")
        screen.click("Always for this program")
        expect(screen.status).to_have_text("done")
        screen.shows("127.0.0.1 is always real", shop.footer)
        assert len(web.heard) == 2


def test_a_call_that_was_made_before_the_next_miss_says_so_and_is_not_made_again(shop, write):
    source = SHOP.replace(
        "graph = create_agent(OfflineModel(), [refund])",
        """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
graph = StateGraph(MessagesState).add_node("tools", ToolNode([refund])).add_edge(START, "tools").compile()
""",
    )
    calls = [{"name": "refund", "args": {"order": 1, "amount": amount}, "id": f"c{amount}"} for amount in (1, 2)]
    given = {"messages": [{"type": "ai", "content": "", "tool_calls": calls}]}
    in_turn = {"max_concurrency": 1}  # otherwise the second call may miss before the first is made
    screen = shop.screen.open(statereel.run(f"{write('shop.py', source)}:graph", given, replay="tools", config=in_turn))
    screen.click("Call it for real")
    screen.shows("called for real", screen.cards.first)
    screen.click("Always for this tool")
    expect(screen.status).to_have_text("done")
    expect(marks(screen.page)).to_have_count(0)
    assert sorted(shop.paid) == ["1", "2"]
