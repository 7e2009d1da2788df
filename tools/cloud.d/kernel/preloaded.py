# SPDX-License-Identifier: Apache-2.0
"""Runs ``internalport`` for ``cloud-internalport``, in a fork for each call.

In the lab VM its imports take far longer than its work, so they are made once.
"""

import gc
import json
import os
import pathlib
import socket
import socketserver
import sys

from vif_plug_ovs import ovs  # noqa: F401

from os_vif_internalport.cmd import check  # noqa: F401
from os_vif_internalport.cmd import convert  # noqa: F401
from os_vif_internalport.cmd import internalport
from os_vif_internalport.cmd import settings  # noqa: F401
from os_vif_internalport.cmd import status

SOCKET = '/run/services/internalport.sock'


class Call(socketserver.BaseRequestHandler):
    def handle(self):
        arguments, streams, _, _ = socket.recv_fds(self.request, 1 << 16, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        try:
            outcome = internalport.main(json.loads(arguments))
        except SystemExit as stop:
            outcome = stop.code
        sys.stdout.flush()
        self.request.send(bytes([outcome]))


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


if __name__ == '__main__':
    pathlib.Path(SOCKET).unlink(missing_ok=True)
    # For its first parser, cliff reads every installed package's metadata.
    status.Status(None, None).get_parser('internalport')
    gc.freeze()
    with Server(SOCKET, Call) as server:
        print('Listening', flush=True)
        server.serve_forever(poll_interval=60)
