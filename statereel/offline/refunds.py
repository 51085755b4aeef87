"""Reads a request for a refund. Every word must be known: a skipped "not" would pay what nobody asked for."""

import re
from typing import Any

from statereel.offline.sums import read_number

_AMOUNT = r"[$¥￥]?(?P<amount>[0-9]{1,9}(?:\.[0-9]{1,2})?)(?:dollars?|美?元|块钱?)?"
_ORDER = r"(?:order|订单号?)#?(?P<order>[0-9]{1,9})"
# As with sums, the grammar reads a prompt in lower case and with no spaces.
_FORMS = [
    rf"refund(?:me)?{_AMOUNT}(?:for|on|to)(?:my)?{_ORDER}",
    rf"refund(?:my)?{_ORDER}(?:[,:]|for|with|by){_AMOUNT}",
    rf"[给为]?{_ORDER}[,，]?退款?{_AMOUNT}",
    rf"退款?{_AMOUNT}[给到]{_ORDER}",
]


def read_refund(prompt: str) -> dict[str, Any] | None:
    """The arguments for the tool."""
    if re.search(r"[0-9]\s+[0-9]", prompt):  # two numbers, which would be read as one
        return None
    text = "".join(prompt.lower().split())
    for form in _FORMS:
        found = re.fullmatch(rf"(?:please|now|and|请|帮我)*{form}(?:please|吧|[,.!，。！])*", text)
        if found and (amount := read_number(found["amount"])) is not None:
            return {"order": int(found["order"]), "amount": amount}
    return None
