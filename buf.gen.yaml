version: v2
inputs:
  - directory: proto
plugins:
  - local: [go, tool, protoc-gen-go]
    out: proto
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-connect-go]
    out: proto
    opt: [paths=source_relative, simple]
  - local: [go, run, ./tools/apireference]
    out: docs
    strategy: all
