"""Classes that exist so that imports and annotations work, and whose use is refused by name."""

from collections.abc import Callable
from typing import Any, NoReturn

from .errors import refusal

__all__ = [
    "AdapterFormat",
    "LoraAdapter",
    "ModelCompiler",
    "ModelPackage",
    "ModelPackageComponentContext",
    "ModelPackageContext",
    "ModelPackageOptions",
    "ModelPackageWriteMode",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpContextData",
    "OrtEpContextDataBuffer",
    "OrtExternalInitializerInfo",
    "OrtSyncStream",
    "SparseTensor",
]


class _Refusing(type):
    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise refusal(cls.__name__)

    def __getattr__(cls, name: str) -> Callable[..., NoReturn]:
        """Factories such as `SparseTensor.sparse_coo_from_numpy` refuse as the class does."""
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


class AdapterFormat(metaclass=_Refusing): ...


class LoraAdapter(metaclass=_Refusing): ...


class ModelCompiler(metaclass=_Refusing): ...


class ModelPackage(metaclass=_Refusing): ...


class ModelPackageComponentContext(metaclass=_Refusing): ...


class ModelPackageContext(metaclass=_Refusing): ...


class ModelPackageOptions(metaclass=_Refusing): ...


class ModelPackageWriteMode(metaclass=_Refusing): ...


class OrtEpAssignedNode(metaclass=_Refusing): ...


class OrtEpAssignedSubgraph(metaclass=_Refusing): ...


class OrtEpContextData(metaclass=_Refusing): ...


class OrtEpContextDataBuffer(metaclass=_Refusing): ...


class OrtExternalInitializerInfo(metaclass=_Refusing): ...


class OrtSyncStream(metaclass=_Refusing): ...


class SparseTensor(metaclass=_Refusing): ...
