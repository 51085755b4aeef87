"""The Runs page: choosing threads, finding them again, and deleting."""

import re
import secrets

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

import statereel
from statereel.demos import calculator
from statereel.model.records import Outcome
from statereel.storage import Store
from tests.support.postgres import PASSWORD

SOURCE = "Path of a SqliteSaver file or a trace file, a postgresql:// URL, or an Agent Server's address"


def ask(saver, thread, prompt):
    graph, config = calculator.graph().copy({"checkpointer": saver}), {"configurable": {"thread_id": thread}}
    graph.invoke({"messages": [prompt]}, config)
    return graph, config


def tab(screen, name):
    screen.page.get_by_role("tab", name=name).click()
    screen.settle()


def open_first_thread(screen, search):
    screen.type("Search threads", search)
    expect(screen.page.locator("tbody [role=row]")).to_have_count(1)
    screen.tick_row(0)
    screen.click("Open the chosen threads")


def test_an_upload_lists_its_threads_and_the_chosen_one_is_found_by_its_id(screen, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "app.db")) as saver:
        for n in range(3):
            ask(saver, f"wombat-{n}", f"{n} plus 100")
    tab(screen.open(page="runs"), "Open a file")
    screen.page.locator("input[type=file]").set_input_files(tmp_path / "app.db")
    screen.has_cell("wombat-2")
    open_first_thread(screen, "bat-1")
    screen.shows("1 plus 100 is 101.", screen.cards.last)
    screen.open(page="runs").type("Filter", "WOMBAT")
    screen.shows("1 run.")
    screen.has_cell("wombat-1")


def test_a_path_is_shown_and_remembered_and_a_fork_opens_on_its_current_line(screen, tmp_path):
    path = str(tmp_path / "app.db")
    with SqliteSaver.from_conn_string(path) as saver:
        graph, config = ask(saver, "forked", "1 plus 2")
        result = list(graph.get_state_history(config))[1]
        forged = result.values["messages"][-1].model_copy(update={"content": "99"})
        graph.invoke(None, graph.update_state(result.config, {"messages": [forged]}, as_node="tools"))
    tab(screen.open(page="runs"), "Open a database")
    screen.type(SOURCE, f'"{path}"')
    open_first_thread(screen, "fork")
    screen.shows("1 plus 2 is 99.", screen.cards.last)
    tab(screen.open(page="runs"), "Open a database")
    expect(screen.page.get_by_label(SOURCE)).to_have_value(path)
    expect(screen.page.get_by_label(SOURCE)).to_have_attribute("type", "text")
    screen.has_cell("forked")


def test_only_the_password_of_a_url_is_hidden(screen, postgres, app_home):
    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        ask(saver, "kept", "1 plus 2")
    tab(screen.open(page="runs"), "Open a database")
    screen.type(SOURCE, postgres)
    screen.has_cell("kept")
    screen.go("Reducers")
    screen.go("Runs")
    tab(screen, "Open a database")
    screen.has_cell("kept")
    password = screen.page.get_by_label("Password", exact=True)
    expect(screen.page.get_by_label(SOURCE)).to_have_value(postgres.replace(f":{PASSWORD}", ""))
    expect(password).to_have_attribute("type", "password")
    screen.type(SOURCE, postgres.replace(f":{PASSWORD}", "") + "?application_name=other")
    expect(password).to_have_value("")
    screen.shows("no password supplied")
    screen.type("Password", PASSWORD)
    screen.has_cell("kept")
    assert not any(PASSWORD.encode() in path.read_bytes() for path in app_home.iterdir() if path.is_file())


def test_a_running_run_does_not_hold_up_deleting_the_others(screen):
    oldest, running, newest = (statereel.run("calculator", prompt=f"{n} plus 1 numbat") for n in range(3))
    with Store() as store:
        store.set_outcome(store.load(running.id), Outcome("running"))
    screen.open(page="runs").type("Filter", "numbat")
    screen.shows("3 runs.")
    for row in range(3):
        screen.tick_row(row)
    screen.click("Delete…")
    screen.click("Delete for good")
    screen.shows(f"Deleted {newest.id}, {oldest.id}.")
    screen.shows(f"Not deleted: Run {running.id} is still running")
    screen.shows("1 run.")
    with Store() as store:
        store.set_outcome(store.load(running.id), Outcome("done"))


def test_the_size_of_the_data_folder_is_shown_and_falls_when_runs_go(screen, home):
    def shown():
        text = screen.page.get_by_text("The data folder takes").inner_text()
        number, unit = re.search(r"takes ([\d.]+) (kB|MB)", text).groups()
        return float(number) * {"kB": 1e3, "MB": 1e6}[unit]

    statereel.run("qa", prompt="bilby")
    statereel.run("qa", prompt=f"bilby {secrets.token_hex(1_000_000)}")
    screen.open(page="runs").type("Filter", "bilby")
    screen.shows("2 runs.")
    full = shown()
    assert 2e6 < full == pytest.approx((home / "runs.sqlite").stat().st_size, rel=0.05)
    screen.tick_row(0)
    screen.click("Delete…")
    screen.click("Delete for good")
    screen.shows("1 run.")
    assert shown() < full - 1.5e6
