# SPDX-License-Identifier: Apache-2.0
"""Tests that run inside ``tools/cloud up --routers KIND``."""
