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
) -> list[str]:
    """Return the lines with the growing chains replaced, or raise."""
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

    flat = rules.Flat(chains)
    # Stock removes every chain with its prefix that it does not know.
    built = index.Index(flat, chain_prefix=f'{wrap_name}-x')
    shortcuts = {chain: shortcut.add(built, chain, addresses) for chain in hot}
    # The proof is of the text that will be loaded.
    loaded = {
        chain: [rules.parse(rule.text) for rule in each]
        for chain, each in built.chains.items()
    }
    proof.check(flat, loaded, shortcuts)

    added = [f':{chain}' for chain in loaded if chain not in chains]
    added += [f'-A {c} {rule.text}' for c in loaded for rule in loaded[c]]
    end = kept.index('COMMIT') if 'COMMIT' in kept else len(kept)
    return [*kept[:end], *added, *kept[end:]]
