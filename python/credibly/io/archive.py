"""A zip of one JSON document, a summary and NumPy arrays. See `docs/reference/files.md`."""

import errno
import io
import json
import os
import secrets
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from math import prod
from pathlib import Path
from stat import S_IMODE
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import FileError, InputError
from credibly.io.codec import Encoder, decode
from credibly.io.format_1 import upgraded

VERSION = 2
DOCUMENT = "credibly.json"
DTYPES = ("<f8", "<f4", "<i8", "<i4", "|b1")


def save(result: Any, summary: str, path: str | os.PathLike[str]) -> None:
    encoder = Encoder()
    document = {"format": "credibly", "version": VERSION, "written_by": _core.__version__}
    texts = {DOCUMENT: json.dumps(document | {"result": encoder(result)}, ensure_ascii=False)}
    texts["summary.txt"] = f"{summary}\n"

    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{os.fspath(path)!r} exists, and is not a file.")
    old = target.stat() if target.exists() else None
    scratch = target.with_name(f".{secrets.token_hex(8)}.credibly")
    try:
        # A rename asks only for the folder's permission, and root is never refused.
        if old is not None and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise PermissionError(errno.EACCES, "The file is read-only")
        with open(scratch, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
            _write(file, texts, encoder.arrays)
            file.flush()
            if old is not None:
                _take_over(scratch, old)
            os.fsync(file.fileno())
        scratch.replace(target)
        _flush_folder(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _take_over(path: Path, old: os.stat_result) -> None:
    """Give a file the owner, group and permissions of the one that it will replace."""
    new = path.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.chown(path, old.st_uid, old.st_gid)
    path.chmod(S_IMODE(old.st_mode))


def _flush_folder(folder: Path) -> None:
    """Until then, a power cut can undo a rename. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(file: BinaryIO, texts: dict[str, str], arrays: dict[str, NDArray[Any]]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in texts.items():
            with archive.open(name, "w") as member:
                member.write(text.encode("utf-8", "backslashreplace"))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read(path: str | os.PathLike[str], check: Callable[[Any], None]) -> Any:
    """What a file holds, once `check` has let it pass."""
    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        # The name of a zip's first member starts at its byte 30.
        start = file.read(30 + len(DOCUMENT))
        is_zip = start.startswith(b"PK\3\4"[: len(start)])
        if not (is_zip and DOCUMENT.encode().startswith(start[30:])):
            raise FileError(f"{name} was not saved by credibly.")
        try:
            result = _read(file, name)
            check(result)
            return result
        except (FileError, MemoryError):
            raise
        # Altered contents can fail in any of the classes that they are read into.
        except Exception as error:
            cause = "is cut short or damaged" if start else "is empty"
            detail = f" {error}" if isinstance(error, InputError) else ""
            raise FileError(f"{name} {cause}, so it cannot be loaded.{detail}") from error


def _read(file: BinaryIO, name: str) -> Any:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if sum(one.file_size for one in members) > os.fstat(file.fileno()).st_size or any(
            one.compress_type != zipfile.ZIP_STORED for one in members
        ):
            raise InputError("credibly never compresses a file, and reads none that is.")
        document = json.loads(archive.read(DOCUMENT))
        if document["version"] > VERSION:
            raise FileError(
                f"{name} is of format {document['version']}, and this credibly reads up to format "
                f"{VERSION}. Upgrade to credibly {document.get('written_by')!s:.40} or later."
            )
        array, result = cache(lambda member: _array(archive.read(member))), document["result"]
        if document["version"] == 1:
            result = upgraded(result, array)
        elif document["version"] != VERSION:
            raise InputError("It holds no result.")
        return decode(result, array)


def _array(data: bytes) -> NDArray[Any]:
    """NumPy's own reader would allocate whatever the header asks for."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.str not in DTYPES or prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise InputError("An array is not of the type or the size that it should be.")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if fortran else "C")
