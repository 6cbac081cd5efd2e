import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Failure } from "../api/http";
import { useTitle } from "../lib/route";
import { table } from "../lib/words";
import { Problem } from "../ui/States";
import { Brand, ThemeButton } from "../ui/TopBar";

const refusals = table({
  unauthenticated: "That key was not accepted. It may be mistyped, expired or revoked.",
  permission_denied: "That key may not read evidence. Ask for one with the audit role.",
  resource_exhausted: "There have been too many attempts. Wait a minute, then try again.",
});

/** What a link of `glassbox view` leads to when its key does not work. */
export function BadLink({ dismiss }: { dismiss: () => void }) {
  useTitle("Open the link again");
  return (
    <main class="signin">
      <div class="card">
        <div class="line spread">
          <Brand />
          <ThemeButton />
        </div>
        <h1>Open the whole link again</h1>
        <p class="notice bad" role="alert">
          This link was not accepted. It may have been cut short, or be from an earlier run.
        </p>
        <p class="soft">
          Copy all of the link that <code>glassbox view</code> printed, to the end of its key.
        </p>
        <button type="button" class="link small" onClick={dismiss}>
          This is a server's console: sign in
        </button>
      </div>
    </main>
  );
}

export function SignIn(props: { signIn: (key: string) => Promise<void>; ended?: boolean; error?: Failure }) {
  const { signIn, ended, error } = props;
  const field = useRef<HTMLInputElement>(null);
  const [busy, setBusy] = useState(false);
  const refusal = refusals.get(error?.code ?? "");
  useTitle("Sign in");
  useLayoutEffect(() => field.current?.select(), [error]);

  async function submit(event: Event) {
    event.preventDefault();
    setBusy(true);
    await signIn(field.current?.value.trim() ?? "");
    setBusy(false);
  }
  return (
    <main class="signin">
      <form class="card" onSubmit={submit}>
        <div class="line spread">
          <Brand />
          <ThemeButton />
        </div>
        <h1>Sign in to the console</h1>
        <p class="soft">See what ran in each sandbox, what left it, and whether its record can be trusted.</p>
        {ended && (
          <p class="notice" role="status">
            Your login has ended. Sign in again to go on where you were.
          </p>
        )}
        {refusal ? (
          <p class="notice bad" role="alert">
            {refusal}
          </p>
        ) : (
          error && <Problem error={error} />
        )}
        <label for="key">API key</label>
        <input id="key" ref={field} type="password" autocomplete="off" maxLength={256} required />
        <button type="submit" class="primary" disabled={busy}>
          {busy ? "Signing in…" : "Sign in"}
        </button>
        <p class="soft small">
          Whoever runs this server can give you a key with the audit role. This browser does not keep it. To view a
          bundle, open the link that <code>glassbox view</code> printed.
        </p>
      </form>
    </main>
  );
}
