"""Treats the user data on standard input as cloud-init does, short of acting on it, and prints the result as JSON."""

import json
import sys

from cloudinit import safeyaml
from cloudinit.config.schema import validate_cloudconfig_schema
from cloudinit.handlers import type_from_starts_with
from cloudinit.handlers.jinja_template import render_jinja_payload

INSTANCE_DATA = {
    "v1": {"local_hostname": "host-a", "region": "north", "public_ssh_keys": ["k1", "k2"]},
    "ds": {"meta_data": {"hostname": "host-a", "local-ipv4": "192.0.2.1", "odd": "\"a\\b\"\n\t'é🙂' {{ x }}"}},
}

payload = sys.stdin.buffer.read().decode()
if type_from_starts_with(payload) == "text/jinja2":
    payload = render_jinja_payload(payload, "user-data", INSTANCE_DATA)
if type_from_starts_with(payload) != "text/cloud-config":
    sys.exit("this is not cloud-config")
config = safeyaml.load(payload)
validate_cloudconfig_schema(config, strict=True)
json.dump(config, sys.stdout)
