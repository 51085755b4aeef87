"""The stored form of a request and a response: no credential is in it, and all else is."""

import json
from base64 import b64encode
from urllib.parse import quote, quote_plus, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statereel.codec.http_messages import (
    WITHHELD,
    holds_withheld,
    request_data,
    response_data,
    response_from,
    without_credentials,
)
from statereel.compat.http import Request, Response

URL = "http://shop.test/"
RANDOM = "AIzaSyD9x7Qk2LmN4pR8"
FORM, JSON = "application/x-www-form-urlencoded", "application/json"


def request(url=URL, body="", kind=None, **headers):
    pairs = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return Request("POST", url, pairs + ([("Content-Type", kind)] if kind else []), body.encode())


def stored(body="", headers=(), to=None):
    return response_data(Response(200, "OK", list(headers), body.encode()), to or request())


@pytest.mark.parametrize(
    "name", ["api_key", "apiKey", "X-API-Key", "client_secret", "password", "Authorization", "accessToken", "token"]
)
def test_any_text_under_a_credentials_name_goes(name):
    assert without_credentials({"a": [{name: "x"}], name: ""}) == {"a": [{name: WITHHELD}], name: ""}
    assert request_data(request(f"{URL}?{name}=x&b=2"))["url"] == f"{URL}?{name}={WITHHELD}&b=2"
    assert request_data(request(body=f"{name}=x)&b=%C3%A9", kind=FORM))["form"] == [[name, WITHHELD], ["b", "é"]]
    assert request_data(request(body=json.dumps({name: "x"}), kind=JSON))["json"] == {name: WITHHELD}
    assert request_data(request(**{name: "x"}))["headers"] == {}
    assert stored(headers=[(name, "x")])["headers"] == [[name, WITHHELD]]


@pytest.mark.parametrize("name", ["tokens", "credentials", "auth", "apiKeys"])
def test_what_looks_random_in_an_object_with_a_credentials_name_goes(name):
    def body(secret):
        held = {
            "type": "bearer",
            "until": "2026-01-01T00:00:00Z",
            "count": 3,
            "access": secret,
            "refresh": {"v": secret},
        }
        return {name: held, "order": RANDOM + "0"}

    assert json.loads(stored(json.dumps(body(RANDOM)))["text"]) == body(WITHHELD)
    assert request_data(request(body=json.dumps(body(RANDOM)), kind=JSON))["json"] == body(WITHHELD)


@pytest.mark.parametrize(
    "template",
    [
        '{ "a" : 1.50,\n  "token" : "§" }',
        '{"secret": ["§", "§"]}',
        '{"n": 1}\n{"api_key": "§"}\n',
        'event: x\ndata: {"access_token":"§"}\n\n',
        r'{"arguments": "{\"password\": \"§\"}"}',
        '{"next": "https://a.test/?page=2&sig=§"}',
        '{"cut": 1, "password": "§',
        "access_token=§&scope=all",
        "See [this](https://a.test/?X-Amz-Signature=§).",
        '<a href="/x?a=1&amp;token=§">',
        '<r><w:Password kind="text">§</w:Password><SessionToken><![CDATA[§]]></SessionToken></r>',
        "<r apiKey='§' secret=\"§\" b='2'/>",
        '<input name="csrf_token" type="hidden" value="§">',
        '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n§\r\n--b--\r\n',
    ],
)
def test_only_the_value_is_replaced(template):
    data = stored(template.replace("§", "pw"))
    assert data["text"] == template.replace("§", WITHHELD) and data["withheld"]
    assert stored(data["text"]) == data


@pytest.mark.parametrize(
    "text",
    [
        r'{"url": "https:\/\/a.test\/?a=1\u0026token=hidden"}',
        r'{"password": "a\"hidden"}',
        "https://a.test/?next=" + quote("https://b.test/?token=hidden", safe=""),
        "https://a.test/?next=https://b.test/?token=hidden",
        "postgres://me:hidden@db.test/x and https://hidden@a.test",
        '[{"token": "a", "logprob": -1}, {"token": "hidden"}]',
    ],
)
def test_a_credential_is_found_inside_other_text(text):
    assert "hidden" not in str([stored(text), request_data(request(body=text)), without_credentials(text)])


@pytest.mark.parametrize(
    "value",
    [
        {"max_tokens": 5, "total_tokens": "7", "next_page_token": RANDOM, "continuationToken": RANDOM},
        {"idempotency_key": RANDOM, "object_key": RANDOM, "key": "color", "signature": RANDOM, "author": "me"},
        {"content": [{"token": "}", "bytes": [125], "logprob": -0.1}, {"logprob": -2, "token": "a"}]},
        {"properties": {"password": {"type": "string"}}, "required": ["password", "name"]},
        {"url": f"{URL}?key=color&pageToken={RANDOM}&token=&a=b%20c", "git": "ssh://git@a.test/x"},
        {"url": f"{URL}?key=reports/2024/summary.pdf", "text": "Type <password> and <b>go</b>"},
    ],
)
def test_ordinary_data_stays(value):
    assert without_credentials(value) == value
    assert request_data(request(body=json.dumps(value), kind=JSON))["json"] == value
    data = stored(json.dumps(value), [("Access-Control-Allow-Credentials", "true")])
    assert data["text"] == json.dumps(value) and "withheld" not in data


def test_a_urls_credentials_go():
    url = request_data(request(f"http://me:pw@shop.test/a@b?key={RANDOM}"))["url"]
    assert url == f"http://{WITHHELD}@shop.test/a@b?key={WITHHELD}"
    [[_, location]] = stored(headers=[("Location", "http://me:pw@shop.test/?sig=1#access_token=2")])["headers"]
    assert urlsplit(location).hostname == "shop.test" and location.endswith(f"sig={WITHHELD}#access_token={WITHHELD}")


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("sid=a=; Path=/", f'sid="{WITHHELD}"; Path=/'),
        ("bare", f'"{WITHHELD}"'),
        ("sid=; Max-Age=0", "sid=; Max-Age=0"),
        ('sid=""', 'sid=""'),
    ],
)
def test_a_cookie_keeps_its_name(sent, kept):
    assert stored(headers=[("Set-Cookie", sent)])["headers"] == [["Set-Cookie", kept]]


@pytest.mark.parametrize(
    "asked",
    [
        request(Authorization="Bearer s3cr3t/value+and+more"),
        request(Authorization="Basic " + b64encode(b"me:s3cr3t/value+and+more").decode()),
        request(f"{URL}?api_key={quote_plus('s3cr3t/value+and+more')}"),
        request(body='{"password": "s3cr3t/value+and+more"}'),
    ],
)
def test_what_a_server_repeats_goes(asked):
    secret = "s3cr3t/value+and+more"
    body = json.dumps(f"Bad: {secret}").replace("/", "\\/") + f" {secret} {quote_plus(secret)}"
    assert "s3cr3t" not in str(stored(body, [("X-Seen", secret)], to=asked))


def test_a_cookies_value_goes_from_the_body_and_its_path_stays():
    data = stored(f"{RANDOM} /api/v2/order_summaries", [("Set-Cookie", f"sid={RANDOM}; Path=/api/v2/order_summaries")])
    assert data["text"] == f"{WITHHELD} /api/v2/order_summaries"


def test_the_value_of_a_variable_goes_wherever_it_stands(monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "123:abcdef")
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    assert request_data(request(f"{URL}bot123%3Aabcdef/postgres"))["url"] == f"{URL}bot{WITHHELD}/postgres"
    assert without_credentials(["It was 123:abcdef"]) == [f"It was {WITHHELD}"]


def test_requests_that_ask_the_same_are_equal():
    def asking(secret, noise):
        headers = {"User-Agent": noise, "X-Stainless-Os": noise, "X-Request-Id": noise, "Idempotency-Key": noise}
        body = f'--{noise}\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--{noise}--\r\n'
        url = f"{URL}{quote(secret)}?key={quote_plus(secret)}"
        kind = f"multipart/form-data; boundary={noise}"
        return request_data(request(url, body, kind, Authorization=f"Bearer {secret}", **headers))

    assert asking(RANDOM, "one") == asking(RANDOM[::-1], "two") == asking(WITHHELD, "three")


def test_requests_that_differ_are_not():
    unread = Request("POST", URL, [], None)
    forms = [request(body=body, kind=FORM) for body in ("a=%FF", "a=%FE", "a=1&a=2", "a=2&a=1", "a", "a=")]
    others = [request(), request(Accept="a"), request(Accept="b"), request(body="NaN", kind=JSON), unread]
    data = [json.dumps(request_data(each), allow_nan=False) for each in forms + others]
    assert len(set(data)) == len(data) and request_data(unread)["unread"]


@given(st.binary() | st.text().map(str.encode), st.booleans(), st.booleans())
def test_a_response_comes_back_byte_for_byte(body, is_whole, is_too_large):
    response = Response(418, "Teapot", [("A", "1"), ("A", "2")], body, is_whole, is_too_large)
    assert response_from(json.loads(json.dumps(response_data(response, request())))) == response


@pytest.mark.parametrize(
    "asked",
    [
        request(URL + quote(quote_plus(WITHHELD))),
        request(Authorization=f"Bearer {WITHHELD}"),
        request(Authorization="Basic " + b64encode(f"me:{WITHHELD}".encode()).decode()),
        request(body=json.dumps({"a": WITHHELD})),
        request(body=f"a={quote_plus(WITHHELD)}"),
    ],
)
def test_the_placeholder_is_noticed_however_it_is_quoted(asked):
    assert holds_withheld(asked) and not holds_withheld(request(Authorization="Basic é"))


REPETITIVE = ['\\"', '"token":"', '"token":[', "?a=", "?key=", "=%25", "://", "<token ", "<token>", "; name=", " ", "a"]


@pytest.mark.parametrize("piece", REPETITIVE)
def test_a_long_repetitive_body_does_not_hang(piece):
    stored('<@="' + piece * (300_000 // len(piece)))
