"""A family for each kind of region that needs only TileFacts and the neutral statements, and never refuses."""

from tilefoundry.fusion.regions import RegionKind
from tilefoundry.planning.family import KernelFamily
from tilefoundry.planning.general.attention import GeneralAttention
from tilefoundry.planning.general.contraction import GeneralContraction
from tilefoundry.planning.general.map import GeneralMap
from tilefoundry.planning.general.row import GeneralRow
from tilefoundry.planning.general.scan import GeneralScan
from tilefoundry.planning.general.scatter import GeneralScatter
from tilefoundry.planning.general.sequential import GeneralSequential
from tilefoundry.planning.general.top_k import GeneralTopK

GENERAL_FAMILIES: dict[RegionKind, KernelFamily] = {
    family.kind: family
    for family in (
        GeneralMap(),
        GeneralRow(),
        GeneralContraction(),
        GeneralAttention(),
        GeneralScan(),
        GeneralTopK(),
        GeneralScatter(),
        GeneralSequential(),
    )
}
