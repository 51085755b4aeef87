"""The options that name a model or change its requests, which several commands share."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.request_changes import Endpoint, RequestChange, Rewrite
from statereel.project.endpoints import ENDPOINT_KEY, check_endpoint
from statereel.project.langgraph_json import read_text

BaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help=f"An OpenAI-compatible endpoint. Put its key in {ENDPOINT_KEY}.")
]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Use this model: its name at --base-url, or a name such as anthropic:MODEL."),
]
Temperature = Annotated[float | None, typer.Option(metavar="T", help="That model's temperature.")]
MaxTokens = Annotated[int | None, typer.Option(metavar="N", min=1, help="Limit each of its replies to N tokens.")]
OwnModel = Annotated[bool, typer.Option("--own-model", help="Use the graph's own model, if the run named another.")]

System = Annotated[str | None, typer.Option(metavar="TEXT", help="Replace the system prompt, with text or @file.")]
Rewrites = Annotated[
    list[str] | None,
    typer.Option("--rewrite", metavar="OLD NEW", help="Replace text wherever it stands in the request. Repeatable."),
]
DropMessages = Annotated[
    list[str] | None,
    typer.Option("--drop-message", metavar="ID", help="Leave a message out, with its tool call or result. Repeatable."),
]
DropTools = Annotated[
    list[str] | None, typer.Option("--drop-tool", metavar="NAME", help="Leave a tool out. Repeatable.")
]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="KEY=JSON", help="Set a parameter, such as temperature=0. Repeatable."),
]


def with_paired_rewrites(arguments: list[str]) -> list[str]:
    """Writes each `--rewrite OLD NEW` as two options, since typer cannot repeat an option that takes two values."""
    result, rest = [], list(arguments)
    while rest:
        if (argument := rest.pop(0)) != "--rewrite":
            result.append(argument)
        elif len(rest) < 2 or rest[1] == "--json":
            raise Refused("--rewrite takes two texts: the one to find, and the one to put in its place.")
        else:
            result += [f"--rewrite={rest.pop(0)}", f"--rewrite={rest.pop(0)}"]
    return result


def text_or_file(text: str) -> str:
    return read_text(Path(text[1:]).expanduser()) if text.startswith("@") else text


def _prompt_in(file: str) -> str:
    text = re.sub(r"\r\n?", "\n", text_or_file(file))
    if not text.strip():
        raise Refused(f'{file[1:]} is empty. Save the prompt in it, or remove the system prompt with --system "".')
    return text.removesuffix("\n")  # an editor adds the last line break


def change_of(
    system: str | None,
    rewrites: list[str] | None,
    drop_messages: list[str] | None,
    drop_tools: list[str] | None,
    params: list[str] | None,
) -> RequestChange:
    """Returns the change that these options describe."""
    texts = rewrites or []
    if len(texts) % 2:
        raise Refused("--rewrite takes two texts, with a space before each: --rewrite OLD NEW.")
    if system and system.startswith("@"):
        system = _prompt_in(system)
    pairs = [Rewrite(old, new) for old, new in zip(texts[::2], texts[1::2], strict=True)]
    return RequestChange(system, pairs, drop_messages or [], drop_tools or [], dict(map(_param, params or [])))


def _param(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise Refused(f"--param takes KEY=JSON, such as temperature=0.2, not {json.dumps(text)}.")
    is_a_word = re.fullmatch(r"[^\W\d][\w.:/-]*", value) and value.lower() not in ("true", "false", "null", "none")
    return name.strip(), value if is_a_word else json_text.parse(value, f"The value of --param {name}")


def endpoint_of(earlier: Endpoint | None, **flags: Any) -> Endpoint | None:
    """Returns the earlier model with the given options applied, or None if no option was given."""
    given = {name: value for name, value in flags.items() if value is not None}
    if not given:
        return None
    # Alone, --model names another model at the run's endpoint, unless it is written as provider:model.
    keeps_earlier = earlier and not earlier.is_uncalled and not _names_a_provider(given)
    settings: dict[str, Any] = {"base_url": ""} | (vars(earlier) if keeps_earlier else {}) | given
    if "model" not in settings:
        raise Refused(
            "Name the model with --model, such as llama3.2 with --base-url http://localhost:11434/v1. "
            "To change the graph's own model, use --param, such as --param temperature=0."
        )
    check_endpoint(endpoint := Endpoint(**settings))
    return endpoint


def _names_a_provider(given: dict[str, Any]) -> bool:
    provider, colon, _ = given.get("model", "").partition(":")
    if "base_url" in given or not colon:
        return False
    from langchain.chat_models import base  # slow to import

    return provider in (getattr(base, "_BUILTIN_PROVIDERS", None) or base._SUPPORTED_PROVIDERS)  # type: ignore[attr-defined]
