"""Loading people's code: what is watched, stopping and reloading, names, and advice on variables."""

import json
import os
import sys
import sysconfig
from pathlib import PureWindowsPath

import pytest

import statereel
from statereel.base import user_code
from statereel.model.requests import Describe, Start
from statereel.project.targets import parse_target
from statereel.worker.pool import POOL
from tests.support.graphs import ONE_NODE
from tests.support.kills import until

PLAIN = ONE_NODE.format(body="return {'text': 'ok'}")
HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"


def text_of(cli, target):
    return cli("run", target, "--input", "{}")["output"]["text"]


def test_a_file_read_at_import_is_picked_up_and_the_graphs_own_data_reloads_nothing(cli, write):
    source = HERE + (
        "PROMPT, NOTES, CALLS = (HERE / 'prompt.txt').read_text(), (HERE / 'notes.txt').read_text(), []\n"
        "def work():\n"
        "    CALLS.append((HERE / 'late.txt').read_text())\n"
        "    (HERE / 'notes.txt').write_text(str(CALLS))\n"
        "    return f'{PROMPT} {len(CALLS)}'\n"
    )
    target = write("agent.py", source + ONE_NODE.format(body="return {'text': work()}"))
    write("notes.txt", "")
    write("late.txt", "")
    assert "FileNotFoundError" in cli.refusal("run", target, "--input", "{}")
    write("prompt.txt", "old")
    assert text_of(cli, target) == "old 1"
    write("late.txt", "a node reads this anew each time")
    assert text_of(cli, target) == "old 2"
    write("prompt.txt", "new")
    assert text_of(cli, target) == "new 1"


def test_a_module_that_a_node_imports_is_picked_up(cli, write):
    target = write("agent.py", ONE_NODE.format(body="import late; return {'text': late.WORD}"))
    for word in ("old", "new"):
        write("late.py", f"WORD = {word!r}")
        assert text_of(cli, target) == word


def test_a_refusal_is_kept_until_a_save_or_a_reload(write, tmp_path):
    counting = HERE + "with (HERE / 'imports').open('a') as log: log.write('x')\nimport helper\n"
    target = parse_target(str(write("agent.py", counting + PLAIN)))
    write("helper.py", "def broken(:")
    for _ in range(2):
        with pytest.raises(statereel.Refused, match="SyntaxError"):
            POOL.describe(target)
    assert (tmp_path / "imports").read_text() == "x"
    write("helper.py", "")
    assert POOL.describe(target) == POOL.describe(target)
    assert (tmp_path / "imports").read_text() == "xx"
    POOL.reload(target)
    POOL.describe(target)
    assert (tmp_path / "imports").read_text() == "xxx"


def test_stop_ends_all_that_wait_for_a_hanging_import_and_says_where_it_hung(write, tmp_path):
    hanging = HERE + "import time\n(HERE / 'began').touch(); time.sleep(600)\n"
    target = parse_target(str(write("agent.py", hanging + PLAIN)))
    describing = POOL.load(Describe(target))
    until((tmp_path / "began").exists)
    starting = POOL.submit(Start(target, input={}))
    POOL.stop_loading(target)
    with pytest.raises(statereel.Refused, match=r"(?s)was stopped.*agent\.py, line 4:.*time\.sleep"):
        describing.wait()
    with pytest.raises(statereel.Refused, match="was stopped"):
        starting.wait()
    assert POOL.load(Describe(target)) is describing
    write("agent.py", PLAIN)
    assert POOL.describe(target).graph.node_names()


def test_a_project_with_one_graph_gives_the_run_that_graphs_name(cli, write):
    write("agent.py", PLAIN)
    project = write("langgraph.json", json.dumps({"graphs": {"shop": "./agent.py:graph"}}))
    run = cli("run", project, "--input", "{}")
    assert run["graph"] == "shop"
    write("langgraph.json", json.dumps({"graphs": {"other": "./agent.py:graph", "shop": "./agent.py:graph"}}))
    assert cli("continue", run["id"], "--at", 0)["status"] == "done"


NEEDS = "import os\nKEY = os.environ['SHOP_KEY']\n"
SET = "SHOP_KEY=1"


def advice_for(write, env, files, source=NEEDS + PLAIN):
    for name, text in files.items():
        write(name, text)
    target = write("agent.py", source)
    if env != "no project":
        target = write("langgraph.json", json.dumps({"graphs": {"shop": "./agent.py:graph"}, "env": env}))
    try:
        return statereel.run(target, {}).error.advice
    except statereel.Refused as refusal:
        return str(refusal).splitlines()[-1]


@pytest.mark.parametrize(
    ("env", "files", "told"),
    [
        (None, {".env": SET}, 'does not name that file, so it is not read. Put "env": ".env" in langgraph.json.'),
        (None, {".env": "OTHER=1"}, 'or add it to {folder}.env and put "env": ".env" in langgraph.json.'),
        ("prod.env", {".env": SET, "prod.env": ""}, "Copy the line to {folder}prod.env."),
        ({"SHOP_NAME": "a"}, {".env": SET}, 'Add the variable to "env" in langgraph.json.'),
        ({}, {}, 'or add it to "env" in langgraph.json.'),
        (".env", {".env": ""}, "or add it to {folder}.env."),
        (".env", {}, "langgraph.json names that file, which does not exist."),
        ("no project", {".env": SET}, "at the top of the graph's file."),
        ("no project", {}, "Set the environment variable SHOP_KEY and start statereel again."),
    ],
)
def test_advice_on_a_missing_variable_fits_the_project(write, tmp_path, monkeypatch, env, files, told):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_NAME", "b")  # the project cannot then leave it set
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert advice_for(write, env, files).endswith(told.replace("{folder}", f"{tmp_path}{os.sep}"))


@pytest.mark.parametrize("line", ["import os; os.environ['SHOP_KEY']", "raise ValueError('Set SHOP_API_KEY')"])
def test_a_node_that_lacks_a_variable_gets_the_same_advice(write, line):
    files = {".env": "SHOP_KEY=1\nSHOP_API_KEY=1"}
    assert "does not name that file" in advice_for(write, None, files, ONE_NODE.format(body=line))


def test_following_the_advice_on_a_variable_works(cli, write):
    agent = write("agent.py", NEEDS + PLAIN)
    config = {"graphs": {"shop": "./agent.py:graph"}}
    project, env = write("langgraph.json", json.dumps(config)), write(".env", SET)
    assert '"env": ".env"' in cli.refusal("run", project, "--input", "{}")
    write("langgraph.json", json.dumps(config | {"env": ".env"}))
    assert text_of(cli, project) == "ok"
    call = f"dotenv.load_dotenv({str(env)!r})"
    assert call in cli.refusal("run", agent, "--input", "{}")
    write("agent.py", f"import dotenv\n{call}\n{NEEDS}{PLAIN}")
    assert text_of(cli, agent) == "ok"


def test_the_standard_library_is_not_the_users_whatever_its_case(monkeypatch):
    assert not user_code.is_users_file(json.__file__) and not user_code.is_users_file(pytest.__file__)
    assert user_code.is_users_file(os.path.join(sys.prefix, "library", "agent.py"))
    library = sysconfig.get_path("stdlib", "nt", {"installed_base": "C:/Python311"})
    monkeypatch.setattr(user_code, "PurePath", PureWindowsPath)
    monkeypatch.setattr(user_code, "_LIBRARY_FOLDERS", {library})
    assert not any(user_code.is_users_file(rf"C:\Python311\{name}\json\decoder.py") for name in ("Lib", "lib"))
    assert user_code.is_users_file(r"C:\Users\me\agent.py")
