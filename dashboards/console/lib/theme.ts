// Light or dark: the system's setting, until the user picks the other.
import { useEffect, useState } from "preact/hooks";

const storageKey = "glassbox.theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

const system = () => (systemDark.matches ? "dark" : "light");
const theme = () => localStorage.getItem(storageKey) ?? system();

function apply() {
  document.documentElement.dataset.theme = theme();
  changes.dispatchEvent(new Event("change"));
}

export function startTheme() {
  apply();
  systemDark.addEventListener("change", apply);
}

export function toggleTheme() {
  const next = theme() === "dark" ? "light" : "dark";
  if (next === system()) localStorage.removeItem(storageKey);
  else localStorage.setItem(storageKey, next);
  apply();
}

export function useTheme(): string {
  const [current, set] = useState(theme);
  useEffect(() => {
    const update = () => set(theme());
    changes.addEventListener("change", update);
    return () => changes.removeEventListener("change", update);
  }, []);
  return current;
}

/** One of the style sheet's colours, for a canvas. */
export const colour = (name: string) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
