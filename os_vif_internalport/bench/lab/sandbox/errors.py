# SPDX-License-Identifier: Apache-2.0


class LabError(Exception):
    """The lab could not do its job. The message names the cause."""
