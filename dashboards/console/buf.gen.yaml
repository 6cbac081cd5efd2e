# The API's messages as TypeScript types, for tsc. Run from the repository's root.
version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: dashboards/console/api/gen
    opt: [target=ts, json_types=true]
    include_imports: true
    strategy: all
