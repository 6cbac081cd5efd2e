module github.com/glassbox/glassbox/tools/ocsf

go 1.26.8

require github.com/ocsf/ocsf-toolkit v0.8.0
