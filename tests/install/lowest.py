# SPDX-License-Identifier: Apache-2.0
"""Usage: lowest.py EXTRA

Fails unless each library of that extra is installed at its lower bound.
"""

import configparser
import importlib.metadata
import pathlib
import sys

from packaging import version


def main(extra):
    setup = configparser.ConfigParser()
    setup.read(pathlib.Path(__file__).parents[2] / 'setup.cfg')
    lifted = []
    for requirement in setup['extras'][extra].split():
        name, bound = requirement.split('>=')
        found = importlib.metadata.version(name)
        if version.parse(found) != version.parse(bound):
            lifted.append(f'{name} is {found}, and not {bound}')
    return '\n'.join(lifted) or 0


if __name__ == '__main__':
    sys.exit(main(*sys.argv[1:]))
