"""Reads an export as someone who wanted what is in it would."""

import base64
import gzip
import json
import re

from statereel.model.values import Node, Values


def everything_in(path, suffix=None):
    """The text of an export, with whatever it packs unpacked."""
    return unpacked(path.read_bytes(), suffix or path.suffix)


def unpacked(data, suffix):
    if suffix == ".html":
        packed = re.search(rb'"main"\), "(.*)"', data)[1]
        title = re.search(rb"<title>.*</title>", data)[0]
        text = gzip.decompress(base64.b64decode(packed))
        nodes = {
            ref: Node(*node[:3], base=node[3] if node[3:] else None) for ref, node in json.loads(text)["nodes"].items()
        }
        return (title + text).decode() + _expanded(nodes)
    if suffix == ".reel":
        text = gzip.decompress(data).decode()
        listed = json.loads(text.partition("\n")[2])["nodes"].items()
        nodes = {ref: Node(*node[:3], node[3] and base64.b64decode(node[3]), *node[4:]) for ref, node in listed}
        return text + _expanded(nodes)
    return data.decode()


def _expanded(nodes):
    """Each patched text whole, and each blob. msgpack, at any depth, holds text and bytes as they are."""
    table = Values(nodes)
    texts = [table.text(ref) for ref, node in nodes.items() if node.base]
    blobs = [table.blob(ref).decode(errors="replace") for ref, node in nodes.items() if node.blob]
    return "\n".join([*texts, *blobs])
