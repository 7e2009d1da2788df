# SPDX-License-Identifier: Apache-2.0
project = 'os-vif-internalport'
extensions = ['oslo_config.sphinxext']
html_show_copyright = False
