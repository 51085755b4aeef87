"""Reads an export as someone who wanted what is in it would."""

import base64
import gzip
import json
import re


def everything_in(path, suffix=None):
    """The text of an export, with whatever it packs unpacked."""
    return unpacked(path.read_bytes(), suffix or path.suffix)


def unpacked(data, suffix):
    if suffix == ".html":
        packed = re.search(rb'"main"\), "(.*)"', data)[1]
        title = re.search(rb"<title>.*</title>", data)[0]
        return (title + gzip.decompress(base64.b64decode(packed))).decode()
    if suffix == ".reel":
        text = gzip.decompress(data).decode()
        blobs = [node[3] for node in json.loads(text.partition("\n")[2])["nodes"].values() if node[3]]
        # msgpack, at any depth, holds text and bytes as they are.
        return text + "".join(base64.b64decode(blob).decode(errors="replace") for blob in blobs)
    return data.decode()
