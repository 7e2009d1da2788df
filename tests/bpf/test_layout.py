# SPDX-License-Identifier: Apache-2.0
"""Python's structures and constants are C's, as clang lays those out."""

import ctypes
import enum
import pathlib
import re
import shutil
import struct
import subprocess

import fixtures
import testtools

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.bypass import layout as bypass_layout

SOURCE = programs.OBJECT.with_name('src')
MODULES = (layout, table, bypass_layout)
STRUCTURES = {'Entry': 'connection', 'Share': 'table'}
#: The fields of each key that is packed by a format, but for its gaps.
KEYS = {
    'KEY_HEAD': (None, 'bits owner'),
    'INDEX_KEY': ('index_key', 'bits owner index'),
    'ADDRESS_KEY': ('address_key', 'bits owner subset version address'),
    'LISTED': (
        'connection',
        'flow.local flow.remote flow.local_port flow.remote_port '
        'flow.protocol flow.version judged expires_s flags state rule born_s',
    ),
    'USE_KEY': ('use_key', 'bits owner rule'),
    'SERVICE_KEY': (
        'service_key',
        'bits owner direction version protocol port',
    ),
    'VLAN_KEY': ('vlan_key', 'parent vlan'),
}
PREFIXES = {'Mode': 'MODE_', 'Verdict': 'DROP_', 'EventKind': 'EVENT_'}
SPELLINGS = {
    **{'DROP_PASS': 'PASS', 'NONE': '0', 'CLOSE': 'CLOSED'},
    **{'SYN_SENT2': 'BOTH_SYN_SENT', 'SYN_RECV': 'SYN_RECEIVED'},
}


def members(kind):
    for module in MODULES:
        for name, found in vars(module).items():
            if not name.startswith('_') and kind(found):
                yield name, found


def subclass_of(base):
    return lambda found: isinstance(found, type) and issubclass(found, base)


def field(structure, name, offset, size):
    yield f'offsetof(struct {structure}, {name}) == {offset}'
    yield f'sizeof(((struct {structure} *)0)->{name}) == {size}'


def of_structures():
    for name, found in members(subclass_of(ctypes.Structure)):
        snake = re.sub('(?<=.)([A-Z])', r'_\1', name).lower()
        structure = STRUCTURES.get(name, snake)
        yield f'sizeof(struct {structure}) == {ctypes.sizeof(found)}'
        for each, _ in found._fields_:
            place = getattr(found, each)
            yield from field(structure, each, place.offset, place.size)


def of_keys():
    every = [its for its, names in KEYS.values() if its and 'bits' in names]
    for name, found in members(lambda f: isinstance(f, struct.Struct)):
        structure, names = KEYS[name]
        places, offset = [], 0
        for code in re.findall(r'\d*\w', found.format):
            size = struct.calcsize(f'={code}')
            places += [(offset, size)] * (code[-1] != 'x')
            offset += size
        if structure:
            yield f'sizeof(struct {structure}) == {found.size}'
        for each, place in zip(names.split(), places, strict=True):
            for its in [structure] if structure else every:
                yield from field(its, each, *place)


def of_constants():
    for name, found in members(subclass_of(enum.Enum)):
        for member in found:
            spelt = PREFIXES.get(name, '') + member.name
            yield f'{SPELLINGS.get(spelt, spelt)} == {member.value}'
    yield f'VERDICTS == {len(layout.Verdict)}'
    for name, value in members(lambda found: type(found) is int):
        if name != 'PER_PORT':
            yield f'{name} == {value}'


class LayoutTest(testtools.TestCase):
    def untrue(self, claims):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        shutil.copytree(SOURCE, folder, dirs_exist_ok=True)
        # It includes all of the headers.
        with (folder / 'bypass/bypass.c').open('a') as file:
            file.write(
                '#undef offsetof\n#define offsetof __builtin_offsetof\n'
            )
            file.writelines(f'_Static_assert({c}, "{c}");\n' for c in claims)
        done = subprocess.run(
            ['bash', folder / 'build', folder / 'bypass.o'],
            capture_output=True,
            text=True,
        )
        return done.stderr if done.returncode else ''

    def test_every_size_offset_and_constant_agrees(self):
        claims = [*of_structures(), *of_keys(), *of_constants()]
        self.assertGreater(len(claims), 200)
        self.assertEqual('', self.untrue(claims))

    def test_a_wrong_offset_shows(self):
        self.assertIn('qvb) == 3', self.untrue(field('port', 'qvb', 3, 4)))

    def test_the_build_refuses_padding(self):
        padded = 'sizeof(struct { char one; int other; })'
        self.assertIn('-Wpadded', self.untrue([padded]))
