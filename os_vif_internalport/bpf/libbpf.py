# SPDX-License-Identifier: Apache-2.0
"""The little of libbpf that we call. ``tc`` links it, so a host has it.

Ubuntu 22.04 has only 0.5, so this keeps to what that and 1.x both have.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import ctypes
import errno
import functools
import os
import pathlib
import weakref

#: Ingress and egress.
TCX_SIDES = (46, 47)

_BATCH = 4096
_CLASSIFIER = 3
_ERRORS_AS_IN_1 = 3
_LOG_BYTES = 1 << 20
_MAX_MAPS = 64
_MAX_TCX = 64

_U32, _U64 = ctypes.c_uint32, ctypes.c_uint64
_POINTER = ctypes.c_void_p


class _MapInfo(ctypes.Structure):
    _fields_ = [
        ('type', _U32),
        ('id', _U32),
        ('key_size', _U32),
        ('value_size', _U32),
        ('max_entries', _U32),
        ('flags', _U32),
        ('name', ctypes.c_char * 16),
    ]


class _ProgramInfo(ctypes.Structure):
    _fields_ = [
        ('type', _U32),
        ('id', _U32),
        ('unused', _U32 * 11),
        ('map_count', _U32),
        ('map_ids', _U64),
    ]


class _RunOptions(ctypes.Structure):
    _fields_ = [
        ('size', _U64),
        ('data', ctypes.c_char_p),
        ('data_out', _POINTER),
        ('data_size', _U32),
        ('unused', _U32 * 7),
        ('result', _U32),
        ('repeat', _U32),
        ('duration_ns', _U32),
        ('flags', _U32),
    ]


class _Descriptor:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)

    def _describe(self, info: ctypes.Structure) -> None:
        size = _U32(ctypes.sizeof(info))
        _call(
            'bpf_obj_get_info_by_fd',
            self.fd,
            ctypes.byref(info),
            ctypes.byref(size),
        )


class Map(_Descriptor):
    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        info = _MapInfo()
        self._describe(info)
        self.name: str = info.name.decode()
        self.id: int = info.id
        self.length: int = info.max_entries
        self._key_size, self._value_size = info.key_size, info.value_size

    @classmethod
    def by_id(cls, map_id: int) -> Map:
        return cls(_call('bpf_map_get_fd_by_id', map_id))

    def get(self, key: bytes) -> bytes | None:
        self._check(key, self._key_size)
        value = ctypes.create_string_buffer(self._value_size)
        try:
            _call('bpf_map_lookup_elem', self.fd, key, value)
        except FileNotFoundError:
            return None
        return value.raw

    def put(self, key: bytes, value: bytes) -> None:
        self._check(key, self._key_size)
        self._check(value, self._value_size)
        _call('bpf_map_update_elem', self.fd, key, value, _U64(0))

    def discard(self, key: bytes) -> None:
        self._check(key, self._key_size)
        with contextlib.suppress(FileNotFoundError):
            _call('bpf_map_delete_elem', self.fd, key)

    def __iter__(self) -> Iterator[bytes]:
        key, following = None, ctypes.create_string_buffer(self._key_size)
        while True:
            try:
                _call('bpf_map_get_next_key', self.fd, key, following)
            except FileNotFoundError:
                return
            key = following.raw
            yield key

    def values(self, most: int | None = None) -> Iterator[bytes]:
        """Yield an array's or a hash map's values, many end to end.

        Unlike a walk by keys, this is not upset by deletions meanwhile.
        """
        keys = ctypes.create_string_buffer(_BATCH * self._key_size)
        values = ctypes.create_string_buffer(_BATCH * self._value_size)
        position = ctypes.create_string_buffer(max(self._key_size, 4))
        left, start = self.length if most is None else most, None
        while left:
            count = _U32(_BATCH if most is None else min(left, _BATCH))
            arguments = (start, position, keys, values, ctypes.byref(count))
            try:
                _call('bpf_map_lookup_batch', self.fd, *arguments, None)
                left -= 0 if most is None else count.value
            except FileNotFoundError:
                left = 0
            yield ctypes.string_at(values, count.value * self._value_size)
            start = position

    def _check(self, data: bytes, size: int) -> None:
        if len(data) != size:
            raise ValueError(f'{self.name} takes {size} bytes: {data!r}')


class Program(_Descriptor):
    @classmethod
    def by_id(cls, program_id: int) -> Program:
        return cls(_call('bpf_prog_get_fd_by_id', program_id))

    @functools.cached_property
    def id(self) -> int:
        info = _ProgramInfo()
        self._describe(info)
        return int(info.id)

    def maps(self) -> dict[str, Map]:
        ids = (_U32 * _MAX_MAPS)()
        info = _ProgramInfo(map_count=len(ids), map_ids=ctypes.addressof(ids))
        self._describe(info)
        found = map(Map.by_id, ids[: info.map_count])
        return {each.name: each for each in found}

    def attach_tcx(self, index: int, side: int) -> None:
        """It stays for as long as the device does, unless it is detached."""
        _call('bpf_prog_attach', self.fd, index, side, 0)

    def detach_tcx(self, index: int) -> None:
        for side in TCX_SIDES:
            with contextlib.suppress(FileNotFoundError):
                _call('bpf_prog_detach2', self.fd, index, side)

    def run(self, frame: bytes) -> int:
        """Run it on a frame that goes nowhere, and return its result."""
        options = _RunOptions(
            ctypes.sizeof(_RunOptions), frame, data_size=len(frame)
        )
        _call('bpf_prog_test_run_opts', self.fd, ctypes.byref(options))
        return ctypes.c_int32(options.result).value


def load(
    path: pathlib.Path,
    reused: Mapping[str, Map],
    least_lengths: Mapping[str, int],
) -> dict[str, Program]:
    """Load an object's programs. Each of them holds on to all of its maps."""
    library = _library()
    loaded = _POINTER(library.bpf_object__open_file(bytes(path), None))
    if not loaded:
        raise OSError(ctypes.get_errno(), f'libbpf cannot read {path}')
    try:
        maps = list(_members('map', loaded))
        programs = list(_members('program', loaded))
        for each in programs:
            # 0.5 cannot tell that from the name of its section.
            library.bpf_program__set_type(each, _CLASSIFIER)
        for each in maps:
            name = library.bpf_map__name(each).decode()
            length = least_lengths.get(name, 0)
            if old := reused.get(name):
                _call('bpf_map__reuse_fd', each, old.fd)
            elif length > _call('bpf_map__max_entries', each):
                _call('bpf_map__set_max_entries', each, length)
        _verify(loaded, programs)
        # If the kernel refuses the types, libbpf goes on without them. The
        # verifier then checks each function anew for every call, or gives up.
        _call('bpf_object__btf_fd', loaded)
        found = {}
        for each in programs:
            program = Program(os.dup(_call('bpf_program__fd', each)))
            for held in maps:
                fd = _call('bpf_map__fd', held)
                _call('bpf_prog_bind_map', program.fd, fd, None)
            found[library.bpf_program__name(each).decode()] = program
        return found
    finally:
        library.bpf_object__close(loaded)


def tcx_ids(index: int) -> list[int] | None:
    """Those of a device's tcx programs, which run before any filter.

    None if there is no such hook, as before Linux 6.6, or no such device.
    """
    found: list[int] = []
    for hook in TCX_SIDES:
        ids, count = (_U32 * _MAX_TCX)(), _U32(_MAX_TCX)
        arguments = (index, hook, 0, None, ids, ctypes.byref(count))
        try:
            _call('bpf_prog_query', *arguments)
        except OSError:
            return None
        found += ids[: count.value]
    return found


def _verify(loaded: _POINTER, programs: list[_POINTER]) -> None:
    log = ctypes.create_string_buffer(_LOG_BYTES)
    # Before 0.7, the log can only be printed.
    if hasattr(_library(), 'bpf_program__set_log_buf'):
        for each in programs:
            _call('bpf_program__set_log_buf', each, log, _U64(_LOG_BYTES))
    try:
        _call('bpf_object__load', loaded)
    except OSError as error:
        # The last lines of the verifier's log give its reason.
        lines = log.value.decode(errors='replace').splitlines()[-3:]
        # The number may be one of libbpf's own.
        _library().libbpf_strerror(error.errno, log, _U64(_LOG_BYTES))
        cause = log.value.decode(errors='replace')
        reason = '; '.join([f'bpf_object__load: {cause}', *lines])
        raise OSError(error.errno, reason) from None


def _members(kind: str, loaded: _POINTER) -> Iterator[_POINTER]:
    # 0.6 renamed these and swapped their arguments, and 1.0 dropped the old.
    new = getattr(_library(), f'bpf_object__next_{kind}', None)
    following = new or getattr(_library(), f'bpf_{kind}__next')
    following.restype = _POINTER
    member = _POINTER()
    while True:
        arguments = (loaded, member) if new else (member, loaded)
        if not (member := _POINTER(following(*arguments))):
            return
        yield member


def _call(function: str, *arguments: object) -> int:
    result: int = getattr(_library(), function)(*arguments)
    if result < 0:
        raise OSError(-result, f'{function}: {os.strerror(-result)}')
    return result


@functools.cache
def _library() -> ctypes.CDLL:
    library = _open()
    library.bpf_object__open_file.restype = _POINTER
    library.bpf_map__name.restype = ctypes.c_char_p
    library.bpf_program__name.restype = ctypes.c_char_p
    # Or it would print that a filter is missing, each time that we look.
    library.libbpf_set_print(None)
    return library


def _open() -> ctypes.CDLL:
    try:
        return ctypes.CDLL('libbpf.so.1', use_errno=True)
    except OSError as error:
        reason = f'libbpf 0.5 or later is needed: {error}'
    try:
        library = ctypes.CDLL('libbpf.so.0', use_errno=True)
        # Or each error would come as -1, which reads as EPERM. This call is
        # new in 0.5.
        library.libbpf_set_strict_mode(_ERRORS_AS_IN_1)
    except (OSError, AttributeError) as error:
        raise OSError(errno.ELIBACC, f'{reason}; {error}') from None
    return library
