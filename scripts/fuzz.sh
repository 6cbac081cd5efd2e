#!/usr/bin/env bash
# Runs every fuzz test for the given time. Go fuzzes only one at once.
set -euo pipefail
cd "$(dirname "$0")/.."

git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do
	echo "fuzzing $name in $(dirname "$file")"
	go test -run '^$' -fuzz "^$name\$" -fuzztime "${1:?usage: $0 DURATION}" "./$(dirname "$file")"
done
