"""Prompt text is traced to the project's files."""

import pytest

import statereel
from statereel.project.prompt_sources import ProjectFiles, find_sources
from tests.support.exports import everything_in

AGENT = """from pathlib import Path
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph

def ask(state):
    prompt = f"You are the clerk of {len(state)} small shops, and kind.\\n"
    prompt += (Path(__file__).parents[1] / "prompts" / "rules.md").read_text()
    return {"messages": [FakeListChatModel(responses=["Hi"]).invoke([("system", prompt), *state["messages"]])]}

graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
"""
RULES = "# Rules\n\nNever waive a late fee.\n\nAlways name the branch office.\n"


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "source", "text", "line"),
    [
        (
            "a.py",
            'x = 1\nP = ("Answer in plain words, "\n  "and name sources.")',
            "Answer in plain words, and name sources.",
            2,
        ),
        ("a.py", "P = 'Be kind to all.\\nDon\\'t ever guess a price.'", "Don't ever guess a price.", 1),
        ("a.py", '\nP = "Be brief."', "Be brief.", 2),
        ("a.yaml", "name: x\nsystem: You help {{ user }} with tax forms today", "You help Ann with tax forms today", 2),
        ("a.txt", "\n\n你是一个图书馆助手 请用{lang}回答。", "你是一个图书馆助手 请用中文回答。", 3),
        ("a.py", "# one of the things", "This is one of the things that a long prompt might say in passing.", None),
        ("env/lib/a.py", 'P = "Never waive a late fee."', "Never waive a late fee.", None),
        (".hidden/a.py", 'P = "Never waive a late fee."', "Never waive a late fee.", None),
    ],
)
def test_forms_of_source(tmp_path, name, source, text, line):
    make(tmp_path, {name: source, "env/pyvenv.cfg": ""})
    [found] = find_sources(ProjectFiles(tmp_path), [[text]])
    assert [(item["file"], item["line"]) for item in found] == ([(name, line)] if line else [])


def test_a_run_links_to_its_project_and_a_run_from_a_file_does_not(tmp_path, monkeypatch):
    make(
        tmp_path / "shop", {"pyproject.toml": "", "app/agent.py": AGENT, "prompts/rules.md": RULES, "tests/a.md": RULES}
    )
    monkeypatch.chdir(tmp_path)
    run = statereel.run("shop/app/agent.py:graph", prompt="Never waive a late fee.")
    prompt, question = run.request()["parts"]
    found = [(item["start"], item["end"], item["file"], item["line"]) for item in prompt["sources"]]
    assert found == [(0, 1, "app/agent.py", 6), (3, 6, "prompts/rules.md", 3)]
    assert question["sources"] == []
    run.export(tmp_path / "run.html")
    page = everything_in(tmp_path / "run.html")
    assert "prompts/rules.md" in page and str(tmp_path) not in page
    run.export(tmp_path / "run.reel")
    assert statereel.load(str(tmp_path / "run.reel")).request()["parts"][0]["sources"] == []
