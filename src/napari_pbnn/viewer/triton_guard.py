"""Keep triton, which PyPI's torch brings on Linux, from crashing an open viewer.

Mesa's OpenGL and triton each carry LLVM. Once a window is open, triton's library binds to Mesa's
copy and the process dies as it loads. Any later import may set that off (MONAI, an optimiser,
`torch.compile`), so the cure waits on the import system and costs nothing until then.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

_LIBRARY = "triton._C.libtriton"


def guard_triton() -> None:
    """From now on, load triton's library so that it prefers its own symbols."""
    if sys.platform == "linux" and not any(isinstance(f, _Finder) for f in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _LIBRARY else None
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = _DeepBindLoader(name, spec.loader.path)
        return spec


class _DeepBindLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))
        try:
            return super().create_module(spec)
        finally:
            sys.setdlopenflags(flags)
