#!/bin/sh
# Starts a Ray node in the foreground; Ctrl-C ends it. See docs/running.md.
#   cluster/start.sh head                    on loopback, for this machine alone
#   cluster/start.sh head --host ADDRESS     for other machines to join
#   cluster/start.sh worker --host ADDRESS --address HEAD:6379
python=$(dirname "$0")/../.venv/bin/python
[ -x "$python" ] || python=python3
exec "${PYTHON:-$python}" -m lexmill.runtime.head "$@"
