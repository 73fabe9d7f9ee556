"""A copy without secrets of a folder that an earlier release wrote, for a report to read."""

import shutil
from pathlib import Path

from visualizer.storage.run_file import run_in, without_secrets, write_run_file
from visualizer.storage.tables import from_text, read_rows, write_table
from visualizer.system.files import TemporaryFolder
from visualizer.system.secrets import Cleaner


def clean_copy(folder: Path) -> TemporaryFolder | None:
    """Copy the results in `folder` with their secrets hidden, or return None if they have none.

    If a label has a secret, the stored charts are left out, since they may show it.
    """
    info, cleaner = run_in(folder), Cleaner()
    if info is None or (clean := without_secrets(info, cleaner)) == info:
        return None
    copy, has_secret_label = TemporaryFolder(), False
    write_run_file(copy.path, clean)
    for table in folder.glob("*.csv"):
        header, *rows = [list(map(from_text, row)) for row in read_rows(table)] or [[]]
        columns = zip(header, zip(*filter(None, rows), strict=False), strict=False)
        cleaned = [_clean_column(name, cells, cleaner) for name, cells in columns]
        new = list(map(list, zip(*cleaned, strict=True)))
        has_secret_label = has_secret_label or new != list(filter(None, rows))
        write_table(copy.path / table.name, header, new)
    for suffix in ("npz",) if has_secret_label else ("npz", "png", "svg"):
        for file in folder.glob(f"*.{suffix}"):
            shutil.copyfile(file, copy.path / file.name)
    return copy


def _clean_column(name: str, cells: tuple[str, ...], cleaner: Cleaner) -> list[str]:
    distinct = list(dict.fromkeys(cells))
    if name.startswith("env_"):  # It has the values of one key of a grid.
        cleaned = cleaner.alternatives(distinct, name.removeprefix("env_"))
    else:
        cleaned = list(map(cleaner.label, distinct))
    return list(map(dict(zip(distinct, cleaned, strict=True)).__getitem__, cells))
