# SPDX-License-Identifier: Apache-2.0
"""Finds which imported file of one result stands for which of another."""

from collections.abc import Mapping
import dataclasses
import pathlib
import re

from os_vif_internalport.bench.results import model

# Before version 3 of result.json, only an import's note had these.
_ANSWERED = re.compile(r'(\d+) of ([1-9]\d*) answered')
_DATAGRAMS = re.compile(r'(\d+)-byte datagrams')


class AmbiguousError(Exception):
    """Several files could stand for one."""


def aligned(
    old: model.Result, new: model.Result
) -> tuple[model.Result, model.Result, list[str]]:
    """Give the same test one name in both. Also return notes that say so."""
    old, new = (_without_folders(_completed(each)) for each in (old, new))
    before, after = _files(old), _files(new)
    gone = [case for case in before if case not in after]
    come = [case for case in after if case not in before]
    pairs = [(a, b) for a in gone for b in come if before[a] & after[b]]
    names = dict(pairs)
    if len(set(names.values())) < len(pairs):
        raise AmbiguousError(
            f'cannot tell which of {", ".join(gone)} to compare with which '
            f'of {", ".join(come)}. Give the files the same names, or import '
            'repeats of one test with --case NAME'
        )
    notes = [f'{names[name]} is compared with {name}.' for name in names]
    return _renamed(old, names), new, notes


def _files(result: model.Result) -> dict[str, frozenset[model.Measure]]:
    """Return what each imported case measures."""
    found: dict[str, frozenset[model.Measure]] = {}
    for series in result.series:
        cell = series.cell
        if series.source and not cell.path:
            measures = found.get(cell.case, frozenset()) | {cell.measure}
            found[cell.case] = measures - {model.PING_LOSS}
    return found


def _without_folders(result: model.Result) -> model.Result:
    names = {case: pathlib.PurePath(case).name for case in _files(result)}
    cases = {series.cell.case for series in result.series}
    is_clear = len({names.get(case, case) for case in cases}) == len(cases)
    return _renamed(result, names) if is_clear else result


def _renamed(result: model.Result, names: Mapping[str, str]) -> model.Result:
    def cell(old: model.Cell) -> model.Cell:
        return dataclasses.replace(old, case=names.get(old.case, old.case))

    if not names:
        return result
    return dataclasses.replace(
        result,
        series=tuple(
            dataclasses.replace(s, cell=cell(s.cell)) for s in result.series
        ),
        cases=tuple(
            dataclasses.replace(case, name=names.get(case.name, case.name))
            for case in result.cases
        ),
    )


def _completed(result: model.Result) -> model.Result:
    """Give an import of an earlier version its loss and datagram size."""
    if result.cases:
        return result
    losses, cases = [], []
    for series in result.series:
        note = series.source.note if series.source else ''
        if counts := _ANSWERED.fullmatch(note):
            answered, sent = map(int, counts.groups())
            cell = dataclasses.replace(series.cell, measure=model.PING_LOSS)
            sample = model.Sample(1, 100 * (sent - answered) / sent)
            losses.append(model.Series(cell, (sample,), series.source))
        if size := _DATAGRAMS.fullmatch(note):
            setting = model.Setting('udp.datagram_bytes', size[1])
            cases.append(model.Case(series.cell.case, (setting,)))
    return dataclasses.replace(
        result, series=(*result.series, *losses), cases=tuple(cases)
    )
