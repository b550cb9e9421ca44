"""Reading arrays, writing results whole or not at all, and printing on any terminal."""

from __future__ import annotations

import codecs
import io
import os
import shutil
import sys
import tempfile
import unicodedata
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import TensorCalcError

_SPELLINGS = {"′": "'", "″": "''", "‴": "'''", "−": "-", "⊙": ".*", "⊘": "./", "·": "*", "×": "x", "∂": "d", "Σ": "sum"}
_SPELLINGS |= {"Π": "prod", "…": "...", "≠": "!=", "≤": "<=", "≥": ">=", "√": "sqrt", "→": "->", "⁻": "^-"}


def read_arrays(path: str, wanted: Collection[str]) -> tuple[dict[str, Any], list[str]]:
    """The wanted arrays of an .npz file, and the names of its others. Nothing is unpickled."""
    better = os.path.splitext(path)[0] + ".npz"  # savez adds this ending to any other
    fix = f"Save arrays of numbers by name, numpy.savez({better!r}, x=x, W=W), and pass that file."
    try:
        with zipfile.ZipFile(path) as archive:
            members = {unicodedata.normalize("NFC", name.removesuffix(".npy")): name for name in archive.namelist()}
            arrays = {
                name: np.lib.format.read_array(archive.open(member), allow_pickle=False)
                for name, member in members.items()
                if name in wanted
            }
    except OSError as error:
        raise TensorCalcError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib and NumPy each have their own errors for a damaged file
        raise TensorCalcError(f"{path} is not an .npz file of numbers: {error}", fix=fix) from None
    return arrays, [name for name in members if name not in wanted]


def write_arrays(path: str, arrays: Mapping[str, Any]) -> None:
    """Like numpy.savez, which cannot save an array called `file`."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete. A stream is sent the finished content."""
    try:
        if stream := _opened_stream(path):
            with stream, io.BytesIO() as content:
                yield content
                stream.write(content.getbuffer())
            return
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(prefix=".tensorcalc-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TensorCalcError(f"cannot write {path}: {error.strerror}") from None


def _opened_stream(path: str) -> IO[bytes] | None:
    """The device, pipe or open descriptor that the path names; or None for a regular file, or one yet to be made.

    /dev/stdout is a link to a descriptor. The file behind that is the shell's, which may be appending to it.
    """
    if not os.path.exists(path):
        return None
    link = Path(path)
    while True:
        folder = link.parent.resolve()
        if folder in (Path("/dev/fd").resolve(), Path("/proc/self/fd").resolve()) and link.name.isdecimal():
            return open(int(link.name), "wb", closefd=False)
        if not link.is_symlink():
            return None if os.path.isfile(path) else open(path, "wb")
        link = folder / link.readlink()


def print_source(source: str) -> None:
    """Print Python source, which is UTF-8 whatever the terminal's encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(source)


def prepare_streams() -> None:
    """Make a closed standard stream an empty one, and have the others write in ASCII what their encoding lacks."""
    codecs.register_error("tensorcalc.spell", _spell_in_ascii)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    sys.stdout, sys.stderr = (stream or io.StringIO() for stream in (sys.stdout, sys.stderr))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="tensorcalc.spell")


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    """The codec error handler that writes Wᵀ as W^T and β as beta, one character at a time."""
    assert isinstance(error, UnicodeEncodeError)
    char, previous = error.object[error.start], error.object[error.start - 1] if error.start else " "
    plain, words = unicodedata.normalize("NFKD", char)[0], unicodedata.name(char, "").split()
    plain, script = _SPELLINGS.get(plain, plain), _script(char)
    if char in _SPELLINGS:
        spelt = _SPELLINGS[char]
    elif plain.isascii():
        spelt = plain if script == _script(previous) else script + plain
    elif words[:1] == ["GREEK"]:
        spelt = words[-1].title() if char.isupper() else words[-1].lower()
    else:
        spelt = char.encode("ascii", "backslashreplace").decode()
    return spelt, error.start + 1


def _script(char: str) -> str:
    """The mark that starts a superscript or a subscript, if the character is one."""
    return {"<super>": "^", "<sub>": "_"}.get(unicodedata.decomposition(char).partition(" ")[0], "")
