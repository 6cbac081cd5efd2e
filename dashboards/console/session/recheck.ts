// The command that gives the verdict that the page shows.
import { table } from "../lib/words";

const flags = table({
  witnesses: { value: "witnesses.txt", is: "the witness policy" },
  "timestamp-ca": { value: "clock.pem", is: "the timestamp authority's certificate" },
  receipt: { value: "receipt.txt", is: "the receipt" },
  log: { value: "LOG", is: "the log's address or folder" },
});

/** `needs` says what the command names besides the bundle and the key, or is "". */
export function recheck(bundle: string, checkedWith: string[] = []) {
  const used = [...flags].filter(([flag]) => checkedWith.includes(flag));
  const needs = new Intl.ListFormat("en-GB").format(used.map(([, { value, is }]) => `${is} (${value})`));
  return {
    command: `glassbox verify ${bundle} --key host.pub${used.map(([flag, { value }]) => ` --${flag} ${value}`).join("")}`,
    needs: needs && `This page's check also used ${needs}. With the key alone, the verdict may differ.`,
  };
}
