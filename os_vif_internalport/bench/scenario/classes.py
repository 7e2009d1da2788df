# SPDX-License-Identifier: Apache-2.0
"""Shaker's test classes, as flows of iperf3 and ping."""

import argparse
from collections.abc import Mapping
import dataclasses
import re
import shlex
from typing import Any
from typing import NoReturn

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import schema

Definition = Mapping[str, Any]

_PING = study.Flow('ping', 'ping_icmp')
_UP = study.Flow('tcp', 'tcp_upload')
_DOWN = study.Flow('tcp', 'tcp_download', ('--reverse',))
_FLOOD = study.Flow('udp', 'packets', ('--udp', '--bitrate=0'))


def _four(flow: study.Flow) -> study.Flow:
    return dataclasses.replace(
        flow, arguments=(*flow.arguments, '--parallel=4')
    )


# Each class's default comes first. Flent pings while it loads.
_METHODS: dict[str, dict[str, tuple[study.Flow, ...]]] = {
    'flent': {
        'tcp_download': (_DOWN, _PING),
        'tcp_upload': (_UP, _PING),
        'tcp_bidirectional': (_UP, _DOWN, _PING),
        'tcp_1down': (_DOWN, _PING),
        'tcp_1up': (_UP, _PING),
        'tcp_4down': (_four(_DOWN), _PING),
        'tcp_4up': (_four(_UP), _PING),
        'rrul_be': (_four(_UP), _four(_DOWN), _PING),
        'ping': (_PING,),
    },
    'netperf': {
        'tcp_stream': (study.Flow('tcp', 'bandwidth'),),
        'tcp_maerts': (study.Flow('tcp', 'bandwidth', ('--reverse',)),),
        'udp_stream': (_FLOOD,),
        'tcp_rr': (_PING,),
        'udp_rr': (_PING,),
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
) -> tuple[tuple[study.Flow, ...], list[str]]:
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
                f"{kind}'s method {method!r} cannot be run on iperf3 and "
                f'ping: {document.suggest(method, methods)}',
            )
        found = methods[method.lower()]
        tools = {'ping' if f.kind == 'ping' else 'iperf3' for f in found}
        stand_ins = ' and '.join(sorted(tools))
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


def _shell(test: Definition, place: document.Place) -> tuple[study.Flow, ...]:
    if ('program' in test) == ('script' in test):
        raise document.Refusal(
            place, 'a shell test needs either program or script'
        )
    script = test.get('program', test.get('script'))
    return (study.Flow('shell', 'duration', ('bash', '-c', script)),)


def _iperf(test: Definition, place: document.Place) -> tuple[study.Flow, ...]:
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
    if 'udp' in options:
        return (study.Flow('udp', 'packets', arguments),)
    return (study.Flow('tcp', 'bandwidth', arguments),)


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
