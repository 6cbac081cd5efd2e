// The API's names, in an auditor's words.

/** A table that is safe to ask about any string, "constructor" too. */
export const table = <T>(entries: Record<string, T>) => new Map(Object.entries(entries));

export const lanes = table({
  session: "Session",
  process: "Programs",
  file: "Files",
  disk: "Disk diff",
  dns: "DNS",
  network: "Network",
  package: "Packages",
  secret: "Secrets",
  limit: "Limits",
  vm: "Machine",
  trust: "Trust",
});

export const sources = table({
  api: "Recorded on the host, by the API that took the request.",
  gateway: "Recorded on the host, by the gateway that all traffic passes through.",
  hypervisor: "Recorded on the host, by what runs the virtual machine.",
  "host-kernel": "Recorded by the host's kernel, which watches the virtual machine from outside.",
  disk: "Read by the host from the sandbox's disk.",
  "guest-kernel": "Reported by the sandbox's kernel. A workload that took over that kernel could falsify it.",
});

export const outcomes = table({
  attempt: "Glassbox let it begin. It may still have failed.",
  success: "It happened.",
  failure: "It was tried, and did not work.",
  denied: "Glassbox refused it.",
});

export const isLive = (state: string | undefined) => ["starting", "running", "paused"].includes(state ?? "");
