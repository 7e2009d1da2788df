# SPDX-License-Identifier: Apache-2.0
"""Shaker's test classes, as flows of iperf3 and ping."""

import argparse
from collections.abc import Mapping
import re
import shlex
from typing import Any
from typing import NoReturn

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import schema
from os_vif_internalport.bench.traffic import flows as flows_
from os_vif_internalport.bench.traffic import senders

Definition = Mapping[str, Any]

_PING = senders.MEASURES['ping']
_TOOLS = {'transactions': 'a Python script'}
_DURATION = model.Measure('duration', 's', higher_is_better=False)


def _loaded(streams: int, *directions: str) -> tuple[flows_.Flow, ...]:
    """Flent pings while it loads."""
    found = []
    for direction in directions:
        stat, measure = (
            f'tcp_{direction}',
            model.Measure(f'tcp-{direction}', 'Mbit/s', True),
        )
        options = [
            f'--parallel={streams}',
            *['--reverse'] * (direction != 'upload'),
        ]
        found += [
            flows_.Flow(
                'iperf3', f'{stat}_received', measure, (*options,), (stat,)
            )
        ]
    return (*found, _PING)


# Each class's default comes first.
_METHODS: dict[str, dict[str, tuple[flows_.Flow, ...]]] = {
    'flent': {
        'tcp_download': _loaded(1, 'download'),
        'tcp_upload': _loaded(1, 'upload'),
        'tcp_bidirectional': _loaded(1, 'upload', 'download'),
        'tcp_1down': _loaded(1, 'download'),
        'tcp_1up': _loaded(1, 'upload'),
        'tcp_4down': _loaded(4, 'download'),
        'tcp_4up': _loaded(4, 'upload'),
        'rrul_be': _loaded(4, 'upload', 'download'),
        'ping': (_PING,),
    },
    'netperf': {
        'tcp_stream': (senders.iperf3(),),
        'tcp_maerts': (senders.iperf3('--reverse'),),
        'udp_stream': (senders.iperf3('--udp', '--bitrate=0'),),
        'tcp_rr': (senders.MEASURES['tcp-rr'],),
        'udp_rr': (senders.MEASURES['udp-rr'],),
        'tcp_crr': (senders.MEASURES['tcp-crr'],),
    },
}
_IPERF_KEYS = {
    'buffer_size': 'length',
    'datagram_size': 'length',
    'bandwidth': 'bitrate',
    'mss': 'set-mss',
    'threads': 'parallel',
}
_COMMON_KEYS = {'title', 'class', 'time', 'interval', 'sla', 'host'}

# What "args" may hold. The rest could name a host, or read or write a file.
_SWITCHES = ('-u --udp', '-R --reverse', '-N --no-delay', '-Z --zerocopy')
_OPTIONS = (
    *('-b --bandwidth --bitrate', '-l --len --length', '-P --parallel'),
    *('-M --mss --set-mss', '-w --window', '-C --congestion', '-S --tos'),
    *('-O --omit', '-k --blockcount', '-n --num --bytes', '--dscp'),
    *('--fq-rate', '--pacing-timer'),
)


def flows(
    test: Definition, place: document.Place
) -> tuple[tuple[flows_.Flow, ...], list[str]]:
    """Return a test's flows, and notes on how they differ from Shaker's."""
    kind = test['class']
    notes = []
    if kind == 'shell':
        found, keys = _shell(test, place), {'program', 'script'}
    elif kind in _METHODS:
        methods, keys = _METHODS[kind], {'method'}
        method = test.get('method', next(iter(methods)))
        if method.lower() not in methods:
            raise document.Refusal(
                [*place, 'method'],
                f"{kind}'s method {method!r} cannot be run: "
                f'{document.suggest(method, methods)}',
            )
        found = methods[method.lower()]
        stand_ins = ' and '.join(
            sorted({_TOOLS.get(flow.sender, flow.sender) for flow in found})
        )
        notes += [f"{kind}'s method {method} runs on {stand_ins}."]
    else:
        found = _iperf(test, place)
        keys = {*_IPERF_KEYS, 'udp', 'reverse', 'args', 'csv'}
        if kind != 'iperf3':
            notes += [f'The class {kind} runs on iperf3.']
    notes += [
        f'The class {kind} ignores {key}, as it does in Shaker.'
        for key in test
        if key not in keys | _COMMON_KEYS
    ]
    return found, notes


def _shell(test: Definition, place: document.Place) -> tuple[flows_.Flow, ...]:
    if ('program' in test) == ('script' in test):
        raise document.Refusal(
            place, 'a shell test needs either program or script'
        )
    script = test.get('program', test.get('script'))
    return (
        flows_.Flow('shell', 'duration', _DURATION, ('bash', '-c', script)),
    )


def _iperf(test: Definition, place: document.Place) -> tuple[flows_.Flow, ...]:
    options: dict[str, object] = {
        name: True for name in ('udp', 'reverse') if test.get(name)
    }
    for key, name in _IPERF_KEYS.items():
        if key in test and (key != 'datagram_size' or 'udp' in options):
            options[name] = test[key]
    if test['class'] != 'iperf3' and 'udp' not in options:
        options['no-delay'] = True
    try:
        options |= _Arguments().read(test.get('args', ''))
    except ValueError as error:
        raise document.Refusal([*place, 'args'], f'args: {error}') from None
    arguments = tuple(
        f'--{name}' if value is True else f'--{name}={value}'
        for name, value in options.items()
    )
    return (senders.iperf3(*arguments),)


class _Arguments(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(
            add_help=False,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        for spellings in (*_SWITCHES, *_OPTIONS):
            names = spellings.split()
            self.add_argument(
                *names,
                dest=names[-1].removeprefix('--'),
                action='store_true' if spellings in _SWITCHES else 'store',
            )

    def read(self, text: str) -> dict[str, object]:
        known, rest = self.parse_known_args(shlex.split(text))
        if rest:
            names = (each.split()[-1] for each in (*_SWITCHES, *_OPTIONS))
            hint = document.suggest(rest[0], names)
            self.error(f'{rest[0]!r} is not passed to iperf3: {hint}')
        for name, value in vars(known).items():
            is_free = value is True or name in ('congestion', 'tos', 'dscp')
            if not (is_free or re.match(schema.SIZE, value)):
                self.error(f'--{name} should be a number, not {value!r}')
        return vars(known)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)
