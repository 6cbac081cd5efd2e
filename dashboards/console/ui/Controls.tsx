// Filters, each bound to a parameter of the address.
import { useEffect, useRef, useState } from "preact/hooks";
import { dateTime } from "../lib/format";
import { periods } from "../lib/period";
import { type Params, setParams } from "../lib/route";
import { Icon } from "./Icon";

interface Bound {
  label: string;
  name: string;
  params: Params;
}

/** Applies what is typed after a pause, or on Enter. */
export function SearchBox({ label, name, params, hint }: Bound & { hint: string }) {
  const value = params[name] ?? "";
  const [typed, setTyped] = useState(value);
  const timer = useRef(0);
  useEffect(() => {
    if (!timer.current) setTyped(value);
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);

  function type(text: string, delay: number) {
    setTyped(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      timer.current = 0;
      setParams({ [name]: text }, true);
    }, delay);
  }
  return (
    <label class="searchbox">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={hint}
        maxLength={256}
        value={typed}
        onInput={(event) => type(event.currentTarget.value, 350)}
        onKeyDown={(event) => event.key === "Enter" && type(typed, 0)}
      />
    </label>
  );
}

export function Toggle({ label, name, params }: Bound) {
  return (
    <button
      type="button"
      aria-pressed={Boolean(params[name])}
      onClick={() => setParams({ [name]: params[name] ? "" : "1" })}
    >
      {label}
    </button>
  );
}

export function Choice({ label, name, params, options }: Bound & { options: Record<string, string> }) {
  return (
    <select
      aria-label={label}
      value={params[name] ?? ""}
      onChange={(event) => setParams({ [name]: event.currentTarget.value })}
    >
      {Object.entries(options).map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Period({ params }: { params: Params }) {
  const picked = !params.period && params.since;
  return (
    <select
      aria-label="Period"
      value={picked ? "picked" : (params.period ?? "")}
      onChange={(event) => setParams({ period: event.currentTarget.value, since: "", until: "" })}
    >
      <option value="">Any time</option>
      {[...periods].map(([value, { label }]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
      {picked && <option value="picked">{`${dateTime(params.since)} to ${dateTime(params.until) || "now"}`}</option>}
    </select>
  );
}
