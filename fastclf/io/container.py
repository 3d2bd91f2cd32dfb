"""The bytes of a model file: a JSON header and plain arrays. See docs/model-files.md."""

import json
import math
import os
import re
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from fastclf._core.arrays import Array

VERSION = 1
MAGIC = b"\x89FCLF\r\n\x1a"  # as in PNG, a transfer in text mode would alter it
PRELUDE = struct.Struct("<8sIIQQ")  # magic, version, CRC-32 of the rest, header and file length
_ALIGNMENT = 64
_DTYPE = re.compile(r"\|b1|[<|][iu][1248]|<f[248]|(<U|\|S)[1-9]\d{0,7}|<[mM]8(\[[a-zA-Z]{1,2}\])?")


def write(file: BinaryIO, header: dict[str, Any], arrays: list[Array]) -> None:
    index, blocks = [], []
    for array in arrays:
        order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        stored = np.asarray(array, dtype_of(array.dtype.newbyteorder("<").str), order)
        index.append({"dtype": stored.dtype.str, "shape": stored.shape, "order": order})
        blocks.append(stored.ravel(order).view(np.uint8))
    text = json.dumps(header | {"arrays": index}, separators=(",", ":"), allow_nan=False).encode()
    parts: list[Any] = [text]
    length = PRELUDE.size + len(text)
    for block in blocks:
        parts += [bytes(-length % _ALIGNMENT), block]
        length += len(parts[-2]) + len(block)
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    file.writelines([PRELUDE.pack(MAGIC, VERSION, checksum, len(text), length), *parts])


def read(file: BinaryIO) -> tuple[dict[str, Any], list[Array]]:
    """Nothing is allocated beyond the file's own size. Errors complete the phrase "The file"."""
    prelude, size = file.read(PRELUDE.size), os.fstat(file.fileno()).st_size
    if not prelude.startswith(MAGIC):
        raise ValueError("is not a fastclf model")
    if len(prelude) < PRELUDE.size:
        raise ValueError("is cut short")
    _, version, checksum, header_length, length = PRELUDE.unpack(prelude)
    if version > VERSION:
        raise ValueError(
            f"has format {version}, and this fastclf reads up to {VERSION}: upgrade it"
        )
    if size != length:
        problem = "cut short" if size < length else "damaged"
        raise ValueError(f"is {problem}: it has {size:,} bytes instead of {length:,}")
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    content = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
    rest: Any = content[PRELUDE.size :]
    if not version or file.readinto(rest) != len(rest) or zlib.crc32(rest) != checksum:  # type: ignore[attr-defined]
        raise ValueError("is damaged: its checksum does not match")
    try:
        header = json.loads(rest[:header_length].tobytes())
        return header, _arrays(header["arrays"], content, PRELUDE.size + header_length)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"has a damaged header: {error}") from None


def dtype_of(name: str) -> np.dtype[Any]:
    if not _DTYPE.fullmatch(name):
        raise TypeError(f"a model file cannot hold arrays of the type {name!r}")
    return np.dtype(name)


def _arrays(index: list[dict[str, Any]], content: Array, end: int) -> list[Array]:
    arrays = []
    for entry in index:
        dtype, shape = dtype_of(entry["dtype"]), entry["shape"]
        # An empty array must not claim a huge length in its other dimensions either.
        if len(shape) > 8 or not all(type(n) is int and 0 <= n <= len(content) for n in shape):
            raise ValueError("an array's shape is larger than the file")
        start = end + -end % _ALIGNMENT
        end = start + math.prod(shape) * dtype.itemsize
        if end > len(content):
            raise ValueError("an array reaches past the end of the file")
        array = content[start:end].view(dtype).reshape(shape, order=entry["order"])
        if dtype.kind == "U" and content[start:end].view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("a text is not Unicode")
        arrays.append(array)
    return arrays
