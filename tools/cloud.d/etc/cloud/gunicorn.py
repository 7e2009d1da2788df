# SPDX-License-Identifier: Apache-2.0
"""How gunicorn serves each API."""

import sys

workers = 1
threads = 8
# A busy machine is no reason to kill a worker, or to reset a connection.
timeout = 0
keepalive = 0
control_socket_disable = True


def post_fork(server, worker):
    # The services would parse gunicorn's arguments as their own.
    del sys.argv[1:]


def post_worker_init(worker):
    worker.log.info('The application is loaded')
