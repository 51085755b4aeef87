"""Editing a request in the player, sending it, and rerunning with the change."""

import pytest
from playwright.sync_api import expect

import statereel
from statereel.cli import execute
from tests.browser.test_sharing import serious_violations
from tests.support.paths import SAMPLES
from tests.support.providers import Failure, Providers, Reply

AGENT = '''
import subprocess
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI

def calculator(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b

@wrap_model_call
def look_around(request, handler):
    subprocess.run(["true"])
    return handler(request)

model = ChatOpenAI(model="m", base_url="ADDRESS/v1", api_key="none", max_retries=0)
graph = create_agent(model, [calculator], system_prompt="You add numbers.\\nBe brief.\\nNever guess.")
with_a_program = create_agent(model, middleware=[look_around])
'''


@pytest.fixture
def provider():
    with Providers() as server:
        yield server


def record(write, provider, name="graph"):
    path = write(f"{name}_{provider.server_port}.py", AGENT.replace("ADDRESS", provider.url))
    return statereel.run(f"{path}:{name}", prompt="Add 12 and 8.")


def part(screen, name):
    return screen.page.locator(f'[data-part="{name}"]')


def newest_try(screen):
    return screen.page.locator("[data-try]").first


def test_a_request_is_edited_sent_rerun_and_exported(screen, visit, write, provider, tmp_path):
    run, page = record(write, provider), screen.page
    screen.open(run, 1).click("Open request")
    screen.click("Edit", part(screen, "system"))
    screen.type("Text 1 of system", "You add numbers.\nBe wordy.\nNever guess.")
    screen.click("Drop", part(screen, "tool:calculator"))
    screen.click("Edit", part(screen, "parameters"))
    screen.type("temperature", "0.5")
    screen.type("Another parameter", "top_p")
    screen.click("Add")
    screen.type("top_p", "0.9")
    screen.shows("4 changes")
    provider.reply = Reply("Twenty, at great length.", hang="midway")
    screen.click("Send")
    screen.shows("Twenty", newest_try(screen).locator(".live"))
    provider.release()
    screen.shows("Twenty, at great length.", newest_try(screen).get_by_role("article"))
    sent = provider.requests[-1]
    assert (sent.system, sent.tools) == ("You add numbers.\nBe wordy.\nNever guess.", [])
    assert (sent.body["temperature"], sent.body["top_p"]) == (0.5, 0.9)
    assert serious_violations(page) == []

    screen.click("← Back")
    screen.click("Open request")
    screen.click("Keep", part(screen, "tool:calculator"))
    screen.shows("3 changes")
    provider.reply = lambda request: (
        Reply("Done.") if len(request.turns) > 1 else Reply("", [("calculator", {"a": 12, "b": 8})])
    )
    page.get_by_label("Which calls get the change").select_option("later")
    screen.click("Rerun from here")
    changed = page.get_by_role("group", name="Changed request")
    screen.shows("Changed in every call of model", changed)
    screen.shows("-Be brief.+Be wordy.", changed)
    screen.shows("changed requests (Be brief. → Be wordy.", page.locator("[data-using]"))
    assert ["wordy" in request.system for request in provider.requests[-2:]] == [True, True]
    screen.click("Copy", changed)
    assert "+Be wordy." in page.evaluate("navigator.clipboard.readText()")
    screen.click("Show the request")
    screen.shows("This request was changed")

    run.export(tmp_path / "run.html")
    exported = visit()
    exported.page.goto((tmp_path / "run.html").as_uri() + "#at=1")
    exported.click("Open request")
    exported.shows("Twenty, at great length.", newest_try(exported))
    expect(exported.button("Send")).to_have_count(0)
    expect(exported.button("Drop")).to_have_count(0)


def test_each_failure_has_one_message_and_keeps_the_draft(screen, write, provider):
    screen.open(record(write, provider, "with_a_program")).click("Open request")
    alert = screen.page.locator(".send-bar [role=alert]")
    screen.click("Add a system prompt")
    screen.type("New system prompt", "Arr.")
    screen.click("Edit", part(screen, "parameters"))
    screen.type("temperature", "warm")
    screen.click("Send")
    screen.shows("The value of temperature is not valid JSON", alert)
    screen.type("temperature", "")
    screen.click("Send")
    screen.shows("starts the program true", alert)
    provider.reply = Failure(400, "That history is too strange.")
    screen.click("Allow true and send")
    screen.shows("That history is too strange.", newest_try(screen))
    expect(alert).to_have_count(0)
    provider.reply = Reply("Never.", hang="before")
    screen.click("Send")
    assert provider.hanging.wait(30)
    screen.click("Stop")
    screen.shows("stopped", newest_try(screen))
    expect(screen.page.get_by_label("New system prompt")).to_have_value("Arr.")
    assert provider.requests[-1].system == "Arr."
    screen.click("Discard")
    expect(screen.button("Add a system prompt")).to_be_visible()


def test_an_opened_conversation_goes_to_the_model_in_the_sidebar(screen, provider, capsys):
    execute(["open", str(SAMPLES / "openai.json"), "--json"])
    screen.open(statereel.load(capsys.readouterr().out.split('"id": "')[1].split('"')[0])).click("Open request")
    result = screen.page.locator("[data-part][data-kind=message]").last
    screen.click("Edit", result)
    result.locator("textarea").fill("It is lost.")
    screen.click("Send")
    screen.shows("Name a model", screen.page.locator(".send-bar [role=alert]"))
    expect(screen.button("Rerun from here")).to_have_count(0)
    screen.choose("Model", "A provider's model, by name")
    screen.type("Provider and model", "nobody:knows")
    screen.click("Send")
    screen.shows("cannot tell the provider", screen.page.locator(".send-bar [role=alert]"))
    screen.choose("Model", "OpenAI-compatible endpoint")
    screen.type("Base URL", f"{provider.url}/v1")
    screen.choose("Model name", "m")
    screen.shows("Sends to m at 127.0.0.1", screen.page.locator("[data-model]"))
    screen.click("Send")
    screen.shows("It is done.", newest_try(screen))
    assert provider.requests[-1].turns[-1].text == "It is lost."
