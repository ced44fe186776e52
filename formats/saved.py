"""The file that holds a saved model: a ZIP archive of one JSON document and its .npy arrays.

Nothing in it is pickled or executed. ZIP's checksums cover every member, and the document lists the arrays.
"""

import json
import os
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefmesh.base.atomic import atomic_path
from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import FormatError, InputError

FORMAT, VERSION = "beliefmesh model", 1
_DOCUMENT = "model.json"


def write_saved(path: str | os.PathLike[str], content: Any, arrays: Sequence[np.ndarray]) -> None:
    """Write JSON-like `content`, which refers to `arrays` by their place in the list."""
    document = {"format": FORMAT, "version": VERSION, "arrays": len(arrays), "content": content}
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_saved(path: str | os.PathLike[str]) -> tuple[Any, list[np.ndarray]]:
    """The content and arrays that `write_saved` was given."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(sum(member.file_size for member in archive.infolist()), f"The model in {path}")
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != FORMAT:
                raise KeyError(FORMAT)
            if document["version"] != VERSION:
                found = f"The model has format version {document['version']}"
                raise FormatError(path, f"{found}, and this release of beliefmesh reads version {VERSION}.")
            return document["content"], [_read_array(archive, index) for index in range(document["arrays"])]
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FormatError(path, f"{error.strerror}.") from error
    except Exception as error:  # damage surfaces as many kinds of error, from three parsers
        raise FormatError(path, f"This is not a beliefmesh model, or it is damaged ({error}).") from error


def _read_array(archive: zipfile.ZipFile, index: int) -> np.ndarray:
    with archive.open(f"{index}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # the checksum is compared only at the end of a member
            raise ValueError(f"array {index} is longer than its header says")
    return array
