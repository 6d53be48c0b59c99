#!/bin/sh
# Runs every fuzz target in turn, each for the time given: scripts/fuzz.sh 5m
set -eu
for package in $(go list ./...); do
	for target in $(go test -list '^Fuzz' "$package" | grep '^Fuzz'); do
		echo "$package $target"
		# Shrinking each new input of a slow target would otherwise take most of its time.
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 1x "$package"
	done
done
