"""The regions of updates, scans and rankings. Each takes in the maps before it, and stands alone otherwise."""

from __future__ import annotations

from tilefoundry.fusion.axes import flatten_axes, simplified_axes
from tilefoundry.fusion.graph import Computed
from tilefoundry.fusion.layout import Layouts
from tilefoundry.fusion.regions import Region, ScanRegion, ScatterRegion, TopKRegion
from tilefoundry.fusion.rows import map_region
from tilefoundry.ir.structured import RankForm, ScanForm, UpdateForm, indices_of
from tilefoundry.ir.structured.scalar import Load


def primitive_region(node: Computed, layouts: Layouts) -> Region:
    form = node.form
    if isinstance(form, UpdateForm):
        target, body, condition = layouts.flatten((Load(node, form.target), form.body, form.condition))
        if form.combiner is None:
            return map_region(form.axes, target, body, condition)
        axes = tuple(axis for axis in form.axes if axis.extent != 1)
        return ScatterRegion(axes, tuple(axis for axis in axes if axis not in form.target), target, body, form.combiner)

    assert isinstance(form, ScanForm | RankForm)
    own = form.along if isinstance(form, ScanForm) else form.axes[-1]
    parts = layouts.flatten((Load(node, indices_of(form.axes)), form.body))
    along, parts = flatten_axes([own], parts, "j")
    rows, parts = simplified_axes([axis for axis in form.axes if axis is not own], parts, "i")
    if isinstance(form, ScanForm):
        return ScanRegion(rows, along, *parts, form.combiner)
    return TopKRegion(rows, along, form.candidates, *parts, form.largest)
