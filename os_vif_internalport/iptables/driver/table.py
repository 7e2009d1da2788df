# SPDX-License-Identifier: Apache-2.0
"""Indexes one table, in the lines that Neutron is about to load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from os_vif_internalport.iptables.driver import index
from os_vif_internalport.iptables.driver import proof
from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import shortcut

#: Each table's chains that grow with every port, without Neutron's prefix.
GROWING = {
    'filter': ('FORWARD', 'INPUT', 'sg-chain'),
    'nat': ('PREROUTING',),
    'raw': ('PREROUTING',),
}
# Every packet of a guest meets these. Only its first meets nat's.
_HOT = {'filter': ('FORWARD',), 'nat': (), 'raw': ('PREROUTING',)}

#: Each table's last flat chains, with their index and its proof.
Proven = dict[str, tuple[rules.Chains, index.Index, proof.Proof]]


class Table(NamedTuple):
    version: int
    name: str


def indexed(
    lines: Sequence[str],
    table: str,
    wrap_name: str,
    addresses: shortcut.Addresses,
    proven: Proven | None = None,
) -> list[str]:
    """Return the lines with the growing chains replaced, or raise.

    With ``proven``, IPv6 uses the index of IPv4, and a change of rules alone
    uses that of the apply before.
    """
    growing = [f'{wrap_name}-{name}' for name in GROWING[table]]
    flat: dict[str, list[str]] = {}
    kept = []
    for line in lines:
        verb, _, rest = line.partition(' ')
        if verb.startswith(':') and verb[1:] in growing:
            flat.setdefault(verb[1:], [])
        chain, _, text = rest.partition(' ')
        if verb == '-A' and chain in growing:
            flat.setdefault(chain, []).append(text)
        else:
            kept.append(line)
    if growing[0] not in flat:
        raise rules.Unexpected(f'there is no chain {growing[0]}')

    proven = {} if proven is None else proven
    if table not in proven or proven[table][0] != flat:
        # Stock removes every chain with its prefix that it does not know.
        built = index.Index(rules.Flat(flat), chain_prefix=f'{wrap_name}-x')
        judge = proof.Proof(flat, wrap_name)
        judge.check_index(built.chains)
        proven[table] = flat, built, judge
    _, general, judge = proven[table]
    whole = general.copy()
    for name in _HOT[table]:
        shortcut.add(whole, f'{wrap_name}-{name}', addresses)
    loaded = whole.chains
    judge.check_shortcuts(general.chains, loaded)

    added = [f':{chain}' for chain in loaded if chain not in flat]
    added += [f'-A {c} {rule}' for c in loaded for rule in loaded[c]]
    end = kept.index('COMMIT') if 'COMMIT' in kept else len(kept)
    return [*kept[:end], *added, *kept[end:]]
