"""Exported pages, presenting, notebooks, and who may reach the app."""

import http.client
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

import statereel
from statereel.storage import Store
from tests.demos.test_demos import tried
from tests.export.test_exports import NASTY
from tests.support.app import serving
from tests.support.exports import everything_in
from tests.support.graphs import chain, last, said
from tests.support.kills import until
from tests.support.requirements import free_port, missing

AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"


def serious_violations(page):
    if not AXE.is_file():
        missing("axe-core: run `npm ci`")
    page.evaluate(AXE.read_text(encoding="utf-8"))
    found = page.evaluate("axe.run('.reel')")["violations"]
    return [
        (item["id"], item["nodes"][0]["html"], item["nodes"][0]["failureSummary"])
        for item in found
        if item["impact"] in ("serious", "critical")
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_an_exported_page_plays_from_disk_with_no_network(visit, tmp_path, scheme):
    run = tried("edit-history")[-1]
    run.edit(append=NASTY, at=0)
    with Store() as store:
        store.set_note(run.id, 6, NASTY)
    run.export(path := tmp_path / "run.html")
    screen = visit(color_scheme=scheme, offline=True)
    page = screen.page
    page.goto(f"{path.as_uri()}#at=3")
    for count in (5, 6, 6, 5):
        expect(screen.cards).to_have_count(count)
        assert serious_violations(page) == []
        page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    expect(page).to_have_url(re.compile("#at=6$"))
    screen.shows("</script><script>", page.locator(".caption").first)
    expect(page.locator("[data-finding]")).to_be_visible()
    expect(page.locator(".node")).to_have_count(4)
    expect(screen.button("Edit")).to_have_count(0)
    assert (page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)") == (
        scheme == "light"
    )
    screen.click("2 branches ▾")
    assert serious_violations(page) == []
    screen.click(re.compile(r"^↳ \+ "))
    screen.shows("</script><script>", screen.cards.last)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_player_in_the_app_has_no_serious_violation(visit, app, scheme):
    screen = visit(app.url, color_scheme=scheme)
    for name in ("parallel", "incident", "approval"):
        assert serious_violations(screen.open(statereel.run(name)).page) == []
    screen.click("Edit", screen.cards.last)
    screen.shows("The same in Python", screen.preview)
    assert serious_violations(screen.page) == []


def test_an_edit_by_keyboard_alone(screen):
    page = screen.open(statereel.run("calculator")).page

    def tab_to(name):
        focused = "(document.activeElement.ariaLabel ?? document.activeElement.textContent)"
        assert any(page.keyboard.press("Tab") or page.evaluate(focused) == name for _ in range(80))

    page.keyboard.press("Home")
    tab_to("Edit")
    page.keyboard.press("Enter")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("3 plus 4")
    expect(screen.button("Apply and continue")).to_be_enabled()
    tab_to("Apply and continue")
    page.keyboard.press("Enter")
    screen.shows("3 plus 4 is 7.", screen.cards.last)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    tab_to("Share ▾")
    page.keyboard.press("Enter")
    tab_to("Present full screen")
    page.keyboard.press("Enter")
    expect(page.locator(".presenting")).to_be_visible()
    page.keyboard.press("f")
    expect(page.locator(".presenting")).to_have_count(0)


def test_notes_presenting_and_a_link_to_the_moment(screen):
    run = statereel.run("calculator")
    page = screen.open(run, 1).page

    def share(item):
        screen.click("Share ▾")
        screen.click(item)

    share("Add a note to this snapshot")
    screen.type("Note", "The model asks for a tool")
    screen.click("Save note")
    expect(page.locator(".caption")).to_have_text("The model asks for a tool")
    share("Copy a link to this moment")
    assert page.evaluate("navigator.clipboard.readText()") == f"{screen.url}?run={run.id}&at=1"
    screen.open(run, 0)
    share("Present full screen")
    assert page.evaluate("parseFloat(getComputedStyle(document.querySelector('.card')).fontSize)") >= 19
    page.keyboard.press(" ")
    expect(page.locator(".caption")).to_be_visible()
    screen.click("Leave full screen")
    expect(screen.button("Share ▾")).to_be_visible()


def test_every_export_is_in_the_app_with_the_private_fields_listed(screen):
    page = screen.open(statereel.run("private", prompt="my key is sk-Abc123def456ghi789jkl")).page
    screen.click("Share ▾")
    screen.click("Export…")
    dialog = page.get_by_role("dialog")
    screen.shows("scratchpad, llm_calls, debug_trace, outline", dialog)
    screen.shows("Masked 1 value", dialog)
    screen.choose("Redact fields", "llm_calls")
    screen.shows("Redacted llm_calls.", dialog)
    dialog.get_by_text("Mask values").click()
    for suffix in (".reel", ".py", ".html", ".json"):
        dialog.get_by_text(suffix, exact=True).click()
        screen.settle()
        with page.expect_download() as download:
            screen.click("Download", dialog)
        assert download.value.suggested_filename.endswith(suffix)
    values = json.loads(download.value.path().read_bytes())["snapshots"][-1]["values"]
    assert values["llm_calls"]["$type"] == "redacted" and "sk-Abc" in said(values)[0]


def downloaded(screen, dialog):
    with screen.page.expect_download() as download:
        screen.click("Download", dialog)
    return everything_in(download.value.path(), Path(download.value.suggested_filename).suffix)


def export_dialog(screen, run):
    screen.open(run)
    screen.click("Share ▾")
    screen.click("Export…")
    dialog = screen.page.get_by_role("dialog")
    expect(screen.button("Download", dialog)).to_be_visible()
    return dialog


def test_a_download_matches_the_choices_on_screen_before_the_server_has_seen_them(screen):
    page, held, holding = screen.page, [], []

    def connect(socket):
        server = socket.connect_to_server()
        socket.on_message(lambda message: held.append((server, message)) if holding else server.send(message))

    page.route_web_socket(re.compile("/_stcore/stream"), connect)
    dialog = export_dialog(screen, statereel.run(chain(a=lambda state: {"value": "444-55-6666"}), {}))
    assert "444-55-6666" in downloaded(screen, dialog)
    holding.append(True)
    screen.choose("Redact fields", "value")
    with page.expect_download() as download:
        screen.click("Download", dialog)
        page.wait_for_timeout(200)
        holding.clear()
        for server, message in held:
            server.send(message)
    assert "444-55-6666" not in everything_in(download.value.path(), ".html")
    screen.shows("Redacted value.", dialog)


def test_a_copy_that_stays_is_a_warning_and_can_be_removed_by_its_text(screen):
    run = statereel.run(chain(a=lambda state: {"value": 42, "messages": ["She is 42, and *well*."]}), {})
    dialog = export_dialog(screen, run)
    screen.choose("Redact fields", "value")
    warning = dialog.get_by_test_id("stAlertContentWarning")
    screen.shows('"42". It is in: the field messages from snapshot 1', warning)
    dialog.get_by_label("Also remove this text").fill("42")
    assert "She is [redacted], and *well*." in downloaded(screen, dialog)
    expect(warning).to_have_count(0)


def status(url, path="/", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    try:
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status
    finally:
        connection.close()


SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec_WebSocket_Version": "13",
    "Sec_WebSocket_Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def test_the_app_listens_on_loopback_and_refuses_other_hosts_and_origins(app):
    process = psutil.Process(app.process.pid)
    assert {item.laddr.ip for item in process.net_connections() if item.status == "LISTEN"} == {"127.0.0.1"}
    for path, headers, allowed in (("/", {}, 200), ("/reel/player/app.js", {}, 200), ("/_stcore/stream", SOCKET, 101)):
        assert status(app.url, path, Origin=app.url.rstrip("/"), **headers) == allowed
        for foreign in (
            {"Host": "other.invalid"},
            {"Origin": "http://other.invalid"},
            {"Origin": "http://127.0.0.1:1"},
        ):
            assert status(app.url, path, **headers, **foreign) == 403


def test_a_port_that_is_taken_is_named(app, cli):
    assert "Cannot listen" in cli("serve", "--port", urlsplit(app.url).port, status=2)["error"]["message"]


@pytest.fixture
def shared(home):
    with serving(home, "--host", "0.0.0.0", env={"OPENAI_API_KEY": "the-hosts-own-key"}) as running:
        yield running


def test_beyond_loopback_everything_needs_the_token_and_the_hosts_key_stays_home(shared, visit, server, home):
    run, token = statereel.run("calculator"), urlsplit(shared.url).query
    paths = ["/", "/runs", "/_stcore/health", "/reel/player/app.js", f"/reel/runs/{run.id}"]
    assert {status(shared.url, path + query) for path in paths for query in ("", "?token=wrong", "?token=%C3%A9")} == {
        403
    }
    assert status(shared.url, "/_stcore/stream", **SOCKET) == 403
    assert {status(shared.url, f"{path}?{token}", Host="workshop.invalid") for path in paths} == {200}
    assert status(shared.url, f"/_stcore/stream?{token}", Host="workshop.invalid", **SOCKET) == 101
    screen = visit(shared.url.partition("?")[0])
    screen.page.goto(f"{shared.url}&run={run.id}&at=2")
    screen.is_at(2)
    assert "token" not in screen.page.url
    screen.choose("Model", "OpenAI-compatible endpoint")
    screen.type("Base URL", server.url)
    screen.click("List its models")
    screen.settle()
    screen.choose("Model name", "tiny")
    screen.click("Continue")
    screen.shows("The server heard: 20")
    assert set(server.keys) == {"none"}
    screen.go("Runs")
    screen.page.get_by_role("tab", name="Open a database").click()
    screen.shows("This app is shared")

    shared.process.kill()
    shared.process.wait()
    with serving(home, "--host", "0.0.0.0", port=urlsplit(shared.url).port):
        expect(screen.page.get_by_text("statereel was restarted and has a new token")).to_be_visible(timeout=90_000)


def test_ten_people_keep_their_own_cursor_and_draft_and_every_edit(shared, visit):
    run = statereel.run("calculator")
    people = [visit() for _ in range(10)]
    for n, person in enumerate(people):
        person.page.goto(f"{shared.url}&run={run.id}&at={n % 4}")
        person.click("+ Append")
        person.type("Content", f"from {n}")
    for person in people:
        person.click("Apply", person.editor)
    for n, person in enumerate(people):
        person.is_at(n % 4 + 1)
        person.shows(f"from {n}", person.cards.last)
        assert said(last(statereel.load(person.run)))[n % 4 + 1 :] == [f"from {n}"]


def test_a_run_plays_in_a_real_jupyter_notebook(visit, tmp_path):
    source = "import statereel\nawait statereel.arun('calculator')"
    cell = {"cell_type": "code", "id": "a", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    (tmp_path / "a.ipynb").write_text(
        json.dumps({"cells": [cell], "metadata": kernel, "nbformat": 4, "nbformat_minor": 5})
    )
    port = free_port()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=t"]
    private = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")}
    with subprocess.Popen(
        [sys.executable, "-m", "notebook", *options], cwd=tmp_path, env=os.environ | private
    ) as jupyter:
        try:
            until(lambda: list(tmp_path.glob("JUPYTER_DATA_DIR/runtime/jpserver-*.json")))
            page = visit(ignored="/static/notebook/").page  # Jupyter's own script errors
            page.goto(f"http://127.0.0.1:{port}/notebooks/a.ipynb?token=t")
            expect(page.locator(".jp-KernelName")).to_contain_text("Python 3")
            page.locator(".jp-Cell .cm-content").first.click()
            page.wait_for_timeout(1500)
            page.keyboard.press("Shift+Enter")
            frame = page.frame_locator("iframe[title=statereel]")
            expect(frame.locator("[data-message-id]")).to_have_count(4, timeout=90_000)
            frame.get_by_role("slider").press("ArrowLeft")
            expect(frame.locator("[data-message-id]")).to_have_count(3)
        finally:
            for process in (*psutil.Process(jupyter.pid).children(recursive=True), jupyter):
                process.kill()
