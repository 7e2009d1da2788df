# SPDX-License-Identifier: Apache-2.0
"""Nova imports this as ``nova.virt.internalport``: see ``nova_path``."""

from os_vif_internalport.nova import driver

InternalPortDriver = driver.InternalPortDriver
