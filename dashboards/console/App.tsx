import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { asFailure } from "./api/http";
import type { Login } from "./api/types";
import { useLogin } from "./lib/login";
import { type Route, useRoute } from "./lib/route";
import { Findings } from "./pages/Findings";
import { Health } from "./pages/Health";
import { Search } from "./pages/Search";
import { Sessions } from "./pages/Sessions";
import { BadLink, SignIn } from "./pages/SignIn";
import { Session } from "./session/Session";
import { Empty, Loading, Problem } from "./ui/States";
import { TopBar } from "./ui/TopBar";

function Page({ route, login }: { route: Route; login: Login }) {
  const [crash, recover] = useErrorBoundary();
  const { path, params } = route;
  const id = login.onlySessionId ?? (path[0] === "sessions" ? path[1] : undefined);
  if (crash) return <Problem error={asFailure(crash)} retry={recover} />;
  if (id) return <Session key={id} id={id} route={route} login={login} />;
  switch (path[0] ?? "sessions") {
    case "sessions":
    case "signin":
      return <Sessions params={params} />;
    case "search":
      return <Search params={params} />;
    case "findings":
      return <Findings params={params} />;
    case "health":
      return <Health />;
    default:
      return (
        <Empty title="There is no such page">
          <a href="#/">Go to the sessions</a>
        </Empty>
      );
  }
}

export function App() {
  const route = useRoute();
  const { login, checking, ended, error, signIn, signOut } = useLogin(route);
  const place = login?.onlySessionId ?? route.path.slice(0, 2).join("/");
  useEffect(() => scrollTo(0, 0), [place]);
  // Signing in takes the link out of the address, so that it was one must be remembered.
  const atLink = route.path[0] === "signin" && Object.keys(route.params).length > 0;
  const [linked, setLinked] = useState(atLink);
  useEffect(() => setLinked((was) => atLink || (was && !login)), [login, atLink]);
  if (checking) return <Loading what="Signing in" />;
  if (!login && linked && (!error || error.code === "unauthenticated"))
    return <BadLink dismiss={() => setLinked(false)} />;
  if (!login) return <SignIn signIn={signIn} ended={ended} error={error} />;
  return (
    <>
      <TopBar login={login} section={route.path[0] ?? "sessions"} signOut={signOut} />
      <main tabIndex={-1}>
        <Page key={place} route={route} login={login} />
      </main>
    </>
  );
}
