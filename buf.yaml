version: v2
modules:
  - path: proto
  # Made by `make generate`.
  - path: bin/protodeps
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
