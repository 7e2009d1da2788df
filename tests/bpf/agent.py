# SPDX-License-Identifier: Apache-2.0
"""Drives a firewall as Neutron's agent does, until it is killed."""

import contextlib
import importlib.metadata
import multiprocessing
import pathlib
import select
import sys
import traceback

from neutron import privileged
from neutron.agent import firewall as drivers
from neutron.agent.common import ovs_lib
from neutron.agent.linux import iptables_firewall  # noqa: F401 (before a fork)
from oslo_config import cfg
import psutil
from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import options as bpf_options
from tests import neutron_agent

FORK = multiprocessing.get_context('fork')


class AgentError(Exception):
    pass


class Agent:
    def __init__(
        self, driver, namespace=None, prepare=None, ovsdb=None, **options
    ):
        """``prepare`` runs in the agent first, and may name another driver."""
        self._pipe, theirs = FORK.Pipe()
        arguments = (theirs, driver, namespace, prepare, ovsdb, options)
        self._process = FORK.Process(target=_run, args=arguments)
        self._process.start()
        self.pid = self._process.pid
        theirs.close()

    def kill(self):
        self._process.kill()
        self._process.join()

    def tell(self, cloud):
        self._pipe.send(cloud)

    def wait(self, timeout_s=1200):
        """Return when it has started, or applied what it was told."""
        if not self._pipe.poll(timeout_s):
            raise AssertionError('the agent hangs')
        try:
            failure = self._pipe.recv()
        except EOFError:
            failure = 'the agent has died'
        if failure:
            raise AgentError(failure)

    def daemon(self):
        """Return the one other process in its network namespace."""
        own = _namespace(self.pid)
        (pid,) = (
            pid
            for pid in psutil.pids()
            if pid != self.pid and _namespace(pid) == own
        )
        return psutil.Process(pid)


def with_daemon():
    """For ``prepare``. The first daemon is a fork, so it shares any fault."""
    helper = str(pathlib.Path(sys.executable).with_name('privsep-helper'))
    cfg.CONF.set_override('helper_command', helper, 'privsep')
    firewall.fork_daemon()


def as_deployed():
    """For ``prepare``: with a daemon, and eventlet where Neutron has that."""
    with_daemon()
    if int(importlib.metadata.version('neutron').partition('.')[0]) < 27:
        privileged.default.stop()
        importlib.import_module('eventlet').monkey_patch()


def _namespace(pid):
    with contextlib.suppress(OSError):
        return pathlib.Path(f'/proc/{pid}/ns/net').readlink()


def _run(pipe, name, namespace, prepare, ovsdb, options):
    with _answering(pipe):
        if namespace:
            netns.setns(namespace)
        firewall.configure()
        for option, value in options.items():
            cfg.CONF.register_opts(bpf_options.OPTIONS, 'SECURITYGROUP')
            cfg.CONF.set_override(option, value, 'SECURITYGROUP')
        attachment.TAP_SETTLES_S = 0
        name = (prepare and prepare()) or name
        given = {}
        if ovsdb:
            cfg.CONF.set_override('ovsdb_connection', ovsdb, 'OVS')
            given['integration_bridge'] = ovs_lib.OVSBridge('br-int')
        driver = drivers.load_firewall_driver_class(name)(**given)
    while True:
        # Under eventlet, only this lets the driver's threads run.
        select.select([pipe], [], [])
        told = pipe.recv()
        with _answering(pipe):
            if callable(told):
                told(driver)
            else:
                neutron_agent.tell(driver, told)


@contextlib.contextmanager
def _answering(pipe):
    try:
        yield
    except Exception:
        pipe.send(traceback.format_exc())
    else:
        pipe.send(None)
