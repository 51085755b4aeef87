"""The connection to an Agent Server. It goes to that one address, and each way of failing is one message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from langgraph_sdk.client import SyncLangGraphClient

from statereel.errors import Refused

CONNECT_SECONDS, ANSWER_SECONDS = 5.0, 30.0
_ABOUT_AN_ASSISTANT = re.compile(r"/assistants/[^/]+/(graph|schemas)$")
_HOW_TO_GIVE_A_KEY = "with --ask-key, or in the Key box on the Runs page"


def server_name(address: str) -> str:
    """The address, once it is seen to hold nothing secret. Until then no message quotes it."""
    try:
        url = httpx.URL(address.strip())
        is_address = bool(url.host) and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        is_address = False
    if not is_address:
        raise Refused("The address cannot be read. Write it as http://127.0.0.1:2024.")
    if url.userinfo or url.query or url.fragment:
        raise Refused(
            "An Agent Server's address has no user, password, ? or #. Write it as http://127.0.0.1:2024, "
            f"and give a key {_HOW_TO_GIVE_A_KEY}."
        )
    return str(url).rstrip("/")


def _headers(key: str) -> dict[str, str]:
    if not key:
        return {}
    if not key.isascii() or not key.isprintable():
        raise Refused("The key holds a character that no key has, such as a line break. Copy it again.")
    return {"Authorization" if key.lower().startswith("bearer ") else "X-Api-Key": key}


@contextmanager
def connect(name: str, key: str) -> Iterator[SyncLangGraphClient]:
    def check(response: httpx.Response) -> None:
        # A key may read threads and not assistants. The thread then opens with no diagram.
        if response.status_code == 403 and _ABOUT_AN_ASSISTANT.search(response.url.path):
            return
        if response.status_code in (401, 403):
            if key:
                raise Refused(f"{name} refused the key. Check that it is this server's, and may read threads.")
            raise Refused(f"{name} wants a key. Give it {_HOW_TO_GIVE_A_KEY}.")
        if 300 <= response.status_code < 400:
            raise Refused(f"{name} redirects elsewhere, and statereel does not follow. Give the server's own address.")
        if response.is_success and "json" not in response.headers.get("content-type", ""):
            raise not_a_server(name)

    # The SDK's own client would add a key from the environment, and retry for seconds.
    http = httpx.Client(
        base_url=name,
        headers=_headers(key),
        timeout=httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS),
        transport=httpx.HTTPTransport(),
        follow_redirects=False,
        event_hooks={"response": [check]},
    )
    try:
        with http:
            yield SyncLangGraphClient(http)
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise Refused(f"Cannot reach {name}: {error}. Check the address, and that the server is running.") from None
    except httpx.TimeoutException:
        raise Refused(
            f"{name} gave no answer in {ANSWER_SECONDS:g} seconds. Try again when the server is less busy."
        ) from None
    except httpx.HTTPStatusError as error:
        # Its body is not quoted: it may repeat the key.
        status = error.response.status_code
        if status < 500 and status != 429:
            raise not_a_server(name) from None
        reason = httpx.codes.get_reason_phrase(status)
        raise Refused(f"{name} answered {status} {reason}. Try again, or look in the server's log.") from None
    except httpx.RequestError:
        raise Refused(
            f"{name} broke off, or does not speak HTTP. Check the address, and that the server is running."
        ) from None


def not_a_server(name: str) -> Refused:
    return Refused(
        f"{name} does not answer as an Agent Server. Give the API address that langgraph dev prints. "
        "If it is a file, download it and open that."
    )
