"""A short hash of a request's parts, by which a call finds the recorded call that asked exactly the same."""

import hashlib
import json

from statereel.model.sameness import as_sent, class_of, is_cut
from statereel.model.values import Ref, Values

_sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Fingerprints:
    """Equal for two values, of any tables, that differ at most in key order and in what no model is sent.

    That is a message's id, its usage and its provider's metadata. Each part of a value is read once.
    """

    def __init__(self) -> None:
        self._prints: dict[Ref, bytes] = {}
        self._histories: dict[Ref, hashlib.blake2b] = {}

    def of(self, table: Values, ref: Ref | None) -> bytes:
        if ref is None:
            return b""
        if ref not in self._prints:
            digest = self._of_messages(table, ref) if table.is_messages(ref) else self._of_value(table, ref)
            self._prints[ref] = digest.digest()
        return self._prints[ref]

    def _of_value(self, table: Values, ref: Ref) -> hashlib.blake2b:
        """Whole, since a value that one run splits may be a little shorter in another, and not split."""
        view = as_sent(table.view(ref))
        text = class_of(table, ref) + _sorted_json(view)
        if '"$type"' in text and is_cut(view):  # the view leaves out a part, which the ref covers
            text += ref
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=16)

    def _of_messages(self, table: Values, ref: Ref) -> hashlib.blake2b:
        """A history goes on from the hash of the one that it extends."""
        base = table.parsed(ref)[0]
        tail = table.appended(base, ref) if base in self._histories else None
        digest = hashlib.blake2b(digest_size=16) if tail is None else self._histories[base].copy()
        digest.update(b"".join(self.of(table, item) for item in (table.items(ref) if tail is None else tail)))
        self._histories[ref] = digest
        return digest
