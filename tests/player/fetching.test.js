import assert from "node:assert/strict";
import { test } from "node:test";
import { FrameCache } from "../../components/player/compare/frames.js";
import { Loader, Prefetcher, snapshotsToPrefetch } from "../../components/player/core/fetching.js";
import { linearOutline, payloadOf, runOf } from "./support.js";

const range = (start, end) => Array.from({ length: end - start }, (_, i) => start + i);
const snapshotsAt = (indexes) => indexes.map((index) => ({ index }));

/** A prefetcher that works through a list of jobs, and a log of what it did. */
function prefetcherOf(jobs, signal = new AbortController().signal) {
  const log = [];
  const prefetcher = new Prefetcher(signal, {
    fetchNext: () => (jobs.length ? (log.push("request"), jobs.shift()()) : null),
    onFetched: () => log.push("fetched"),
    onFailed: (error) => log.push(error.message),
  });
  return { prefetcher, log };
}

const succeed = async () => {};

test("requests go one at a time, even if the prefetcher is started twice", async () => {
  const { prefetcher, log } = prefetcherOf([succeed, succeed]);
  await Promise.all([prefetcher.start(), prefetcher.start()]);
  assert.deepEqual(log, ["request", "fetched", "request", "fetched"]);
  assert.equal(prefetcher.isFetching, false);
});

test("a failure stops the prefetcher until it is started again", async () => {
  const { prefetcher, log } = prefetcherOf([() => Promise.reject(new Error("offline")), succeed]);
  await prefetcher.start();
  assert.deepEqual([log, prefetcher.hasFailed], [["request", "offline"], true]);
  await prefetcher.start();
  assert.deepEqual([log.slice(2), prefetcher.hasFailed], [["request", "fetched"], false]);
});

test("nothing more is requested once the page has closed", async () => {
  const page = new AbortController();
  const { prefetcher, log } = prefetcherOf([async () => page.abort(), succeed], page.signal);
  await prefetcher.start();
  assert.deepEqual(log, ["request", "fetched"]);
});

test("the cursor's neighbours are prefetched first, then the click stops, or everything for a search", () => {
  const run = runOf(linearOutline(5000), { snapshots: snapshotsAt([4999]) });
  const timeline = { around: (reach) => range(100 - reach, 101 + reach), clickStops: [0, 100, 2000] };
  const near = snapshotsToPrefetch(run, timeline, false);
  assert.deepEqual(near, range(68, 133));
  run.add({ snapshots: snapshotsAt(near), nodes: {} });
  assert.deepEqual(snapshotsToPrefetch(run, timeline, false), [0, 2000]);
  assert.deepEqual(snapshotsToPrefetch(run, timeline, true), [...range(0, 68), ...range(133, 577)]);
});

test("the loader passes on each cache token, and fetches no snapshot twice", async () => {
  const requests = [];
  const host = {
    load: async () => payloadOf(linearOutline(10), { snapshots: snapshotsAt([9]), cacheToken: "token 0" }),
    async snapshots(_, indexes, token) {
      requests.push([indexes, token]);
      return { snapshots: snapshotsAt(indexes), nodes: {}, cacheToken: `token ${requests.length}` };
    },
  };
  const loader = new Loader(host, "run");
  await loader.update(null);
  await Promise.all(
    [
      [1, 2],
      [2, 3],
      [1, 9],
    ].map((indexes) => loader.fetch(() => indexes)),
  );
  assert.deepEqual(requests, [
    [[1, 2], "token 0"],
    [[3], "token 1"],
  ]);
});

test("frames near the thumb come first, and then all the others and the differences", async (t) => {
  const requests = [];
  t.mock.method(globalThis, "fetch", async (url, { body }) => {
    if (url.endsWith("/likenesses"))
      return Response.json([
        ["same", 300],
        ["part", 2],
        ["differ", 698],
      ]);
    const { places } = JSON.parse(body);
    requests.push(places.flat());
    return Response.json({ frames: places.map((place) => [place, {}]), nodes: {} });
  });
  const first = { frames: [[[500], {}]], nodes: {} };
  const frames = new FrameCache({
    subject: { runs: ["a", "b"] },
    sliders: [{ count: 1000 }],
    firstDifference: 300,
    first,
  });
  for (let request; (request = frames.fetchNext([500], 0));) await request;
  assert.deepEqual(requests[0].slice(0, 4), [501, 499, 502, 498]);
  assert.deepEqual(
    range(0, 1000).filter((position) => !frames.at([position])),
    [],
  );
  assert.deepEqual(
    [0, 300, 301].map((position) => frames.differenceAfter(position)),
    [300, 301, undefined],
  );
});
