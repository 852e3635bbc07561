"""Basic blocks, their loops, and an order for them.

The runtime runs the lanes at the lowest step first. So that lanes which part at a branch meet again as soon as they
can, each block is put after those that lead to it, and each loop is kept together, with one backward branch at its end.
"""

from __future__ import annotations

from collections import defaultdict

import attrs

from tilefoundry_cuda.emulator.steps import Label, Step

_JUMPS = ("branch", "branch_indexed", "exit_threads", "trap")


@attrs.define(eq=False)
class Block:
    """`loops` are the headers of the loops that the block is in, outermost first."""

    label: Label = attrs.Factory(Label)
    steps: list[Step] = attrs.Factory(list)
    falls_to: Block | None = None
    successors: list[Block] = attrs.Factory(list)
    loops: list[Block] = attrs.Factory(list)


def arrange(items: list[Step | Label]) -> list[Block]:
    """The reachable blocks, with a branch wherever one no longer falls into the next. `items` ends with an exit."""
    blocks = _reverse_postorder(_split(items))
    rank = {block: index for index, block in enumerate(blocks)}
    for header, latches in _mark_loops(blocks, rank).items():
        blocks.append(_merge_latches(header, latches))
    blocks.sort(key=lambda block: [rank.get(each, len(rank)) for each in (*block.loops, block)])
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if block.falls_to not in (None, following):
            block.steps.append(Step("branch", [block.falls_to.label], block.steps[-1].statement))
    return blocks


def _split(items: list[Step | Label]) -> Block:
    blocks = [Block()]
    by_label: dict[Label, Block] = {}
    for item in items:
        block = blocks[-1]
        if isinstance(item, Label):
            if block.steps:
                blocks.append(Block())
                block.falls_to = blocks[-1]
            by_label[item] = blocks[-1]
        else:
            block.steps.append(item)
            if type(item.handler) is str and item.handler in _JUMPS:
                blocks.append(Block())
                block.falls_to = blocks[-1] if item.guard else None
    for block in blocks[:-1]:
        last = block.steps[-1]
        block.successors = [by_label[operand] for operand in last.operands if isinstance(operand, Label)]
        block.successors += [block.falls_to] if block.falls_to else []
        last.operands = [by_label[each].label if isinstance(each, Label) else each for each in last.operands]
    return blocks[0]


def _reverse_postorder(entry: Block) -> list[Block]:
    order, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        block = next((each for each in stack[-1][1] if each not in seen), None)
        if block:
            seen.add(block)
            stack.append((block, iter(block.successors)))
        else:
            order.append(stack.pop()[0])
    return order[::-1]


def _mark_loops(blocks: list[Block], rank: dict[Block, int]) -> dict[Block, list[Block]]:
    """Fills in `loops`, and gives the blocks that branch back to each header."""
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    latches = {header: [each for each in predecessors[header] if rank[each] >= rank[header]] for header in blocks}
    latches = {header: found for header, found in latches.items() if found}
    for header, found in latches.items():
        body, pending = {header}, list(found)
        while pending:
            if (block := pending.pop()) not in body and rank[block] > rank[header]:
                body.add(block)
                pending += predecessors[block]
        for block in body:
            block.loops.append(header)
    return latches


def _merge_latches(header: Block, latches: list[Block]) -> Block:
    merged = Block(steps=[Step("branch", [header.label], latches[-1].steps[-1].statement)], loops=header.loops)
    for latch in latches:
        last = latch.steps[-1]
        last.operands = [merged.label if operand is header.label else operand for operand in last.operands]
        if latch.falls_to is header:
            latch.falls_to = merged
    return merged


def main_loop_blocks(blocks: list[Block]) -> set[Block]:
    """The blocks of the innermost loop around each mma or wgmma."""
    headers = {
        block.loops[-1]
        for block in blocks
        if block.loops and any(type(step.handler) is str and step.handler in ("mma", "wgmma") for step in block.steps)
    }
    return {block for block in blocks if not headers.isdisjoint(block.loops)}
