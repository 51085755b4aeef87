"""Asks an endpoint for the names of its models."""

from statereel.endpoints import check_base_url, check_key, is_loopback
from statereel.errors import Refused

_TIMEOUT_SECONDS = 10


def list_models(base_url: str, api_key: str | None) -> list[str]:
    check_base_url(base_url)
    check_key(api_key)
    import openai  # slow to import

    http = openai.DefaultHttpxClient(trust_env=not is_loopback(base_url))
    try:
        with openai.OpenAI(
            base_url=base_url, api_key=api_key or "none", http_client=http, timeout=_TIMEOUT_SECONDS, max_retries=0
        ) as client:
            names = sorted(str(model.id) for model in client.models.list())
    except openai.APIConnectionError as error:
        if type(error.__cause__).__name__ == "ReadTimeout":
            raise Refused(
                f"{base_url} took the request but did not answer within {_TIMEOUT_SECONDS} seconds. "
                "It may be busy or loading a model. Try again, or type the model's name."
            ) from None
        raise Refused(f"{base_url} could not be reached. Check the base URL and that the server is running.") from None
    except openai.AuthenticationError:
        raise Refused(f"{base_url} rejected the API key. Put the right one in the key box.") from None
    except openai.PermissionDeniedError:
        raise Refused(f"{base_url} does not let this key list its models. Type the model's name.") from None
    except Exception:  # servers answer an unknown path in every way there is
        names = []
    if not names:
        raise Refused(f"{base_url} lists no models. Check that the base URL ends in /v1, or type the model's name.")
    return names
