# SPDX-License-Identifier: Apache-2.0
project = 'os-vif-internalport release notes'
extensions = ['reno.sphinxext']
html_show_copyright = False
