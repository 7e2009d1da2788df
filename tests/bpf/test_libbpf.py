# SPDX-License-Identifier: Apache-2.0
"""We keep to libbpf 0.5, which Debian lacks, as far as a later one shows."""

import ctypes
import inspect
import itertools
import re
import subprocess

import psutil
import testtools

from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import programs

BTF_KIND_FLOAT = 16


class OldestLibbpfTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.library = ctypes.CDLL('libbpf.so.1')

    def test_one_later_function_is_called_and_only_where_it_exists(self):
        mapped = (each.path for each in psutil.Process().memory_maps())
        [path] = {each for each in mapped if '/libbpf.so.1' in each}
        symbols = subprocess.check_output(['nm', '-D', path], text=True)
        since = re.findall(r'(\w+)@@LIBBPF_(\d+)\.(\d+)', symbols)
        named = set(re.findall(r'\w+', inspect.getsource(libbpf)))
        self.assertEqual(
            {'bpf_program__set_log_buf'},
            {
                name
                for name, major, minor in since
                if name in named and (int(major), int(minor)) > (0, 5)
            },
        )

    def test_the_object_has_no_later_kind_of_type(self):
        self.library.btf__parse.restype = ctypes.c_void_p
        self.library.btf__type_by_id.restype = ctypes.POINTER(ctypes.c_uint32)
        parsed = self.library.btf__parse(bytes(programs.OBJECT), None)
        btf = ctypes.c_void_p(parsed)
        self.assertTrue(btf)
        self.addCleanup(self.library.btf__free, btf)
        types = (
            self.library.btf__type_by_id(btf, n) for n in itertools.count(1)
        )
        kinds = {t[1] >> 24 & 31 for t in itertools.takewhile(bool, types)}
        self.assertLessEqual(max(kinds), BTF_KIND_FLOAT)
