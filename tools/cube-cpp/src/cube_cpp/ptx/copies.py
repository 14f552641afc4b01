"""The PTX of asynchronous copies, barriers and fences."""

from cube_cpp.ptx.assembly import Helper, Operand, shared, value, values
from cube_ir.ir import Constant, Instruction
from cube_ir.types import I32, U16, U32

_BARRIER = shared("barrier")
_MAP = Operand("const cube::TensorMap& map", "l", ["&map"])
_WARPGROUP = "1 + (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 128"  # __syncthreads has 0

#: Given the instruction's attributes.
_WITHOUT_OPERANDS = {
    "wgmma_fence": "wgmma.fence.sync.aligned;",
    "wgmma_commit_group": "wgmma.commit_group.sync.aligned;",
    "wgmma_wait_group": "wgmma.wait_group.sync.aligned {pending};",
    "cp_async_commit_group": "cp.async.commit_group;",
    "cp_async_wait_group": "cp.async.wait_group {pending};",
    "tma_commit_group": "cp.async.bulk.commit_group;",
    "tma_wait_group": "cp.async.bulk.wait_group{read} {pending};",
    "sync_async_proxy_shared": "fence.proxy.async.shared::cta;",
    "sync_cluster": "barrier.cluster.arrive; barrier.cluster.wait;",
    "set_registers": "setmaxnreg.{more}.sync.aligned.u32 {count};",
}

#: By op, the name of its number and its PTX.
_MBARRIERS = {
    # The fences let TMA, and the other cubes of a cluster, see the barrier.
    "mbarrier_init": ("count", "mbarrier.init.shared::cta.b64 [$barrier], $count;\n"
                      "fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;"),
    "mbarrier_arrive": ("bytes", "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$barrier], $bytes;"),
    "mbarrier_expect": ("bytes", "mbarrier.expect_tx.shared::cta.b64 [$barrier], $bytes;"),
    "mbarrier_arrive_at": ("rank", "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, $barrier, $rank;\n"
                           "mbarrier.arrive.shared::cluster.b64 _, [remote]; }"),
    "mbarrier_wait": ("parity", "{ .reg .pred done; AGAIN:\n"
                      "mbarrier.try_wait.parity.shared::cta.b64 done, [$barrier], $parity; @!done bra AGAIN; }"),
    "mbarrier_track_cp_async": ("", "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$barrier];"),
}  # fmt: skip

#: By op, the place of an operand whose PTX is another, and shorter, if it is the constant 0: expected bytes, or a mask.
_OPTIONAL = {"mbarrier_arrive": 2, "tma_load": 5}


def left_out(instruction: Instruction) -> int | None:
    """The place of the operand that the helper does not take."""
    place = _OPTIONAL.get(instruction.op)
    return place if place is not None and instruction.operands[place] == Constant(I32, 0) else None


def synchronising(instruction: Instruction) -> Helper:
    op, attributes = instruction.op, instruction.attributes
    if op == "sync_warpgroup":
        return Helper(op, "bar.sync $id, 128;", {"id": Operand("", "r", [_WARPGROUP])})
    if op == "mbarrier_arrive" and left_out(instruction):
        return Helper(op, "mbarrier.arrive.shared::cta.b64 _, [$barrier];", {"barrier": _BARRIER})
    if op in _MBARRIERS:
        number, text = _MBARRIERS[op]
        operands = {"barrier": _BARRIER} | ({number: value(number, U32)} if number else {})
        return Helper(f"{op}_expect" if op == "mbarrier_arrive" else op, text, operands)
    words = {**attributes, "read": ".read" if attributes.get("read") else ""}
    words["more"] = "inc" if attributes.get("more") else "dec"
    name = [op, *(key for key in ("read", "more") if attributes.get(key))]
    name += [str(attributes[key]) for key in ("pending", "count") if key in attributes]
    return Helper("_".join(name), _WITHOUT_OPERANDS[op].format(**words))


def cp_async(instruction: Instruction) -> Helper:
    size = instruction.attributes["bytes"]
    source = Operand("const void* source", "l", ["__cvta_generic_to_global(source)"])
    text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$target], [$source], {size}, $valid;"
    operands = {"source": source, "target": shared("target"), "valid": value("valid", U32)}
    return Helper(f"cp_async_{size}", text, operands)


def tma(instruction: Instruction) -> Helper:
    """The helper takes coordinates as NumPy orders them. PTX has the innermost first."""
    op, rank = instruction.op, len(instruction.attributes["box"])
    corner = values("at", [I32] * rank)
    corner = corner._replace(expressions=corner.expressions[::-1])
    head, operands = f"cp.async.bulk.tensor.{rank}d", {"map": _MAP, "tile": shared("tile")}
    if op == "tma_store":
        text = f"{head}.global.shared::cta.bulk_group [$map, {{$at}}], [$tile];"
        return Helper(f"{op}_{rank}d", text, {**operands, "at": corner})
    head += ".shared::cluster.global.mbarrier::complete_tx::bytes"
    places, operands["barrier"] = "[$tile], [$map, {$at}], [$barrier]", _BARRIER
    if left_out(instruction):
        return Helper(f"{op}_{rank}d", f"{head} {places};", {**operands, "at": corner})
    operands |= {"mask": value("mask", U16), "at": corner}
    return Helper(f"{op}_{rank}d_multicast", f"{head}.multicast::cluster {places}, $mask;", operands)
