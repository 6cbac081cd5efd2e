import type { Login } from "../api/types";
import { capital } from "../lib/format";
import { toggleTheme, useTheme } from "../lib/theme";
import { Icon, IconButton } from "./Icon";
import { Text } from "./Text";

export function Brand() {
  return (
    <span class="brand">
      <Icon name="box" />
      Glassbox
    </span>
  );
}

export function ThemeButton() {
  const dark = useTheme() === "dark";
  return (
    <IconButton name={dark ? "sun" : "moon"} label={`Use the ${dark ? "light" : "dark"} theme`} onClick={toggleTheme} />
  );
}

export function TopBar({ login, section, signOut }: { login: Login; section: string; signOut: () => void }) {
  return (
    <header class="topbar">
      <button type="button" class="skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip to the content
      </button>
      <Brand />
      {login.onlySessionId ? (
        <span class="soft line">
          Viewing the file <Text of={login.bundleName} mono />
        </span>
      ) : (
        <nav aria-label="Main">
          {["sessions", "search", "findings", "health"].map((name) => (
            <a key={name} href={name === "sessions" ? "#/" : `#/${name}`} aria-current={name === section && "page"}>
              {capital(name)}
            </a>
          ))}
        </nav>
      )}
      <span class="grow" />
      {!login.onlySessionId && (
        <span class="soft line" title={`Signed in with the key ${login.keyId}`}>
          Tenant <strong>{login.tenant}</strong>
        </span>
      )}
      <ThemeButton />
      {!login.onlySessionId && (
        <button type="button" class="quiet" onClick={signOut}>
          Sign out
        </button>
      )}
    </header>
  );
}
