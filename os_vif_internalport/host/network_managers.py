# SPDX-License-Identifier: Apache-2.0
"""Finds a network manager that would take over our devices.

One would run DHCP on a tenant's network, past any firewall, or take a device
out of its bridge.
"""

from __future__ import annotations

from collections.abc import Iterator
import configparser
import fnmatch
import pathlib
import re

_DEVICE = 'qvb01234567-89'
# A file in a later folder hides one of its name in an earlier one.
_FOLDERS = ('usr/lib', 'run', 'etc')
_UNMANAGED = re.compile(
    r'^\s*unmanaged-devices\s*\+?=.*?(?<!except:)interface-name:~?q(v|vb)?\*',
    re.MULTILINE,
)


def claims(root: pathlib.Path = pathlib.Path('/')) -> Iterator[str]:
    """Say which would, and how to stop it."""
    if (root / 'run/NetworkManager').is_dir() and not _is_excused(root):
        yield (
            'NetworkManager may claim qvb devices. In a file in '
            '/etc/NetworkManager/conf.d, set [keyfile] unmanaged-devices += '
            'interface-name:qv*,interface-name:qbr*'
        )
    if (root / 'run/systemd/netif').is_dir() and (path := _networkd(root)):
        yield (
            f'systemd-networkd would apply {path.name} to qvb devices. In '
            '/etc/systemd/network/00-internalport.network, set [Match] '
            'Name=qv* qbr* and [Link] Unmanaged=yes'
        )


def _is_excused(root: pathlib.Path) -> bool:
    files = _files(root, 'NetworkManager/NetworkManager.conf')
    files += _files(root, 'NetworkManager/conf.d/*.conf')
    return any(_UNMANAGED.search(_text(path)) for path in files)


def _networkd(root: pathlib.Path) -> pathlib.Path | None:
    """Return the first file that matches, unless it says to keep away."""
    for path in _files(root, 'systemd/network/*.network'):
        unit = configparser.ConfigParser(strict=False, interpolation=None)
        try:
            unit.read_string(_text(path))
        except configparser.Error:
            continue
        match = dict(unit['Match']) if 'Match' in unit else {}
        # Any other key, such as a MAC address, singles out another device.
        if (
            match
            and match.keys() <= {'name', 'type'}
            and _matches(match.get('name', '*'), _DEVICE)
            and _matches(match.get('type', '*'), 'ether')
        ):
            answer = unit.get('Link', 'Unmanaged', fallback='no').lower()
            return None if unit.BOOLEAN_STATES.get(answer) else path
    return None


def _matches(globs: str, value: str) -> bool:
    patterns = globs.removeprefix('!').split()
    is_listed = any(fnmatch.fnmatchcase(value, each) for each in patterns)
    return is_listed != globs.startswith('!')


def _files(root: pathlib.Path, pattern: str) -> list[pathlib.Path]:
    by_name = {
        path.name: path
        for folder in _FOLDERS
        for path in (root / folder).glob(pattern)
    }
    return [by_name[name] for name in sorted(by_name)]


def _text(path: pathlib.Path) -> str:
    return path.read_text(encoding='utf-8-sig', errors='replace')
