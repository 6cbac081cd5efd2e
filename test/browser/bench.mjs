// The browser's side of ../bench/console.go. Each line of input is a request, and each of output its answer.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { launch, viewport } from "./chromium.mjs";

/** Runs in the page. It notes the first frame that shows each thing, which a locator's polling would blur. */
function watch(token) {
  localStorage.setItem("glassbox.login", token);
  const when = (shown) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const problem = document.querySelector("[role=alert]");
        if (problem || performance.now() > 300_000) reject(new Error(problem?.textContent ?? "it never showed"));
        else if (shown()) resolve(performance.now());
        else requestAnimationFrame(look);
      };
      look();
    });
  const parts = ["[aria-label=Summary]", "[aria-label=Timeline] canvas", "[role=grid] [role=row][aria-busy=false]"];
  window.times = Promise.all([
    when(() => parts.every((part) => document.querySelector(part))),
    when(() => /Intact|Incomplete/.test(document.querySelector("[aria-label=Verdict]")?.textContent)),
  ]);
}

/** Drags the scroll bar to the middle and to the end, and waits for the rows there. */
async function scroll(page, events) {
  const grid = page.getByRole("grid", { name: "Events" });
  await grid.scrollIntoViewIfNeeded();
  const steps = 60;
  for (const to of [0.5, 1]) {
    await grid.getByRole("rowgroup").evaluate(
      async (element, [to, steps]) => {
        const [from, end] = [element.scrollTop, to * (element.scrollHeight - element.clientHeight)];
        for (let step = 1; step <= steps; step++) {
          element.scrollTop = from + ((end - from) * step) / steps;
          await new Promise(requestAnimationFrame);
        }
      },
      [to, steps],
    );
    await page.evaluate(() => new Promise(requestAnimationFrame));
    await grid.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
    const last = Number(
      await grid
        .getByRole("link", { name: /^Event/ })
        .last()
        .textContent(),
    );
    assert(
      to === 1 ? last === events - 1 : Math.abs(last / events - to) < 0.01,
      `at ${to} of the way, the last row is ${last}`,
    );
  }
}

async function open(browser, { url, key, session, scrollThrough }) {
  const context = await browser.newContext({ viewport });
  // Not through the page, whose list of sessions would have the server read them.
  const answer = await context.request.post(`${url}/glassbox.v1.LoginService/SignIn`, { data: { key } });
  assert(answer.ok(), await answer.text());
  await context.addInitScript(watch, (await answer.json()).token);
  const page = await context.newPage();
  // Those that the page gives up on count too.
  let rows = 0;
  page.on("request", (request) => {
    if (request.url().endsWith("/ListRows")) rows += request.postDataJSON().pageSize ?? 100;
  });
  await page.goto(`${url}/#/sessions/${session}`, { waitUntil: "commit" });
  const [shownMillis, verdictMillis] = await page.evaluate(() => window.times);
  if (scrollThrough) await scroll(page, scrollThrough);
  await context.close();
  return { shownMillis, verdictMillis, rows };
}

const browser = await launch();
try {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await open(browser, JSON.parse(line))));
  }
} finally {
  await browser.close();
}
