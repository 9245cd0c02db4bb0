#!/bin/sh
# Usage: progress.sh MESSAGE COMMAND...
# Runs a slow, quiet build, and prints a dot every five seconds while it lasts.
# The compiler spends much of its time collecting garbage, unless it may use more memory.
export GOGC="${GOGC:-400}" GOMEMLIMIT="${GOMEMLIMIT:-1500MiB}"
printf '%s ' "$1"
shift
log=$(mktemp)
start=$(date +%s)
(while sleep 5; do printf .; done) 2>/dev/null &
ticker=$!
trap 'kill $ticker 2>/dev/null; rm -f "$log"' EXIT
trap 'exit 130' INT TERM
if "$@" >"$log" 2>&1; then
	echo " done in $(($(date +%s) - start)) s"
else
	echo " failed"
	cat "$log" >&2
	exit 1
fi
