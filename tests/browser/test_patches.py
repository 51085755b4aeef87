"""The player reads patched values as Python does."""

import random

from statereel.codec.encoder import Encoder
from statereel.model.values import Values
from tests.support.random_values import Note, words

READ = """async ([nodes, refs]) => {
  const { Table } = await import("/reel/player/values/table.js");
  const table = new Table(nodes);
  return refs.map((ref) => table.view(ref));
}"""


def test_each_version_of_a_text_reads_the_same_in_any_order(screen):
    draw, encoder, expected = random.Random(0), Encoder(Values()), {}
    text = words(draw, 5000)
    for _ in range(60):
        at = draw.choice([len(text), len(text), 0, draw.randrange(len(text))])
        text = text[:at] + words(draw, 30) + text[at + draw.choice([0, 50]) :]
        expected[encoder.put(text, "text")] = text
        expected[encoder.put(Note(text=text[::-1]), "note")] = {"text": text[::-1], "parts": []}
    nodes = {ref: [node.kind, node.text, node.type, node.base] for ref, node in encoder.table.nodes.items()}
    assert sum(node[3] is not None for node in nodes.values()) > 100
    refs = draw.sample(list(expected), len(expected))
    screen.page.goto(f"{screen.url}reel/player/values/table.js")
    assert screen.page.evaluate(READ, [nodes, refs]) == [expected[ref] for ref in refs]
