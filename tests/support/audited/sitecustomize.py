"""Loaded by every Python process that has this folder on its path: records and refuses outside calls.

The loopback port in AUDIT_TRIPWIRE counts as outside, so that a test can show that the hook works.
"""

import ipaddress
import os
import sys

_LOG, _TRIPWIRE = os.environ["AUDIT_LOG"], int(os.environ["AUDIT_TRIPWIRE"])


def _record(line):
    with open(_LOG, "a") as log:
        log.write(f"{os.getpid()} {line}\n")


def _is_inside(host, port):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "", "localhost") and port != _TRIPWIRE
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback and port != _TRIPWIRE


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        target = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        target = (*arguments, None)
    else:
        return
    if isinstance(target, tuple) and not _is_inside(*target[:2]):
        _record(f"refused {target[0]}:{target[1]}")
        raise PermissionError(f"{event} to {target[:2]} was refused by the test")


_record("watched")
sys.addaudithook(_audit)
