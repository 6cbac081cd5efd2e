// The tabs that are tables of events.
import { navigate } from "../lib/route";
import { lanes as laneNames, table } from "../lib/words";
import { Choice, SearchBox, Toggle } from "../ui/Controls";
import { Empty } from "../ui/States";
import { type Column, columns } from "./columns";
import { Grid } from "./Grid";
import { link, unfiltered, type View } from "./view";

interface Listing {
  label: string;
  lanes?: string[];
  columns: Column[];
  /** What it means that there are none. */
  none: string;
}

const { process, outcome, rule } = columns;

const everything: Listing = { label: "Events", columns: [process, outcome], none: "The record has no events yet." };

const listings = table<Listing>({
  files: {
    label: "File events",
    lanes: ["file"],
    columns: [process, outcome],
    none: "No change to a file is recorded, and no read of a sensitive one.",
  },
  disk: {
    label: "Disk diff",
    lanes: ["disk"],
    columns: [],
    none: "The host reads the disk when the session closes, or at a snapshot.",
  },
  network: {
    label: "Network and DNS",
    lanes: ["dns", "network"],
    columns: [process, outcome, rule],
    none: "No lookup or connection is recorded.",
  },
  packages: {
    label: "Packages",
    lanes: ["package"],
    columns: [process, outcome],
    none: "No package is recorded.",
  },
  secrets: { label: "Secrets", lanes: ["secret"], columns: [process, outcome], none: "No secret is recorded." },
});

function FileSides({ view }: { view: View }) {
  const sides = { files: "As it happened", disk: "Host's disk diff" };
  return (
    <div class="segments">
      {Object.entries(sides).map(([tab, label]) => (
        <button type="button" key={tab} aria-pressed={view.tab === tab} onClick={() => navigate(link(view, {}, tab))}>
          {label}
        </button>
      ))}
    </div>
  );
}

export function Events({ view }: { view: View }) {
  const { params, scope, tab } = view;
  const listing = listings.get(tab) ?? everything;
  const lane = listing === everything && params.lane;
  const filter = { ...scope, lanes: lane ? [lane] : listing.lanes, text: params.q, alertsOnly: Boolean(params.alerts) };
  const narrowed = scope.process || view.zoom || lane || params.q || params.alerts;
  return (
    <>
      <div class="toolbar">
        {(tab === "files" || tab === "disk") && <FileSides view={view} />}
        <SearchBox label="Filter events" name="q" params={params} hint="Filter by any text" />
        {listing === everything && (
          <Choice
            label="Kind"
            name="lane"
            params={params}
            options={{ "": "All kinds", ...Object.fromEntries(laneNames) }}
          />
        )}
        <Toggle label="Needs attention" name="alerts" params={params} />
      </div>
      <Grid
        key={JSON.stringify(filter)}
        view={view}
        label={listing.label}
        filter={filter}
        columns={[columns.seq, columns.time, columns.what, ...listing.columns, columns.source]}
      >
        {narrowed ? (
          <Empty title="No event matches">
            {tab === "disk" && scope.process && "The disk shows what changed, but not which process changed it. "}
            <a href={link(view, unfiltered)}>Clear the filters</a>
          </Empty>
        ) : (
          <Empty title="Nothing is recorded here">{listing.none}</Empty>
        )}
      </Grid>
    </>
  );
}
