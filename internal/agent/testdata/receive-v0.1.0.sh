#!/bin/sh
set -u
trap '' PIPE
dir="${1:-}/opt/etcd-agent"
agent="${1:-}/opt/etcd-agent/etcd-agent"
refuse() { echo "refused: $1"; exit 1; }
[ -e "$agent" ] && exit 0
arch=$(uname -m)
case $arch in x86_64) arch=amd64 ;; aarch64) arch=arm64 ;; esac
echo "etcd-agent-receiver $arch"
case $arch in
@ARCH@) size=@SIZE@ sum=@SUM@ ;;
*) refuse "the user data names no agent for $arch" ;;
esac
mkdir -p "$dir" && part=$(mktemp "$dir/part.XXXXXX") || refuse "cannot write to /opt/etcd-agent"
trap 'rm -f "$part"' EXIT
trap 'exit 1' HUP INT TERM
timeout 120 head -c "$size" >"$part" || refuse "the transfer timed out, or the disk is full"
[ "$(sha256sum <"$part")" = "$sum  -" ] || refuse "the SHA-256 is not the one in the user data"
chmod 755 "$part" && sync "$part" && mv -f "$part" "$agent" || refuse "cannot write to /opt/etcd-agent"
echo accepted
exit 0
