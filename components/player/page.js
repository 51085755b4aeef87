// Mounts the player in an exported page or a notebook. The page contains every branch, and there is no server.
import { fill } from "./core/dom.js";
import { Player } from "./core/player.js";

/** @typedef {{payload: import("./types.js").Payload, checked: import("./core/host.js").Checked,
 *   parts: import("./types.js").RunParts, experiments: import("./types.js").SentExperiment[],
 *   requests: import("./types.js").AllRequests}} Exported */

/** Creates the player, and opens the run and snapshot that the URL's fragment names.
 * @param {HTMLElement} parent
 * @param {{first: string, runs: Record<string, Exported>, nodes: import("./types.js").WithValues["nodes"]}} data */
export default async function mount(parent, { first, runs, nodes }) {
  const player = new Player({
    load: async (run) => ({ ...runs[run].payload, nodes }),
    findings: async (run) => runs[run].checked,
    part: async (run, name) => runs[run].parts[name],
    experiments: async (run, address) => ({
      experiments: runs[run].experiments.filter(
        ({ at, call }) => !address || (at === address.at && call === address.call),
      ),
      nodes,
    }),
    request: async (run) => ({ requests: runs[run].requests, nodes: {} }),
    requestSources: async (run) => runs[run].requests.sources,
    requestSizes: async (run) => runs[run].requests.sizes,
    address: (run, at) => `#at=${at}${run === first ? "" : `&run=${run}`}`,
  });
  const follow = () => {
    const query = new URLSearchParams(location.hash.slice(1));
    const [run, at] = [query.get("run") ?? "", Number.parseInt(query.get("at") ?? "", 10)];
    return player.open(Object.hasOwn(runs, run) ? run : first, Number.isNaN(at) ? null : at);
  };
  fill(parent, player.element);
  addEventListener("hashchange", follow);
  await follow();
}
