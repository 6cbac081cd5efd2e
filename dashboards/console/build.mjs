// Bundles the console into dashboards/dist, with the licence of each library that went into it.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const here = dirname(fileURLToPath(import.meta.url));
const dist = resolve(here, "../dist");

const { metafile, outputFiles } = buildSync({
  absWorkingDir: here,
  entryPoints: { console: "main.tsx" },
  outdir: resolve(dist, "assets"),
  bundle: true,
  minify: true,
  lineLimit: 500,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  banner: { js: "/* The licences of the libraries in this file are in licenses.txt. */" },
  metafile: true,
  write: false,
});

const libraries = Object.keys(metafile.inputs).flatMap(
  (input) => input.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = [...new Set(libraries)].sort().map((folder) => {
  const read = (file) => readFileSync(resolve(here, folder, file), "utf8");
  const { name, version } = JSON.parse(read("package.json"));
  return `${name} ${version}\n\n${read("LICENSE").trim()}\n`;
});

rmSync(dist, { recursive: true, force: true });
cpSync(resolve(here, "index.html"), resolve(dist, "index.html"));
cpSync(resolve(here, "icon.svg"), resolve(dist, "assets/icon.svg"));
for (const file of outputFiles) writeFileSync(file.path, file.contents);
writeFileSync(resolve(dist, "assets/licenses.txt"), notices.join("\n\n"));
