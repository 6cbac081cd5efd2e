// An auditor opens the links that `glassbox view` has printed for ../console_test.go.
import assert from "node:assert/strict";
import { screenshot, shows, step, visit } from "./visitor.mjs";

const { INTACT, UNCHECKED, FORGED, FORGED_SEQ } = process.env;

const verdict = (page) => page.getByRole("status", { name: "Verdict" });

step("a bundle opens from its link, which then leaves the address bar", async () => {
  const page = await visit(INTACT);
  await shows(verdict(page), "Intact");
  await shows(page.getByRole("region", { name: "Needs attention" }), "/etc/shadow");
  assert(!page.url().includes("key="));
  await screenshot(page, "view");

  // A second view gets the same cookies, and must not end the first one's login.
  const second = await visit(UNCHECKED, { beside: page });
  await shows(verdict(second), "Unchecked");
  await screenshot(second, "view-unchecked");
  await page.reload();
  await shows(verdict(page), "Intact");
});

step("a tampered bundle shows where it breaks", async () => {
  const page = await visit(FORGED);
  await shows(verdict(page), "Altered", `event ${FORGED_SEQ}`);
  await screenshot(page, "view-altered");
  await page.getByRole("link", { name: "Show the break" }).click();
  const broken = page
    .getByRole("row")
    .filter({ has: page.getByRole("link", { name: `Event ${FORGED_SEQ}`, exact: true }) });
  await shows(broken, "Chain breaks here");
  await screenshot(page, "view-break");
});
