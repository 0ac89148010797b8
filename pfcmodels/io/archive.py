"""Files and pickles. Both hold the saved tree, and so nothing of pandas' or patsy's internals."""

import json
import os
import pickle
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .schema import register
from .values import Reader, Writer
from .version1 import Migration, answer_to_old_names, read_members

FORMAT_VERSION = 2


class Saveable:
    """A model or results. A concrete class gives its stable `tag`."""

    def __init_subclass__(cls, tag: str | None = None) -> None:
        if tag:
            register(cls, tag)

    def __reduce__(self) -> tuple[Any, ...]:
        writer = Writer(for_file=False)
        return restore, (FORMAT_VERSION, writer.write(self), writer.arrays)


def restore(version: int, tree: Any, arrays: Mapping[str, Any], trusted: bool = True) -> Any:
    """Pickles call this function by name. They can run anything, and so are trusted."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"These results have format version {version}, and this release of pfcmodels reads "
            f"up to {FORMAT_VERSION}. Upgrade pfcmodels."
        )
    return (Migration if version == 1 else Reader)(arrays, trusted).read(tree)


def save(value: Saveable, path: str | os.PathLike[str]) -> None:
    """Write beside the target and rename, so that a failure leaves an existing file whole."""
    writer = Writer(for_file=True)
    header = json.dumps({"pfcmodels": FORMAT_VERSION, "tree": writer.write(value)})
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder does not exist. Create it.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], trusted: bool = False) -> Any:
    """Open results that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path
    trusted : bool
        A saved formula is code. By default it may use only arithmetic and an allowed list of
        functions from NumPy, SciPy, pandas and patsy, and anything else is an error. True lets
        it import and run what it names, so use that only for a file that you trust.

    Returns
    -------
    Results
        Of the class that was saved.

    Examples
    --------
    >>> import tempfile
    >>> import pfcmodels as pm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pm.pfc("cultivar ~ .", pm.datasets.wine()).fit().save(f"{folder}/wine.pfc")
    ...     pm.load(f"{folder}/wine.pfc")
    <PFCResults: cultivar, n = 178, p = 13, d = 2>
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = read_members(np.lib.npyio.NpzFile(file))
            header = json.loads(arrays["header"].tobytes())
            return restore(header["pfcmodels"], header["tree"], arrays, trusted is True)
        except (
            zipfile.BadZipFile,
            KeyError,
            EOFError,
            json.JSONDecodeError,
            pickle.UnpicklingError,
        ) as error:
            raise ValueError(
                f"{path} is damaged or was not written by save(). Open a pickle with pickle.load."
            ) from error


answer_to_old_names(restore)
