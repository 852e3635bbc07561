"""What compiling gives, as plain data, and the archive that holds it."""

from tilefoundry.package.archive import FORMAT_VERSION, extract_package, read_package
from tilefoundry.package.code import (
    Build,
    Checkpoint,
    Code,
    Constant,
    ConstantKind,
    Entry,
    HostFunction,
    LoadCall,
    Probe,
    ProfilingConfig,
    TileProfilePlan,
)
from tilefoundry.package.codec import binary_member, table_member
from tilefoundry.package.records import CompiledPackage, Interface, Member, PackagedFunction, PackagedModule, Weight
from tilefoundry.package.targets import TargetRecord
from tilefoundry.package.tensors import Binding, CompiledTensor, SourceLine, TensorRole
from tilefoundry.utils.errors import PackageError

__all__ = [
    "FORMAT_VERSION",
    "Binding",
    "Build",
    "Checkpoint",
    "Code",
    "CompiledPackage",
    "CompiledTensor",
    "Constant",
    "ConstantKind",
    "Entry",
    "HostFunction",
    "Interface",
    "LoadCall",
    "Member",
    "PackageError",
    "PackagedFunction",
    "PackagedModule",
    "Probe",
    "ProfilingConfig",
    "SourceLine",
    "TargetRecord",
    "TensorRole",
    "TileProfilePlan",
    "Weight",
    "binary_member",
    "extract_package",
    "read_package",
    "table_member",
]
