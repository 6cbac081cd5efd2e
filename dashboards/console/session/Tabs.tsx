import type { Login } from "../api/types";
import { capital } from "../lib/format";
import { navigate } from "../lib/route";
import { Events } from "./Events";
import { Lineage } from "./Lineage";
import { Output } from "./Output";
import { Resources } from "./Resources";
import { link, type View } from "./view";

function Panel({ view, login }: { view: View; login: Login }) {
  switch (view.tab) {
    case "resources":
      return <Resources view={view} />;
    case "output":
      return <Output view={view} />;
    case "lineage":
      return <Lineage view={view} alone={Boolean(login.onlySessionId)} />;
    default:
      return <Events view={view} />;
  }
}

export function Tabs({ view, login }: { view: View; login: Login }) {
  const output = login.roles?.some((role) => role === "ROLE_RUN" || role === "ROLE_ADMIN") ? ["output"] : [];
  const tabs = ["events", "files", "network", "packages", "secrets", "resources", ...output, "lineage"];
  const index = Math.max(0, tabs.indexOf(view.tab === "disk" ? "files" : view.tab));
  const known = view.tab === "disk" || tabs.includes(view.tab);

  function onKeyDown(event: KeyboardEvent) {
    const to = { ArrowRight: (index + 1) % tabs.length, ArrowLeft: index - 1, Home: 0, End: -1 }[event.key];
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    navigate(link(view, {}, tabs.at(to)), true);
    document.getElementById(`tab-${tabs.at(to)}`)?.focus();
  }
  return (
    <div class="tabs">
      <div role="tablist" aria-label="Evidence" onKeyDown={onKeyDown}>
        {tabs.map((tab, i) => (
          <button
            type="button"
            key={tab}
            id={`tab-${tab}`}
            role="tab"
            aria-selected={i === index}
            aria-controls="tabpanel"
            tabIndex={i === index ? 0 : -1}
            onClick={() => navigate(link(view, {}, tab))}
          >
            {capital(tab)}
          </button>
        ))}
      </div>
      <div id="tabpanel" role="tabpanel" aria-labelledby={`tab-${tabs[index]}`}>
        <Panel view={known ? view : { ...view, tab: "events" }} login={login} />
      </div>
    </div>
  );
}
