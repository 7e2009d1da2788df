# SPDX-License-Identifier: Apache-2.0
"""The keys and types of a scenario file: Shaker's, and ``matrix``."""

from collections.abc import Iterator
import itertools
import math
import reprlib
from typing import Any

import jsonschema

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.scenario import document

Schema = dict[str, Any]

SIZE = r'^\d+(\.\d+)?[KMGTkmgt]?(/\d+)?\Z'

_MAX_FAULTS = 20
_TYPE_NAMES = {
    'array': 'a list',
    'boolean': 'on or off',
    'integer': 'a whole number',
    'null': 'empty',
    'number': 'a number',
    'object': 'a mapping of keys',
    'string': 'text',
}


def _keys(*required: str, **properties: Schema) -> Schema:
    return {
        'type': 'object',
        'properties': properties,
        'required': list(required),
        'additionalProperties': False,
    }


def _list(items: Schema) -> Schema:
    return {'type': 'array', 'items': items, 'minItems': 1}


def _whole(least: int, most: int) -> Schema:
    return {'type': 'integer', 'minimum': least, 'maximum': most}


def _one_of(*names: str) -> Schema:
    return {'enum': list(names)}


def _either(kind: str, then: Schema, otherwise: Schema) -> Schema:
    # Unlike "anyOf", this leaves no doubt about which fault to name.
    return {'if': {'type': kind}, 'then': then, 'else': otherwise}


def _some(item: Schema) -> Schema:
    return _either('array', _list(item), item)


_TEXT = {'type': 'string'}
_TITLE = {'type': ['string', 'null'], 'maxLength': 200}
_SWITCH = _either('integer', _whole(0, 1), {'type': 'boolean'})
_SIZE = {
    'type': ['number', 'string'],
    'minimum': 0,
    'pattern': SIZE,
    'example': '1000M',
}
_RULES = _whole(0, 10_000)
_COUNT = _whole(0, 250)

#: A test runs once for each value in a list of any of these.
TEST_AXES = {
    'method': _TEXT,
    'udp': _SWITCH,
    'reverse': _SWITCH,
    'bandwidth': _SIZE,
    'buffer_size': _SIZE,
    'datagram_size': _SIZE,
    'mss': _whole(1, 65_535),
    'threads': _whole(1, 128),
    'args': _TEXT,
}
_TEST = _keys(
    'class',
    title=_TITLE,
    time=_whole(1, 86_400),
    interval={'type': 'number', 'minimum': 0.1, 'maximum': 60},
    sla={'type': 'array', 'items': _TEXT | {'maxLength': 1000}},
    host=_TEXT | {'pattern': r'^[\w:][\w.:%-]*\Z', 'example': '192.0.2.7'},
    csv=_SWITCH,
    program=_TEXT,
    script=_TEXT,
    **{name: _some(TEST_AXES[name]) for name in TEST_AXES},
    **{
        'class': _one_of(
            'iperf3', 'iperf', 'iperf_graph', 'flent', 'netperf', 'shell'
        )
    },
)
_ACCOMMODATION = _either(
    'object',
    _keys(
        density=_whole(1, 100),
        compute_nodes=_whole(1, 10_000),
        zones=_list(_TEXT),
    ),
    _one_of(
        *('pair', 'alone', 'single_room', 'double_room', 'mixed_room'),
        *('cross_az', 'best_effort'),
    ),
)
_NEIGHBOURS = _keys(
    'count',
    count=_COUNT,
    network=_one_of('other', 'same', 'own'),
    busy=_SWITCH,
    rules=_RULES,
)
AXES = {
    'link': _one_of('veth', 'internal', study.DIRECT, study.HOST_TO_HOST),
    'firewall': _one_of(*study.FIREWALLS),
    'segmentation': _one_of('vlan', 'gre', 'vxlan'),
    'underlay': _one_of('ovs', 'linux'),
    'mtu': _whole(1330, 65_000),
    'offloads': _SWITCH,
    'neighbours': _either('object', _NEIGHBOURS, _COUNT),
    'rules': _RULES,
    'ip_version': {'type': 'integer', 'enum': [4, 6]},
}
_SCENARIO = _keys(
    'execution',
    title=_TITLE,
    description={'type': ['string', 'null']},
    # Shaker adds it to the scenario that it prints in a report.
    file_name=_TEXT,
    deployment=_keys(
        template=_TEXT,
        accommodation=_list(_ACCOMMODATION),
        # Known, so that they are refused for what they are.
        agents={},
        env_file={},
        support_templates={},
    ),
    execution=_keys(
        'tests',
        progression=_one_of('linear', 'arithmetic', 'quadratic', 'geometric'),
        tests=_list(_TEST),
    ),
    matrix=_some(_keys(**{name: _some(AXES[name]) for name in AXES})),
)
_Validator = jsonschema.validators.extend(
    jsonschema.Draft7Validator,
    # To JSON Schema 2.0 is whole, and NaN is a number within any bounds.
    type_checker=jsonschema.Draft7Validator.TYPE_CHECKER.redefine_many(
        {
            'integer': lambda _, value: type(value) is int,
            'number': lambda _, v: (
                type(v) in (int, float) and abs(v) < math.inf
            ),
        }
    ),
)


def faults(data: object) -> list[document.Refusal]:
    errors = _Validator(_SCENARIO).iter_errors(data)
    found = (fault for error in errors for fault in _explain(error))
    return list(itertools.islice(found, _MAX_FAULTS))


def _explain(error: Any) -> Iterator[document.Refusal]:
    place = list(error.absolute_path)
    if error.validator == 'additionalProperties':
        known = error.schema['properties']
        for key in (key for key in error.instance if key not in known):
            hint = document.suggest(key, known)
            yield document.Refusal(
                [*place, key], f'unknown key {reprlib.repr(key)}: {hint}'
            )
        return
    yield document.Refusal(place, _cause(error, place))


def _cause(error: Any, place: document.Place) -> str:
    kind, bound = error.validator, error.validator_value
    name = next((s for s in reversed(place) if isinstance(s, str)), 'the file')
    shown = reprlib.repr(error.instance)
    if kind == 'enum':
        hint = document.suggest(error.instance, [*map(str, bound)])
        return f'unknown {name} {shown}: {hint}'
    if kind == 'type':
        kinds = [bound] if isinstance(bound, str) else bound
        wanted = ' or '.join(_TYPE_NAMES[each] for each in kinds)
        what = 'each of ' if place and place[-1] != name else ''
        return f'{what}{name} should be {wanted}, not {shown}'
    example = error.schema.get('example')
    return {
        'minimum': f'{name} is {shown}, below the limit of {bound}',
        'maximum': f'{name} is {shown}, over the limit of {bound}',
        'maxLength': f'{name} is over the limit of {bound} characters',
        'minItems': f'{name} is empty',
        'pattern': f'{name} is {shown}, not like {example}',
    }.get(kind, f'{error.message} of {name}')
