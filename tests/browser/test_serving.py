"""The app on other addresses, and behind a real TLS proxy."""

import json
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import statereel
from tests.support.app import serving
from tests.support.browser import Screen
from tests.support.graphs import said
from tests.support.proxy import tls_proxy
from tests.support.requirements import free_port


def test_another_loopback_address_shows_the_app(browser, home):
    with serving(home, "--host", "127.0.0.2") as app, browser.new_context() as context:
        assert urlsplit(app.url).hostname == "127.0.0.2" and "token" not in app.url
        screen = Screen(context.new_page(), app.url).open(statereel.run("calculator"))
        screen.shows("12 plus 8 is 20.", screen.cards.last)


@pytest.mark.parametrize("flag", ["--host", "--public-url"])
def test_all_of_it_works_behind_the_manuals_tls_proxy(visit, home, tmp_path, flag):
    port, app_port = free_port(), free_port()
    public = f"https://127.0.0.1:{port}/"
    with (
        serving(home, flag, "0.0.0.0" if flag == "--host" else public, port=app_port) as app,
        tls_proxy(tmp_path / "nginx", port, app_port),
    ):
        link = f"{public}?{urlsplit(app.url).query}"
        assert flag == "--host" or app.url == link
        screen = visit(public, ignore_https_errors=True)
        page, addresses = screen.page, []
        assert page.request.get(public).status == page.request.get(f"http://127.0.0.1:{app_port}/").status == 403
        page.on("request", lambda request: addresses.append(request.url))
        page.on("websocket", lambda socket: addresses.append(socket.url))
        page.goto(link)
        expect(screen.slider).to_be_visible()
        [cookie] = [item for item in page.context.cookies() if item["name"].startswith("statereel")]
        assert cookie["secure"] and cookie["httpOnly"] and "token" not in page.url

        screen.type("Prompt", "3 plus 4")
        screen.click("Run")
        screen.shows("3 plus 4 is 7.", screen.cards.last)
        screen.slider.press("ArrowLeft")
        screen.click("Edit", screen.cards.nth(2))
        screen.type("Content", "21")
        screen.click("Apply and continue")
        screen.shows("3 plus 4 is 21.", screen.cards.last)

        screen.click("Share ▾")
        screen.click("Copy a link to this moment")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied.startswith(f"{public}?run={screen.run}&at=") and "token" not in copied
        page.goto(copied)
        screen.shows("3 plus 4 is 21.", screen.cards.last)

        screen.settle()
        screen.click("Share ▾")
        screen.click("Export…")
        dialog = page.get_by_role("dialog")
        dialog.get_by_text(".json", exact=True).click()
        screen.settle()
        with page.expect_download() as download:
            screen.click("Download", dialog)
        assert said(json.loads(download.value.path().read_bytes())["output"])[-1] == "3 plus 4 is 21."

        page.goto(f"{public}runs")
        page.get_by_role("tab", name="Open a file").click()
        large = [{"role": "user", "content": "Uploaded"}, {"role": "assistant", "content": "word " * 300_000}]
        with page.expect_response(lambda response: "upload_file" in response.url) as upload:
            page.locator("input[type=file]").set_input_files(
                {"name": "chat.json", "mimeType": "application/json", "buffer": json.dumps(large).encode()}
            )
        assert upload.value.ok
        reached = {urlsplit(address)[:2] for address in addresses if not address.startswith(("blob:", "data:"))}
        assert reached == {("https", f"127.0.0.1:{port}"), ("wss", f"127.0.0.1:{port}")}


@pytest.mark.parametrize(("url", "told"), [("reel.invalid", "not a web address"), ("https://a.invalid/reel", "path")])
def test_a_public_url_that_cannot_work_is_refused(cli, url, told):
    assert told in cli("serve", "--public-url", url, status=2)["error"]["message"]


def test_the_first_page_needs_no_pandas_and_has_its_modules_fetched_early(visit, tmp_path):
    program, imports = (sys.executable, "-X", "importtime", "-m", "statereel"), tmp_path / "imports"
    with imports.open("w") as log, serving(tmp_path / "data", program=program, stderr=log) as app:
        screen = visit(app.url)
        front = screen.page.goto(app.url).text()
        screen.shows("12 plus 8 is 20.", screen.cards.last)
    assert 'src="/reel/player/app.js"' in front and 'src="/static/js/BidiComponent.' in front
    imported = {line.rpartition("|")[2].strip() for line in imports.read_text().splitlines()}
    assert "streamlit" in imported and not imported & {"pandas", "numpy", "scipy", "langgraph"}
