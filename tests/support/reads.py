"""Counts what is read from the store."""

from statereel.storage import rows


def snapshots_read(monkeypatch):
    """A list that gains the index of each snapshot that is unpacked from now on."""
    indexes, unpack = [], rows.unpack_snapshot

    def counting(*packed):
        snapshot = unpack(*packed)
        indexes.append(snapshot.index)
        return snapshot

    monkeypatch.setattr(rows, "unpack_snapshot", counting)
    return indexes
