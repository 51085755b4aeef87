"""calculator on a real model. docs/models.md says how to turn this on."""

import os

import pytest

from statereel.model_list import list_models
from statereel.store import Store
from tests.support.graphs import said
from tests.support.llama import llama_server


@pytest.mark.skipif(not os.environ.get("STATEREEL_REAL_MODEL"), reason="downloads a model: set STATEREEL_REAL_MODEL=1")
def test_a_real_model_calls_the_tool_and_believes_an_edited_result(cli, tmp_path):
    with llama_server(tmp_path) as url:
        assert list_models(url, None) == ["smollm2"]
        run = cli("run", "calculator", "--base-url", url, "--model", "smollm2", "--temperature", 0, "--max-tokens", 60)
        _, request, result, answer = run["output"]["messages"]
        assert [(call["name"], call["args"]) for call in request["tool_calls"]] == [("calculator", {"a": 12, "b": 8})]
        assert result["content"] == "20" and "20" in answer["content"]
        with Store() as store:
            assert store.load(run["id"]).snapshots[1].tasks[0].calls[0].usage["output_tokens"] > 0
        branch = cli("edit", run["id"], "--at", 2, "--replace", result["id"], "21")
        assert "21" in said(cli("continue", branch["id"])["output"])[-1]
