# SPDX-License-Identifier: Apache-2.0
"""The labs that a benchmark may ask for.

One that is started inside a lab stays there, whichever it asks for.
"""

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.lab.sandbox import namespaces

#: The kernel datapath, in the lab VM.
INSTRUCTION_CLOCK = launcher.Lab(clock=launcher.Clock.INSTRUCTION)
#: The kernel datapath, by the wall clock, for guests that are real VMs.
WITH_VMS = launcher.Lab(has_vms=True)
#: The machine's own kernel, by the wall clock.
USERSPACE = launcher.Lab(launcher.Datapath.USERSPACE)


def is_inside() -> bool:
    try:
        namespaces.require_inside()
    except errors.LabError:
        return False
    return True
