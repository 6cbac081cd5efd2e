import { useEffect, useState } from "preact/hooks";
import { review } from "../api/client";
import type { Login } from "../api/types";
import { shortId } from "../lib/format";
import { useQuery, useTick } from "../lib/query";
import { type Route, useTitle } from "../lib/route";
import { isLive } from "../lib/words";
import { Empty, Loading, Problem } from "../ui/States";
import { Detail } from "./Detail";
import { Explorer } from "./Explorer";
import { Broken, Header } from "./Header";
import { Summary } from "./Summary";
import { TrustPanel } from "./TrustPanel";
import { viewOf } from "./view";

/** A session's overview and its verdict. They load apart, since a check reads the whole record. */
function useSession(sessionId: string, fixed: boolean) {
  const [state, setState] = useState<string>();
  const pace = fixed || !state || state === "closed" ? 0 : isLive(state) ? 2000 : 15_000;
  const overview = useQuery(sessionId, (signal) => review("getOverview", { sessionId }, signal), useTick(pace));
  const trust = useQuery(
    sessionId,
    async (signal) => (await review("verifyRecord", { sessionId }, signal)).trust ?? {},
    useTick(pace && 30_000),
  );
  const latest = overview.data?.overview?.card?.state;
  useEffect(() => {
    if (state) trust.reload();
    setState(latest);
  }, [latest]);
  return { overview, trust };
}

export function Session({ id, route, login }: { id: string; route: Route; login: Login }) {
  useTitle(`Session ${shortId(id)}`);
  const { overview, trust } = useSession(id, Boolean(login.onlySessionId));
  const view = overview.data && viewOf(id, route, overview.data.overview ?? {}, trust.data);

  if (!view && ["not_found", "invalid_argument"].includes(overview.error?.code ?? "")) {
    return (
      <Empty title="Session not found">
        The link may be incomplete, or the session may belong to another tenant. <a href="#/">See your sessions</a>
      </Empty>
    );
  }
  return (
    <>
      <Header id={id} card={view?.overview.card} trust={trust} />
      <div class="session">
        <div class="lead">
          {trust.data?.verdict === "altered" && <Broken id={id} trust={trust.data} />}
          {overview.error && <Problem error={overview.error} retry={overview.reload} />}
          {view ? <Summary view={view} /> : !overview.error && <Loading what="Reading the record" />}
        </div>
        <div class="rail">
          <TrustPanel id={id} trust={trust} view={view} file={login.bundleName} />
          {view?.seq && <Detail view={view} seq={view.seq} />}
        </div>
        {view && <Explorer view={view} login={login} />}
      </div>
    </>
  );
}
