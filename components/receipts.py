"""Which values each open player has been sent, so that none is sent twice.

A receipt is good for one request, whose answer brings the next. So a player that missed an answer, or outlived this
process, holds one that is not known, and is merely sent some values again.
"""

import secrets
import threading

from statereel.model.values import Ref

_KEPT = 32
_sent: dict[str, set[Ref]] = {}
_lock = threading.Lock()


def redeem(receipt: str) -> set[Ref]:
    with _lock:
        return _sent.pop(receipt, set())


def issue(sent: set[Ref]) -> str:
    receipt = secrets.token_hex(8)
    with _lock:
        _sent[receipt] = sent
        if len(_sent) > _KEPT:
            del _sent[next(iter(_sent))]
    return receipt
