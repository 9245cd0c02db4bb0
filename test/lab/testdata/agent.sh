#!/bin/sh
# Stands in for the agent: keeps a plain etcd running, and keeps writing to the one that /etc/peer names.
[ "${1:-}" = --version ] && exit
root=${2:-} address=${4:-0.0.0.0}
while [ -f "$root/etc/peer" ]; do
	"$root/usr/bin/etcdctl" --endpoints="$(cat "$root/etc/peer")" --dial-timeout=1s --command-timeout=1s put visitor here
	sleep 0.1
done &
while :; do
	"$root/usr/bin/etcd" --data-dir="$root/var/lib/etcd" --log-level=warn --heartbeat-interval=20 --election-timeout=100 \
		--listen-client-urls="http://$address:2379" --advertise-client-urls=http://127.0.0.1:2379 \
		--listen-peer-urls="http://$address:2380"
	sleep 0.1
done
