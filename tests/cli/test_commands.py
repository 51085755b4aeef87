"""The commands, their JSON and their exit statuses."""

import json
import re
import subprocess
import sys

import pytest
import typer.main

from statereel import __version__
from statereel.cli import app, execute
from statereel.demos import DEMO_NAMES
from tests.support.graphs import ONE_NODE, said
from tests.support.paths import ROOT


def command(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=120)


def test_the_json_of_a_run(cli):
    run = cli("run", "calculator", "--prompt", "What is 2 plus 3?")
    expected = {"graph": "calculator", "parent": None, "thread": None, "status": "done", "context": {}, "error": None}
    assert expected.items() <= run.items() and run["interrupts"] == [] and said(run["output"])[-1] == "2 plus 3 is 5."
    result = run["output"]["messages"][2]
    assert {"type", "id", "content", "name", "tool_call_id", "additional_kwargs"} <= result.keys()
    change = {"field": "messages", "reducer": "add_messages", "writes": [{"node": "tools", "value": [result]}]}
    assert run["snapshots"][2] == {
        "index": 2,
        "path": [],
        "task": None,
        "source": "step",
        "nodes": ["tools"],
        "next": ["model"],
        "changes": [change | {"added": [result["id"]], "replaced": [], "removed": []}],
        "pending": [],
    }
    assert cli("show", run["id"]) == run
    assert {"id": run["id"], "graph": "calculator", "status": "done"}.items() <= cli("runs")[0].items()


def test_show_at_has_values_and_both_sides(cli):
    run = cli("run", "counter", "--input", '{"count": 5}')
    first, second = (cli("show", run["id"], "--at", at) for at in (0, -2))
    assert (first["changes"][0]["after"], "before" in first["changes"][0], first["changes"][0]["reducer"]) == (
        5,
        False,
        None,
    )
    assert (second["changes"][0]["before"], second["values"]) == (5, {"count": 1})


def test_edit_and_continue(cli):
    run = cli("run", "calculator")
    result = cli.values(run, 2)["messages"][2]
    preview = cli("edit", run["id"], "--at", 2, "--replace", result["id"], "21", "--dry-run")
    assert preview["values"]["messages"][2] == result | {"content": "21"} and len(cli("runs")) == 1
    branch = cli("edit", run["id"], "--at", 2, "--replace", result["id"], "21")
    assert (branch["parent"], branch["status"]) == ({"run": run["id"], "at": 2}, "paused")
    assert said(cli("continue", branch["id"])["output"])[-1] == "12 plus 8 is 21."
    cli("edit", branch["id"], "--append", "note", "--id", "n")
    assert cli("edit", branch["id"], "--update", '{"messages": [{"type": "remove", "id": "n"}]}')["snapshots"][-1][
        "changes"
    ][0]["removed"] == ["n"]
    assert "has no result" in cli.text("edit", run["id"], "--remove", result["id"])
    assert cli("delete", run["id"]) == {"id": run["id"]}
    assert said(cli("continue", branch["id"], "--at", 1)["output"])[-1] == "12 plus 8 is 20."


def test_continue_reuses_or_changes_the_context(cli, write):
    context = write("context.json", "")
    context.write_bytes('{"user_name": "小红"}\r\n'.encode("utf-16"))
    run = cli("run", "greeter", "--context", f"@{context}")
    assert "小红" in said(cli("continue", run["id"], "--at", 0)["output"])[-1]
    changed = cli(
        "continue", run["id"], "--prompt", "Greet me again", "--id", "mine", "--context", '{"user_name": "Bo"}'
    )
    assert changed["context"] == {"user_name": "Bo"} and changed["output"]["messages"][6]["id"] == "mine"
    assert cli("continue", run["id"], "--at", 0)["context"] == {"user_name": "小红"}


def test_pause_resume_and_pending(cli):
    run = cli("run", "approval")
    assert run["status"] == "paused" and run["interrupts"][0]["value"]["question"]
    assert run["snapshots"][1]["pending"] == [{"node": "review", "writes": {}, "error": None}]
    assert cli("continue", run["id"], "--resume", '"yes"')["status"] == "done"
    assert cli("run", "qa", "--pause-before", "generate")["snapshots"][-1]["next"] == ["generate"]


def test_a_failure_exits_1_and_is_stored(cli):
    run = cli("run", "parallel", status=1)
    assert run["error"]["type"] == "InvalidUpdateError"
    assert [(item["node"], item["writes"]) for item in run["snapshots"][0]["pending"]] == [
        ("first", {"count": 1}),
        ("second", {"count": 1}),
    ]
    assert "Traceback" in cli.text("show", run["id"])
    assert cli("check", run["id"], status=1)[0]["code"] == "conflicting-writes"
    stopped = cli("run", "long-run", "--max-steps", 3, status=1)
    assert (stopped["status"], len(stopped["snapshots"])) == ("stopped", 4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run calculater", "Did you mean 'calculator'"),
        ("run nowhere.py:graph", "no file nowhere.py"),
        ("run calculator --prompt=", "prompt is empty"),
        ("run calculator --input {messages}", "--input is not valid JSON"),
        ("run calculator --input @absent.json", "Cannot read absent.json"),
        ("run calculator --input [1]", "must be a JSON object"),
        ('run calculator --input {"mesages":[]}', "Did you mean 'messages'"),
        ('run calculator --input {"messages":[{"type":"tool","content":"x"}]}', "tool_call_id"),
        ('run long-run --input {"steps":"many"}', "'steps' takes a whole number"),
        ("run greeter --context {}", "needs 'user_name'"),
        ('run greeter --context {"user_name":"a","age":1}', "context key 'age'"),
        ("run qa --pause-before nope", "retrieve, generate"),
        ("run calculator --base-url localhost --model m", "not a web address"),
        ("run calculator --model m", "cannot tell the provider"),
        ("run calculator --max-steps 0", "--max-steps"),
        ("show nope", "Choose from: RUN"),
        ("show RUN --at 9", "0 to 3"),
        ("diff RUN@x RUN", "0 to 3"),
        ("delete nope", "no run 'nope'"),
        ("continue RUN", "Nothing is next"),
        ("continue RUN --resume 1", "not waiting"),
        ("continue RUN --at 1 --graph qa", "no such node"),
        ('continue RUN --input {"messages":[{"type":"remove","id":"x"}]}', "id 'x'"),
        ("edit RUN", "exactly one"),
        ("edit RUN --remove x", "id 'x'"),
        ("edit RUN --replace x y", "id 'x'"),
        ('edit RUN --update {"messages":[{"type":"remove","id":"x"}]}', "id 'x'"),
        ('edit RUN --update {"nope":1}', "no field 'nope'"),
        ("edit RUN --append hi --field nope", "no field 'nope'"),
        ("edit RUN --update [", "not valid JSON"),
        ("export RUN --to out.pdf", ".html, .reel, .py, .json"),
        ("export RUN --to out.json --redact nope", "no field 'nope'"),
        ("export RUN --to absent/out.json", "Cannot write"),
        ("open absent.json", "Cannot read absent.json"),
    ],
)
def test_a_refusal_names_its_cause_and_stores_nothing(cli, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = cli("run", "calculator")
    assert cause.replace("RUN", run["id"]) in cli.refusal(*arguments.replace("RUN", run["id"]).split())
    assert cli("show", run["id"]) == run


def test_text_for_people_stays_text(cli):
    run = cli("run", "calculator", "--prompt", "[bold]x[/bold] \x1b[2J")
    assert "[bold]x[/bold] \\x1b[2J" in cli.text("show", run["id"], "--at", 0)
    assert run["id"] in cli.text("runs") and "calculator" in cli.text("graphs")
    assert [item["name"] for item in cli("graphs")] == DEMO_NAMES


def test_standard_output_is_one_document_even_if_the_graph_prints(write):
    path = write(
        "noisy.py",
        "print('import')\n" + ONE_NODE.format(body="print('python'); os.write(1, b'raw'); os.system('echo shell')"),
    )
    done = command("-m", "statereel", "run", f"{path}:graph", "--input", "{}", "--json")
    assert json.loads(done.stdout)["status"] == "done" and "raw" in done.stderr


def test_version_is_printed_and_listed_in_the_help(capsys):
    assert execute(["--version"]) == 0
    assert capsys.readouterr().out == f"statereel {__version__}\n"
    assert execute(["--help"]) == 0
    assert re.search(r"--version +Show the version", capsys.readouterr().out)


def test_looking_imports_no_langgraph(cli):
    run = cli("run", "calculator")["id"]
    for arguments in (["--help"], ["runs"], ["show", run], ["check", run]):
        done = command("-X", "importtime", "-m", "statereel", *arguments)
        assert done.returncode == 0 and "statereel.storage" in done.stderr
        assert not re.search(r"\b(langgraph|langchain\w*|streamlit)\b", done.stderr)


def test_the_manual_has_every_command_and_flag():
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    for name, item in typer.main.get_command(app).commands.items():
        flags = [flag for parameter in item.params for flag in parameter.opts if flag.startswith("--")]
        assert [word for word in (f"statereel {name}", *flags) if word not in manual] == []
