"""The C library, as declared by its public headers, and the one way in which it is called.

`call` turns a status into an exception, releases the GIL, draws progress and lets Ctrl-C through.
"""

import os
import re
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cffi import FFI
from tqdm.auto import tqdm

from . import _paths, errors

StrPath = str | os.PathLike[str]


def _declarations(header: Path, seen: set[Path]) -> str:
    """A header after those that it includes, without the directives that cffi cannot read."""
    if header in seen:
        return ""
    seen.add(header)
    text = header.read_text(encoding="utf-8")
    included = re.findall(r"^#include <tilewright/(.+)>", text, re.MULTILINE)
    earlier = "".join(_declarations(header.with_name(name), seen) for name in included)
    return earlier + re.sub(r"^#(?!define \w+ +\d+\b).*|\bTW_API\b", "", text, flags=re.MULTILINE)


def _load() -> tuple[Any, Any]:
    if not _paths.LIBRARY.exists():
        raise ImportError(f"{_paths.LIBRARY} is missing: run make, or set TILEWRIGHT_BUILD")
    interface = FFI()
    seen: set[Path] = set()
    interface.cdef("".join(_declarations(h, seen) for h in sorted(_paths.HEADERS.glob("*.h"))))
    _paths.offer_zig()
    os.environ.setdefault("TILEWRIGHT_PYTHON", sys.executable)
    return interface, interface.dlopen(str(_paths.LIBRARY))


ffi, lib = _load()
os.register_at_fork(before=lib.tw_before_fork)

VERSION: str = re.findall(
    r'#define TW_VERSION "(.+)"', (_paths.HEADERS / "status.h").read_text(encoding="utf-8")
)[0]

_ERRORS: dict[int, type[errors.Error]] = {
    lib.TW_ERROR_INPUT: errors.InputError,
    lib.TW_ERROR_UNSUPPORTED: errors.UnsupportedError,
    lib.TW_ERROR_IO: errors.FileError,
    lib.TW_ERROR_MEMORY: errors.OutOfMemoryError,
    lib.TW_ERROR_TOOLCHAIN: errors.ToolchainError,
    lib.TW_ERROR_FAULT: errors.DeviceFault,
    lib.TW_ERROR_CHECK: errors.CheckError,
    lib.TW_ERROR_CANCELLED: errors.Cancelled,
}


def encode(text: StrPath) -> bytes:
    """A name or a path as a C string."""
    data = os.fsencode(text)
    if b"\0" in data:
        raise errors.InputError(f"{text!r} holds a NUL character")
    return data


def decode(text: Any) -> str:
    return os.fsdecode(ffi.string(text))


_quiet = ContextVar("quiet", default=False)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def watched(quiet: bool = False, stop: threading.Event | None = None) -> Iterator[None]:
    """Calls in this block draw no progress if `quiet`, and are cancelled once `stop` is set."""
    tokens = _quiet.set(quiet or _quiet.get()), _stop.set(stop or _stop.get())
    try:
        yield
    finally:
        _quiet.reset(tokens[0])
        _stop.reset(tokens[1])


def progress_bar(stage: str, total: int | None) -> "tqdm[Any]":
    """A bar that shows once the work proves long, and only in a terminal or a notebook."""
    hidden = True if _quiet.get() else None
    large = not total or total > 10_000
    return tqdm(desc=stage, total=total, disable=hidden, leave=False, delay=0.5, unit_scale=large)


@dataclass
class _Call:
    """What the callbacks leave for a call that is under way."""

    exception: BaseException | None = None
    warnings: list[str] = field(default_factory=list)
    stage: str = ""
    bar: "tqdm[Any] | None" = None

    def advance(self, stage: str, done: int, total: int) -> None:
        if self.bar is None or stage != self.stage or done < self.bar.n:
            self.close()
            self.stage, self.bar = stage, progress_bar(stage, total or None)
        self.bar.total = total or None
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


_current: ContextVar[_Call | None] = ContextVar("current", default=None)


def _keep_exception(_type: object, exception: BaseException, _traceback: object) -> None:
    current = _current.get()
    if current and current.exception is None:
        current.exception = exception


def callback(signature: str, function: Callable[..., Any], error: int | None = None) -> Any:
    """A C function pointer. If `function` raises, C gets `error`, and `call` raises that again."""
    return ffi.callback(signature, function, error=error, onerror=_keep_exception)


def _on_progress(_context: Any, stage: Any, done: int, total: int) -> bool:
    """Python runs its signal handlers on entering this, which is how Ctrl-C stops C code."""
    current, stop = _current.get(), _stop.get()
    if current is None:
        return True
    current.advance(decode(stage), done, total)
    return current.exception is None and not (stop and stop.is_set())


def _on_warning(_context: Any, message: Any) -> None:
    if current := _current.get():
        current.warnings.append(decode(message))


_CALLBACKS = {
    "progress": callback("bool(void *, const char *, uint64_t, uint64_t)", _on_progress, False),
    "warning": callback("void(void *, const char *)", _on_warning),
}

# For every function that takes a tw_observer. It reports to the `call` under way on its thread.
OBSERVER = ffi.new("tw_observer *", _CALLBACKS)


def _level_of_user() -> int:
    """The stack level, for warnings.warn in our caller, of the first code outside the package."""
    package, level = os.path.dirname(__file__) + os.sep, 1
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if not frame.f_code.co_filename.startswith(package):
            break
        level += 1
    return level


def call(function: Callable[..., int], *arguments: Any) -> None:
    """Call a function whose last parameter is a tw_error. Text and paths become C strings."""
    converted = [encode(a) if isinstance(a, str | os.PathLike) else a for a in arguments]
    error, current = ffi.new("tw_error *"), _Call()
    token = _current.set(current)
    try:
        status = function(*converted, error)
    finally:
        _current.reset(token)
        current.close()
    for message in current.warnings:
        warnings.warn(message, errors.TilewrightWarning, stacklevel=_level_of_user())
    if current.exception is not None:
        raise current.exception
    if status != lib.TW_OK:
        message = ffi.string(error.message).decode(errors="replace")
        raise _ERRORS.get(status, errors.InternalError)(message)


def call_for_text(function: Callable[..., int], *arguments: Any) -> str:
    """Call a function that hands over text just before its tw_error."""
    text = ffi.new("char **")
    call(function, *arguments, text)
    try:
        return str(ffi.string(text[0]).decode(errors="replace"))
    finally:
        lib.tw_free(text[0])


def own(pointer: Any, free: Callable[[Any], None], parent: Any = None) -> Any:
    """`pointer`, freed when it is no longer used, and before `parent` is."""
    owner = ffi.cast(ffi.typeof(pointer), pointer)
    # Not at exit, when a daemon thread may still be inside the library.
    weakref.finalize(owner, lambda _parent: free(pointer), parent).atexit = False
    return owner


def create(kind: str, function: Callable[..., int], *arguments: Any, parent: Any = None) -> Any:
    """Call a function that hands over a `kind`, such as "tw_job", which `kind`_free will free."""
    out = ffi.new(f"{kind} **")
    call(function, *arguments, out)
    return own(out[0], getattr(lib, f"{kind}_free"), parent)
