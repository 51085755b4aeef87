"""Asks an endpoint for the names of its models."""

from statereel.endpoints import check_base_url, is_loopback
from statereel.errors import Refused


def list_models(base_url: str, api_key: str | None) -> list[str]:
    check_base_url(base_url)
    import openai  # slow to import

    http = openai.DefaultHttpxClient(trust_env=not is_loopback(base_url))
    try:
        with openai.OpenAI(
            base_url=base_url, api_key=api_key or "none", http_client=http, timeout=10, max_retries=0
        ) as client:
            names = sorted(str(model.id) for model in client.models.list())
    except openai.APIConnectionError:
        raise Refused(f"{base_url} could not be reached. Check the base URL and that the server is running.") from None
    except openai.AuthenticationError:
        raise Refused(f"{base_url} rejected the API key. Put the right one in the key box.") from None
    except Exception:  # servers answer an unknown path in every way there is
        names = []
    if not names:
        raise Refused(f"{base_url} lists no models. Check that the base URL ends in /v1, or type the model's name.")
    return names
