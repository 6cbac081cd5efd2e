// The console's arithmetic. What it shows is tested in a browser, by test/browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

function load(path) {
  const entryPoints = [fileURLToPath(new URL(path, import.meta.url))];
  const { outputFiles } = buildSync({ entryPoints, bundle: true, format: "esm", write: false });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}

const { baseAtRow, baseAtSlot, maxSlots, nearFalseEnd } = await load("lib/slots.ts");
const { elapsed, millis, timestamp } = await load("lib/format.ts");
const { concerns, files, size, story } = await load("session/story.ts");
const { recheck } = await load("session/recheck.ts");
const totals = [1, maxSlots, maxSlots + 1, 1_000_000, 100_000_000];

test("every row has a slot, clear of any false end", () => {
  for (const total of totals) {
    const stride = Math.ceil(total / 30_000);
    for (let row = total - 1; row >= 0; row -= stride) {
      const base = baseAtRow(row, total);
      assert(base >= 0 && row >= base && row - base < maxSlots, `row ${row} of ${total} has the base ${base}`);
      assert(!nearFalseEnd(row - base, base, total), `row ${row} of ${total} is near a false end`);
    }
  }
});

test("the scroll bar reaches the first, middle and last rows", () => {
  for (const total of totals.filter((total) => total >= maxSlots)) {
    const rowAt = (slot) => baseAtSlot(slot, total) + slot;
    assert.equal(rowAt(0), 0);
    assert(Math.abs(rowAt(maxSlots / 2) - total / 2) <= 1);
    assert.equal(rowAt(maxSlots - 1), total - 1);
  }
});

test("a story claims no more than the record shows", () => {
  const one = { items: [{ text: "x" }] };
  assert.match(story({}, 1), /no destinations\.$/);
  for (const overview of [{ absent: one }, { gaps: one }, { card: { damage: "cut" } }])
    assert.match(story(overview, 1), /as far as/);
  assert.match(story({ contacted: { items: [...one.items, { text: "[other destinations]" }] } }, 1), /at least 2/);
});

test("events without details count as neither none nor one", () => {
  const unnamed = { items: [{ absent: true, count: "8" }] };
  const mixed = { items: [{ count: "3" }, ...unnamed.items] };
  assert.match(story({ changes: unnamed, contacted: mixed }, 1), /an unknown number of files.* at least 1 destination/);
  assert.match(story({ changes: mixed }, 1), /at least 3 files/);
  assert.deepEqual([size(unnamed), size(mixed), files(mixed)], ["unknown", "1+", "3+"]);
  assert.match(concerns({ gaps: { items: [{}] }, absent: unnamed }), /1 gap and the details of 8 events/);
});

test("the offered command asks for what the page's check did", () => {
  assert.deepEqual(recheck("a.zip"), { command: "glassbox verify a.zip --key host.pub", needs: "" });
  assert.match(recheck("a.zip", ["witnesses", "; unknown"]).command, /host.pub --witnesses witnesses.txt$/);
});

test("a time keeps its microseconds", () => {
  assert.equal(millis("1970-01-01T00:00:01Z"), 1000);
  assert.equal(timestamp(millis("2030-01-31T23:59:59.000250Z")), "2030-01-31T23:59:59.000250Z");
});

test("rounding a stopwatch carries into its minutes and hours", () => {
  assert.equal(elapsed(59_999.9), "1:00.000");
  assert.equal(elapsed(3_599_600, 0), "1:00:00");
  assert.equal(elapsed(-5), "−0:00.005");
});
