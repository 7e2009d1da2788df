# SPDX-License-Identifier: Apache-2.0
"""What logging costs bpf_hybrid, in new connections, in drops and in CPU.

Two hosts have 500 ports each. On one, a log of ALL covers every port. One port
is sent first segments as fast as can be: some that a rule allows, and some
that none does. No switch and no guest is measured, so this is the cost at its
most visible.
"""

import argparse
from collections.abc import Iterator
import itertools
import pathlib
import tempfile
import threading
import time

from oslo_config import cfg
from oslo_log import log
import psutil

from benchmarks import bpf_connections
from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bpf.driver.log import catalogue
from os_vif_internalport.bpf.driver.log import writer

LAB = labs.USERSPACE
PORTS, ROUNDS, PACKETS, SECONDS = 500, 20, 10_000, 20
MIN_RATIO = 0.9
MAX_CPU_PERCENT = 15
HTTPS = {
    'direction': 'ingress',
    'ethertype': 'IPv4',
    'protocol': 'tcp',
    'port_range_min': 443,
    'port_range_max': 443,
}
#: Whether the guest sends them. No rule lets it.
KINDS = {'new connections': False, 'drops': True}


class Host:
    def __init__(self, is_logged: bool, count: int) -> None:
        self._ends = bpf_connections.wire(f'logged-{is_logged}')
        self._clients = itertools.count()
        driver = firewall.Firewall(firewall.BPF, has_daemon=True).driver
        self._folder = tempfile.TemporaryDirectory()
        self._path = pathlib.Path(self._folder.name, 'log')
        self._path.touch()
        if is_logged:
            _write_lines(driver, self._path)
            whole = catalogue.Log('log', 'tenant', 'ALL', 'web', None)
            driver.set_logs(catalogue.Catalogue([whole]))
        ports = [bpf_connections.GUEST, *firewall.neighbours(count - 1, ())]
        with driver.defer_apply():
            driver.update_security_group_rules('web', [HTTPS])
            for port in map(firewall.as_device, ports):
                driver.prepare_port_filter(
                    port
                    | {'security_groups': ['web'], 'security_group_rules': []}
                )
        firewall.await_shortcuts()

    def rate(self, is_dropped: bool) -> float:
        step = (is_dropped, bpf_connections.SYN, 0, 0)
        clients = itertools.islice(self._clients, PACKETS)
        frames = [bpf_connections.frame(each, step) for each in clients]
        before = bpf_connections.arrivals()
        found = bpf_connections.send_rate(self._ends[is_dropped], frames)
        passed = bpf_connections.arrivals() - before
        if passed != (0 if is_dropped else PACKETS):
            raise figures.CannotMeasureError(f'{passed} frames have passed')
        return found

    def cpu_percent(self, seconds: float, is_flooded: bool) -> float:
        """That of the agent and its daemon, without the sender's."""
        before, start = _others_cpu_s(), time.monotonic()
        while time.monotonic() < start + seconds:
            if is_flooded:
                self.rate(True)
            time.sleep(0.05)
        return 100 * (_others_cpu_s() - before) / (time.monotonic() - start)

    def actions(self) -> set[str]:
        text = self._path.read_text()
        return {each for each in ('ACCEPT', 'DROP') if f'={each} ' in text}


def _write_lines(driver: object, path: pathlib.Path) -> None:
    log.register_options(cfg.CONF)
    cfg.CONF.set_override('local_output_log_base', str(path), 'network_log')
    lines = log.getLogger('neutron.services.logapi').logger
    lines.setLevel('INFO')
    lines.propagate = False
    threading.Thread(target=writer.Writer(driver).run, daemon=True).start()


def _others_cpu_s() -> float:
    daemons = psutil.Process().children()
    theirs = sum(sum(each.cpu_times()[:2]) for each in daemons)
    return theirs + time.process_time() - time.thread_time()


hosts = []


def begin(is_logged: bool, count: int) -> None:
    hosts.append(Host(is_logged, count))


def ask(method: str, *arguments: object) -> object:
    return getattr(hosts[0], method)(*arguments)


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    ports, count, seconds = (
        (20, 2, 2) if args.quick else (PORTS, ROUNDS, SECONDS)
    )
    workers = {
        name: rounds.Worker(begin, name == 'on', ports)
        for name in ('on', 'off')
    }
    for is_flooded, state in enumerate(('quiet', 'one flooded')):
        for name, worker in workers.items():
            yield figures.Figure(
                f'CPU with {ports} ports, {state}, logging {name}',
                worker.call(ask, 'cpu_percent', seconds, is_flooded),
                '% of one',
                figures.at_most(MAX_CPU_PERCENT),
            )
    for kind, is_dropped in KINDS.items():
        taken = rounds.paired(
            workers,
            lambda name, _, d=is_dropped: workers[name].call(ask, 'rate', d),
            count,
        )
        for name, rates in taken.items():
            yield figures.median(f'{kind}, logging {name}', rates, 'a second')
        yield rounds.ratio(
            f'{kind}, on over off',
            *(taken['on'], taken['off'], figures.at_least(MIN_RATIO)),
        )
    time.sleep(2)
    if workers['on'].call(ask, 'actions') != {'ACCEPT', 'DROP'}:
        raise figures.CannotMeasureError('the log lacks accepts or drops')
