# SPDX-License-Identifier: Apache-2.0
"""Whether the host has IPsec. The numbers are from linux/xfrm.h."""

import errno

from os_vif_internalport.kernel import netlink

_XFRM, _GET_POLICY = 6, 0x15
_EXPIRIES, _POLICIES = 0x2, 0x8


class Policies:
    """Without xfrm_user there are none. In any other doubt there are."""

    def __init__(self) -> None:
        self._news = None
        self._exist = False
        try:
            self._news = netlink.News(_XFRM, _EXPIRIES | _POLICIES)
            self._read()
        except OSError as error:
            self._exist = error.errno != errno.EPROTONOSUPPORT

    def exist(self) -> bool:
        if self._news and self._news.read() != []:
            self._read()
        return self._exist

    def _read(self) -> None:
        # It stays so if they cannot be read.
        self._exist = True
        self._exist = bool(netlink.dump(_XFRM, _GET_POLICY, b''))
