#!/bin/sh
# Runs each named tester in a folder of its own, between lines that frame its output.
for name; do
	mkdir -p "/work/$name" && cd "/work/$name" || exit
	echo "== $name"
	python3 -S "/testers/$name.py" 2>&1
	echo "== exit $?"
done
