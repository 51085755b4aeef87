"""Estimates how many tokens the parts of a request take, without a tokenizer."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from statereel.model.calls import ModelCall
from statereel.model.json_text import dumps
from statereel.model.messages import Message, calls_of, is_text_block, text_of
from statereel.model.values import Values

_AROUND_A_MESSAGE = 4
_IMAGE = 1_000  # providers scale an image down, so its bytes say little
_LOW_DETAIL_IMAGE = 85
_MEDIA_CHARACTERS_PER_TOKEN = 100
_IMAGES = ("image", "image_url", "input_image")
_MEDIA = ("audio", "input_audio", "video", "file", "input_file", "document", "media")
_CALLS = ("tool_use", "tool_call", "function_call")
_NOT_READ = ("type", "id", "index", "signature", "encrypted_content", "cache_control", "extras")


def text_tokens(text: str) -> int:
    """Counts four ASCII characters as a token. Others weigh more by their UTF-8 length: a Chinese one is a token."""
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return (2 * len(text) + 3 * extra_bytes + 7) // 8


def tool_tokens(tool: Any) -> int:
    return text_tokens(dumps(tool))


def message_tokens(message: Message) -> int:
    calls = calls_of(message)
    in_calls = sum(text_tokens(f"{call.get('name')}{dumps(call.get('args'))}") for call in calls)
    return _AROUND_A_MESSAGE + in_calls + _content_tokens(message.get("content"), bool(calls))


def _content_tokens(content: Any, has_calls: bool) -> int:
    return sum(_block_tokens(block, has_calls) for block in (content if isinstance(content, list) else [content or ""]))


def _block_tokens(block: Any, has_calls: bool) -> int:
    if is_text_block(block) or not isinstance(block, dict):
        return text_tokens(text_of([block]))
    kind = block.get("type")
    if kind in _IMAGES or str(block.get("mime_type")).startswith("image/"):
        details = block["image_url"] if isinstance(block.get("image_url"), dict) else block
        return _LOW_DETAIL_IMAGE if details.get("detail") == "low" else _IMAGE
    if kind in _CALLS and has_calls:  # a copy of one of the message's tool calls
        return 0
    if kind == "tool_result":
        return _content_tokens(block.get("content"), has_calls)
    text = dumps([part for name, part in block.items() if name not in _NOT_READ])
    is_plain_text = isinstance(block.get("source"), dict) and block["source"].get("type") == "text"
    if kind in _MEDIA and not is_plain_text:
        return max(_IMAGE, len(text) // _MEDIA_CHARACTERS_PER_TOKEN)
    return text_tokens(text)


def scaled(estimates: Sequence[int], total: int) -> list[int]:
    """Returns whole numbers in proportion to the estimates that add up to exactly `total`."""
    whole = sum(estimates) or 1
    return [
        high - low for low, high in pairwise(so_far * total // whole for so_far in accumulate(estimates, initial=0))
    ]


def counted_tokens(call: ModelCall) -> int | None:
    """Returns the provider's count of a request's tokens. An answer that the user chose has none for this request."""
    return None if call.answered in ("borrowed", "typed", "sampled") else (call.usage or {}).get("input_tokens") or None


def cached_tokens(table: Values, call: ModelCall) -> int | None:
    """Returns how many of a request's tokens the provider read from its cache, or None if it did not say."""
    if not (counted_tokens(call) and call.reply and table.kind(call.reply) == "message"):
        return None
    details = (table.parsed(call.reply).get("usage_metadata") or {}).get("input_token_details") or {}
    # OpenAI's service tiers put their name first, as in "priority_cache_read".
    counts = [count for name, count in details.items() if name.endswith("cache_read") and isinstance(count, int)]
    return sum(counts) if counts else None
