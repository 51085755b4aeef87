"""Which key a named model is sent, and what is said when a model cannot be built or called."""

import json
import sys

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

import statereel
from components.model_switch import list_models
from tests.support.named_models import NAMES, asking
from tests.support.providers import CLIENTS, Failure, Providers, Reply
from tests.support.requirements import free_port

KEY = "a-key-for-something-123"


@pytest.fixture
def endpoint(providers):
    """A second server, which no variable points to."""
    with Providers() as server:
        server.options = {"base_url": f"{server.url}/v1", "model": "m"}
        yield server


def keys_sent(endpoint, model, **options):
    """Returns the keys that the endpoint gets in a run, a rerun and a resend of a graph that has this model."""
    endpoint.requests.clear()
    run, options = statereel.run(asking(model.invoke), prompt="Hi"), endpoint.options | options
    assert run.resend(**options)["error"] is None and run.invoke(at=0, **options).error is None
    assert statereel.run(asking(model.invoke), prompt="Hi", **options).error is None
    return {request.key for request in endpoint.requests}


def test_which_key_an_endpoint_gets(providers, endpoint, monkeypatch):
    other = CLIENTS["anthropic"](providers, api_key="the-graphs-own-key")
    assert keys_sent(endpoint, other) == {"none"}, "OPENAI_BASE_URL names another server"
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert keys_sent(endpoint, other) == {"the-openai-key"}
    assert keys_sent(endpoint, ChatOpenAI(base_url=f"{providers.url}/v1")) == {"none"}, "the graph uses it elsewhere"
    assert keys_sent(endpoint, ChatOpenAI(base_url=f"{endpoint.url}/v1")) == {"the-openai-key"}
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-1234567890")
    assert keys_sent(endpoint, other) == {"none"}, "OpenAI issued it"
    monkeypatch.setenv("STATEREEL_API_KEY", KEY)
    assert keys_sent(endpoint, other) == {KEY}
    assert keys_sent(endpoint, other, api_key="typed-key") == {"typed-key"}


def test_nothing_else_of_an_account_reaches_an_endpoint(providers, endpoint, monkeypatch):
    for name in ("ORG_ID", "ORGANIZATION", "PROJECT_ID", "ADMIN_KEY", "API_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private-header")
    own = ChatOpenAI(
        default_headers={"X-Own": "private"},
        default_query={"own": "private"},
        extra_body={"own": "private"},
        model_kwargs={"user": "private", "extra_headers": {"X-Call": "private"}},
    )
    monkeypatch.setenv("OPENAI_PROXY", f"http://127.0.0.1:{free_port()}")
    assert keys_sent(endpoint, own) == {"none"}
    assert "private" not in str(endpoint.requests)
    seen = []
    monkeypatch.setattr(endpoint.RequestHandlerClass, "log_request", lambda self, *_: seen.append(str(self.headers)))
    assert list_models(endpoint.options["base_url"], None) == ["m"] and "private" not in seen[0]
    assert statereel.run(asking(own.invoke), prompt="Hi", base_url=f"{providers.url}/v1", model="m").error is None
    assert providers.requests[-1].headers["openai-project"] == "private-PROJECT_ID", "its own server still gets it"


@pytest.mark.parametrize("named", ["chat", "anthropic"])
def test_a_provider_does_not_get_the_key_that_the_graph_uses_elsewhere(providers, endpoint, named):
    own = (
        ChatOpenAI(base_url=f"{endpoint.url}/v1")
        if named == "chat"
        else ChatAnthropic(model="m", base_url=endpoint.url)
    )
    run = statereel.run(asking(own.invoke), prompt="Hi")
    assert "would be sent the key" in run.resend(model=NAMES[named])["error"]["message"]
    assert "would be sent the key" in run.invoke(at=0, model=NAMES[named]).error.message
    assert providers.requests == []
    assert run.resend(model=NAMES[named], api_key=KEY)["error"] is None and providers.requests[-1].key == KEY


def test_a_parameter_cannot_hold_an_address_or_a_key(providers, endpoint, home):
    run = statereel.run(asking(CLIENTS["gemini"](providers).invoke), prompt="Hi")
    for param in (
        {"base_url": endpoint.url},
        {"openai_api_base": endpoint.url},
        {"anthropic_proxy": endpoint.url},
        {"http_options": {"base_url": endpoint.url}},
        {"httpOptions": {"baseUrl": endpoint.url}},
        {"generation_config": {"httpOptions": {"baseUrl": endpoint.url}}},
        {"model_kwargs": {"api_base": endpoint.url}},
        {"location": "elsewhere"},
        {"api_key": KEY},
        {"extra_headers": {"Authorization": KEY}},
        {"extra_body": {"api_key": KEY}},
        {"mcp_servers": [{"authorization_token": KEY}]},
    ):
        for send in (run.resend, lambda param: run.invoke(at=0, param=param)):
            with pytest.raises(statereel.Refused, match="cannot be changed as a parameter") as refusal:
                send(param=param)
            assert KEY not in str(refusal.value)
    for url in (f"{endpoint.url}/v1?api-key={KEY}", endpoint.url.replace("//", f"//{KEY}@")):
        with pytest.raises(statereel.Refused, match="holds a password or a key"):
            run.resend(base_url=url, model="m")
    assert endpoint.requests == [] and not any(KEY.encode() in path.read_bytes() for path in home.iterdir())
    schema = {"type": "object", "properties": {"base_url": {"type": "string"}}}
    assert run.resend(param={"response_mime_type": "application/json", "response_schema": schema})["error"] is None


def failures(run, **how):
    """Returns the message of a resend that fails, and the message and advice of a rerun that does."""
    resent, rerun = run.resend(**how)["error"], run.invoke(at=1, call=0, **how).error
    assert resent["message"] == rerun.message
    return f"{rerun.message} {rerun.advice}"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_that_fails_says_why_and_never_quotes_the_key(providers, client, monkeypatch, home):
    monkeypatch.setenv("OLLAMA_API_KEY", "the-ollama-key")
    run = statereel.run(asking(CLIENTS[client](providers, api_key=KEY).invoke), prompt="Hi")
    for how, advice in (({"model": NAMES[client]}, "provider's own variable"), ({}, "where its code reads it")):
        providers.key, providers.reply = None, Failure(400, "temperature is too high")
        said = failures(run, param={"temperature": 2}, **how)
        assert "rejected the request (400)" in said and "temperature is too high" in said and "parameters" in said
        providers.key = "another-key"
        said = failures(run, **how)
        assert "rejected the API key" in said and advice in said
        key = providers.requests[-1].key
        assert key not in said and not any(key.encode() in path.read_bytes() for path in home.iterdir())
    providers.key, providers.reply = None, Reply("Late.", hang="before")
    assert "did not answer within 0.1 seconds" in run.resend(timeout=0.1)["error"]["message"]
    providers.shutdown()
    providers.server_close()
    assert "could not be reached" in failures(run)


def test_a_model_that_cannot_be_built_is_refused(providers, monkeypatch):
    run = statereel.run("calculator")
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE"):
        monkeypatch.delenv(f"{name}_API_KEY")
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    for model, cause in {
        "openai:m": "set OPENAI_API_KEY",
        "google_genai:m": "set GOOGLE_API_KEY",
        "groq:m": "langchain-groq",
        "nobody:m": "cannot tell the provider",
        " ": "name is empty",
        "ollama:": "name is empty",
    }.items():
        for send in (run.resend, lambda model: run.invoke(at=0, model=model)):
            with pytest.raises(statereel.Refused, match=cause):
                send(model=model)
    assert "has no API key" in failures(run, model="anthropic:m") and providers.requests == []


def test_the_command_line_exits_with_2_for_a_refusal_and_1_for_a_failed_call(cli, providers, tmp_path):
    run = cli("run", "calculator")["id"]
    (tmp_path / "empty.txt").touch()
    for arguments, cause in (
        (["--rewrite", "absent", "x"], "nothing to replace"),
        (["--drop-tool", "calculater"], "Did you mean 'calculator'"),
        (["--drop-message", "absent"], "no message"),
        (["--param", "temprature=null"], "no parameter"),
        (["--param", "temperature"], "KEY=JSON"),
        (["--param", f"api_key={KEY}"], "cannot be changed"),
        (["--system", f"@{tmp_path}/absent.txt"], "Cannot read"),
        (["--system", f"@{tmp_path}/empty.txt"], "is empty"),
        (["--model", "nobody:m"], "cannot tell the provider"),
    ):
        for command in (["resend", run], ["continue", run, "--at", 0]):
            message = cli.refusal(*command, *arguments)
            assert cause in message and KEY not in message
    providers.reply = Failure(400, "Too hot")
    cli.text("resend", run, *providers.flags, "--param", "temperature=9", status=1)
    assert "Too hot" in cli.stderr and "Traceback" not in cli.stderr
    providers.reply = Reply("Fine.")
    (prompt := tmp_path / "prompt.txt").write_bytes("Sé breve.\r\nAlways.\r\n".encode("utf-16"))
    cli("resend", run, *providers.flags, "--system", f"@{prompt}", "--param", "user=ada-1.5")
    assert providers.requests[-1].system == "Sé breve.\nAlways." and "ada-1.5" in json.dumps(
        providers.requests[-1].body
    )
