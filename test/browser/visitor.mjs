// A browser for tests, which fails any test in which a page misbehaves.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, viewport } from "./chromium.mjs";

const browser = await launch();
after(() => browser.close());

const faults = [];
let latest;

/** A page in a new profile, or in that of `beside`. Answers with the statuses in `refusals` are no fault. */
export async function visit(address, { beside, refusals = [] } = {}) {
  const context = beside?.context() ?? (await browser.newContext({ viewport }));
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => console.error(`CSP: ${event.violatedDirective}`)),
  );
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(address).origin) faults.push(`a request to ${request.url()}`);
  });
  page.on("console", (message) => {
    const expected = refusals.some((status) => message.text().includes(`responded with a status of ${status}`));
    if (message.type() === "error" && !expected) faults.push(`${message.text()} (${message.location().url})`);
  });
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => {
    faults.push(`a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  latest = page;
  const response = await page.goto(address);
  assert.match(response.headers()["content-security-policy"], /default-src 'none'.*require-trusted-types-for/);
  return page;
}

let failed = false;

/** Each step goes on from the one before, so none runs after a failure. */
export function step(name, act) {
  test(name, async (t) => {
    if (failed) return t.skip("an earlier step failed");
    failed = true;
    try {
      await act();
    } catch (error) {
      console.log(faults, await latest?.locator("body").ariaSnapshot());
      throw error;
    }
    assert.deepEqual(faults, []);
    failed = false;
  });
}

/** Waits until something that holds each of the texts is visible. */
export function shows(locator, ...texts) {
  return texts
    .reduce((found, hasText) => found.filter({ hasText }), locator)
    .first()
    .waitFor();
}

export async function screenshot(page, name) {
  const folder = process.env.GLASSBOX_SCREENSHOTS;
  if (!folder) return;
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.waitForTimeout(300);
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
  }
}
