"""Device programs: kernels built from C or C++, and compiled networks."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._native import OBSERVER, StrPath, call, call_for_text, create, decode, encode, ffi, lib


class Kernel:
    """A program for `Device.load_kernel`. It comes from `get_kernel` or `build_kernel`."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    @property
    def entry_points(self) -> list[str]:
        names: list[str] = []
        while name := lib.tw_kernel_entry(self._handle, len(names)):
            names.append(decode(name))
        return names

    @property
    def metadata(self) -> dict[str, Any]:
        """What it was built by and for. A network's has its inputs and outputs, in "network"."""
        return dict(json.loads(call_for_text(lib.tw_kernel_describe, self._handle)))

    def disassemble(self, function: str | None = None, product: str | None = None) -> str:
        choice = [ffi.NULL if name is None else name for name in (product, function)]
        return call_for_text(lib.tw_kernel_disassemble, self._handle, *choice)

    def save(self, path: StrPath) -> None:
        call(lib.tw_kernel_write, self._handle, path)

    def __repr__(self) -> str:
        return f"<Kernel with {', '.join(self.entry_points) or 'no entry point'}>"


def get_kernel(filename: StrPath) -> Kernel:
    """Read a .qo file: `filename` as given or, where there is none, with ".qo" added."""
    return Kernel(create("tw_kernel", lib.tw_kernel_read, filename))


def build_kernel(
    *sources: StrPath,
    product: str | None = None,
    lrm_size: int | str | None = None,
    defines: Mapping[str, object] | None = None,
    flags: Iterable[str] = (),
) -> Kernel:
    """Build from C or C++ as `tilewright cc` does: for every product, unless one is named."""
    hardware = create("tw_hardware", lib.tw_hardware_new)
    for key, value in {"product": product, "lrm-size": lrm_size}.items():
        if value is not None:
            call(lib.tw_hardware_configure, hardware, key, str(value))
    paths = [os.fspath(source) for source in sources]
    words = [f"./{path}" if path.startswith("-") else path for path in paths]
    words += [f"-D{name}={value}" for name, value in (defines or {}).items()]
    texts = [ffi.new("char[]", encode(word)) for word in [*words, *flags]]
    arguments = texts, len(texts), hardware, product is None, OBSERVER
    return Kernel(create("tw_kernel", lib.tw_kernel_build, *arguments))
