# SPDX-License-Identifier: Apache-2.0
"""Indexes one table, in the lines that Neutron is about to load."""

from collections.abc import Sequence

from os_vif_internalport.neutron import index
from os_vif_internalport.neutron import proof
from os_vif_internalport.neutron import rules
from os_vif_internalport.neutron import shortcut

#: Each table's chains that grow with every port, without Neutron's prefix.
GROWING = {
    'filter': ('FORWARD', 'INPUT', 'sg-chain'),
    'nat': ('PREROUTING',),
    'raw': ('PREROUTING',),
}
# Every packet of a guest meets these. Only its first meets nat's.
_HOT = {'filter': ('FORWARD',), 'nat': (), 'raw': ('PREROUTING',)}


def indexed(
    lines: Sequence[str],
    table: str,
    wrap_name: str,
    addresses: shortcut.Addresses,
    proven: dict[object, index.Index] | None = None,
) -> list[str]:
    """Return the lines with the growing chains replaced, or raise.

    ``proven`` lets IPv6 use the index of IPv4, where their chains are equal.
    """
    growing = [f'{wrap_name}-{name}' for name in GROWING[table]]
    hot = [f'{wrap_name}-{name}' for name in _HOT[table]]
    chains: dict[str, list[rules.Rule]] = {}
    kept = []
    for line in lines:
        if line.startswith(':') and line[1:].partition(' ')[0] in growing:
            chains.setdefault(line[1:].partition(' ')[0], [])
        verb, _, rest = line.partition(' ')
        chain, _, text = rest.partition(' ')
        if verb == '-A' and chain in growing:
            chains.setdefault(chain, []).append(rules.parse(text))
        else:
            kept.append(line)
    if growing[0] not in chains:
        raise rules.Unexpected(f'there is no chain {growing[0]}')

    proven = {} if proven is None else proven
    key = tuple((name, *each) for name, each in chains.items())
    if key not in proven:
        # Stock removes every chain with its prefix that it does not know.
        built = index.Index(rules.Flat(chains), chain_prefix=f'{wrap_name}-x')
        proof.check_index(built.flat, built.chains)
        proven[key] = built
    whole = proven[key].copy()
    shortcuts = {chain: shortcut.add(whole, chain, addresses) for chain in hot}
    loaded = whole.chains
    proof.check_shortcuts(whole.flat, proven[key].chains, loaded, shortcuts)

    added = [f':{chain}' for chain in loaded if chain not in chains]
    added += [f'-A {c} {rule.text}' for c in loaded for rule in loaded[c]]
    end = kept.index('COMMIT') if 'COMMIT' in kept else len(kept)
    return [*kept[:end], *added, *kept[end:]]
