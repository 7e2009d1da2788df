# SPDX-License-Identifier: Apache-2.0
"""Does on a host what a page of the manual says, in the page's own words."""

import pathlib
import re
import textwrap

from tests.cloud import cloud

_PAGES = pathlib.Path(__file__).parents[2] / 'doc/source/admin'
_BLOCK = re.compile(
    r'^( *)\.\. code-block:: (\w+)\n\n((?:\1 {3}.*\n|\n)+)', re.MULTILINE
)
_FILES = {
    f'# {pathlib.Path(path).name}': path
    for path in (cloud.NOVA_CONF, cloud.AGENT_CONF)
}
# The cloud has no systemd and no pip, and leaves the machine's modules alone.
_STAND_INS = """
systemctl() { cloud-service "$@"; }
pip() { [[ $2 == os-vif-internalport ]] && cloud-package "$1"; }
modprobe() { [[ $1 == br_netfilter && -d /proc/sys/net/bridge ]]; }
"""
# The guide says to repeat these until they exit 0.
_REPEATED = ('internalport leave', 'internalport check --firewall')


def section(title, page='switching'):
    """Return a page's text, from that title to the next."""
    text = (_PAGES / f'{page}.rst').read_text()
    pattern = rf'^{title}\n=+\n(.*?\n)[^\n]+\n[=-]+\n'
    return re.search(pattern, text, re.DOTALL | re.MULTILINE)[1]


def roll_back(*numbers):
    """Return the text of those steps."""
    steps = re.split(r'^\d\. ', section('Roll back'), flags=re.MULTILINE)
    return ''.join(steps[number] for number in numbers)


def blocks(text):
    """Return the language and the text of each block of code."""
    found = _BLOCK.findall(text)
    assert found, f'no code in: {text}'
    return [(kind, textwrap.dedent(code).strip()) for _, kind, code in found]


def follow(host, text):
    for kind, code in blocks(text):
        if kind == 'ini':
            file = _FILES[code.splitlines()[0]]
            host.run('crudini', '--merge', file, stdin=code)
        elif kind == 'console':
            for line in code.splitlines():
                _type(host, line.removeprefix('# '))
        else:
            # A script prints what is not yet as it should be.
            cloud.wait_until(lambda code=code: not run(host, code), code)


def run(host, script):
    return host.output('bash', '-ec', _STAND_INS + script)


def _type(host, command):
    if command in _REPEATED:
        host.repeat(*command.split())
    else:
        run(host, command)
