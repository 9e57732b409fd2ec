"""On the PYTHONPATH, makes every Python process refuse and record any contact beyond loopback."""

import ipaddress
import os
import sys


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "", "localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        note(f"refused {event} {host} {sys.argv[0]}")
        raise PermissionError(f"no contact with {host}")


def note(line):
    with open(os.environ["NO_CONTACT_LOG"], "a") as log:
        print(line, file=log)


sys.addaudithook(refuse)
note(f"watching {' '.join(sys.orig_argv)[:200]}")
