// The Graph tab: a diagram of the graph that highlights the nodes that just ran and those that are next.
import { fill, h, link, svg } from "../core/dom.js";
import { subgraphPath } from "../core/run.js";

/** @param {import("../types.js").Diagram["edges"][number]} edge */
function arrow({ curve, tip, conditional }) {
  const [x, y] = curve[curve.length - 1];
  const [dx, dy] = [(tip[1] - y) * 0.45, (x - tip[0]) * 0.45];
  return svg(
    "g",
    { class: conditional ? "edge conditional" : "edge" },
    svg("path", { d: `M${curve[0]} C${curve.slice(1).join(" ")}` }),
    svg("polygon", { points: `${tip} ${x + dx},${y + dy} ${x - dx},${y - dy}` }),
  );
}

/** Draws the graph or subgraph of the snapshot at the cursor. The layout comes from the server. */
export class DiagramView {
  name = "Graph";

  /** @param {import("../core/player.js").Player} player */
  constructor(player) {
    this.player = player;
    this.heading = h("div", "heading");
    this.picture = h("div", "picture");
    this.element = h("div", "diagram", this.heading, this.picture);
    /** @type {import("../types.js").Diagram | undefined} */
    this.drawn = undefined;
  }

  /** @param {import("../types.js").Snapshot} snapshot */
  diagramOf(snapshot) {
    const { run } = this.player;
    return run.analysis.diagrams[
      snapshot.graph ?? [run.invocation(snapshot).graph, ...(snapshot.path ?? [])].join("|")
    ];
  }

  /** @param {import("../types.js").Snapshot} snapshot */
  isOffered(snapshot) {
    return Boolean(this.diagramOf(snapshot) || snapshot.task);
  }

  /** @param {import("../types.js").Snapshot} snapshot @param {boolean} hasTabs */
  draw(snapshot, hasTabs) {
    const { run } = this.player;
    const diagram = this.diagramOf(snapshot);
    const back = snapshot.task ? run.nextInNamespace(snapshot.parent ?? "", snapshot.index) : undefined;
    const isInside = back !== undefined;
    fill(
      this.heading,
      h("span", "title", isInside ? `In ${subgraphPath(run.outline[snapshot.index])}` : !hasTabs && this.name),
      h("span", "gap"),
      isInside
        ? link("↑ Leave", () => this.player.leaveSubgraph(back), { title: "Back to the parent graph" })
        : [h("span", "legend ran", "ran"), h("span", "legend next", "next")],
    );
    if (diagram !== this.drawn) this.build(diagram);
    const isEnd = !snapshot.next && run.invocation(snapshot).kind !== "open";
    for (const node of this.picture.querySelectorAll("[data-node]")) {
      const name = node.getAttribute("data-node") ?? "";
      node.classList.toggle(
        "ran",
        name === "__start__" ? snapshot.source === "input" : Boolean(snapshot.nodes?.includes(name)),
      );
      node.classList.toggle("next", Boolean(snapshot.next?.includes(name)));
      node.classList.toggle("reached", name === "__end__" && isEnd);
    }
  }

  /** @param {import("../types.js").Diagram | undefined} diagram */
  build(diagram) {
    this.drawn = diagram;
    if (!diagram) return fill(this.picture);
    const [width, height] = [diagram.size[0] + 8, diagram.size[1] + 8];
    const box = (
      /** @type {import("../types.js").Diagram["nodes"][number]} */ { name, label, at: [x, y], size: [w, tall] },
    ) =>
      svg(
        "g",
        { class: "node", "data-node": name },
        svg("title", {}, name),
        svg("rect", {
          x: x - w / 2,
          y: y - tall / 2,
          width: w,
          height: tall,
          rx: name.startsWith("__") ? tall / 2 : 5,
        }),
        svg("text", { x, y }, label),
      );
    const picture = svg(
      "svg",
      {
        viewBox: `-4 -4 ${width} ${height}`,
        role: "img",
        "aria-label": "The graph's nodes and edges",
        style: { "max-width": `${width / 13}em`, "min-width": `${(width / 13) * 0.6}em` },
      },
      diagram.edges.map(arrow),
      diagram.nodes.map(box),
    );
    fill(this.picture, picture);
  }
}
