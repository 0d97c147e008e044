"""Import only the parts of Polars and aiohttp that a command uses, which saves about a fifth of a small job's time.

Each of their modules gets a `__lazy_modules__` (PEP 810) that names every module. `sys.set_lazy_imports("all")` would
also affect libraries that depend on the side effects of imports.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_LIBRARIES = ("polars", "aiohttp", "yarl")


class _AllModuleNames:
    def __contains__(self, name: str) -> bool:
        return True


class _LazyPackage(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Keep the import system from binding a submodule over a lazy name, as in `from .lit import lit`."""
        is_submodule = isinstance(value, ModuleType) and value.__name__ == f"{self.__name__}.{name}"
        if not (is_submodule and name in vars(self)):
            super().__setattr__(name, value)


class _LazyImportLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if self.is_package(module.__name__):
            module.__class__ = _LazyPackage
        vars(module)["__lazy_modules__"] = _AllModuleNames()
        super().exec_module(module)


class _LazyImportFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in _LIBRARIES else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _LazyImportLoader(name, spec.loader.path)
        return spec


def defer_library_imports() -> None:
    """Apply to the modules of `_LIBRARIES` that are imported from now on."""
    sys.meta_path.insert(0, _LazyImportFinder)
