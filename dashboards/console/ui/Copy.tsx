import { useEffect, useState } from "preact/hooks";
import { IconButton } from "./Icon";

export function Copy({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);

  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      // Over plain HTTP a page has no clipboard.
      prompt("Copy this:", text);
    }
  }
  return <IconButton name={copied ? "check" : "copy"} label={copied ? "Copied" : label} onClick={copy} />;
}
