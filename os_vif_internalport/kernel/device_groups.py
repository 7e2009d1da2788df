# SPDX-License-Identifier: Apache-2.0
"""The device groups by which the firewalls' guards know a qvb.

A device that is made anew is in none, whatever its name.
"""

#: It may carry tagged frames: the agent has taken it up, or it is a trunk's.
TAKEN_UP = 0x717662
#: It has the BPF firewall's program, and the agent has yet to take it up.
UNBOUND = 0x627065
#: It has that program, and has been taken up. Its bridge is in this one too.
FILTERED = 0x627066
OF_BPF = (FILTERED, UNBOUND)
