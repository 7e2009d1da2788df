# SPDX-License-Identifier: Apache-2.0
"""Whether the rules of ``etc/silence.nft`` are loaded.

This asks the kernel, as Nova's container may have no ``nft``.
"""

import pyroute2
from pyroute2.nftables import main as nftables

from os_vif_internalport.host import privileged

_TABLE = 'internalport'
_CHAINS = {'in', 'out'}
_INET, _ARP = 1, 3


@privileged.context.entrypoint
def is_loaded() -> bool:
    try:
        return all(
            _chains_with_rules(each) >= _CHAINS for each in (_INET, _ARP)
        )
    except (OSError, pyroute2.NetlinkError):
        # The kernel has no nftables.
        return False


def _chains_with_rules(family: int) -> set[str]:
    with nftables.NFTables(nfgen_family=family) as kernel:
        return {
            rule.get_attr('NFTA_RULE_CHAIN')
            for rule in kernel.get_rules()
            if rule.get_attr('NFTA_RULE_TABLE') == _TABLE
        }
