"""The header for a CUDA or HIP program: the kernels, and a launcher for each that uses the runtime API."""

import re
import zlib
from collections.abc import Sequence

from cube_cpp.emit.library import Unit
from cube_cpp.ptx import host
from cube_lower.abi import ABI_VERSION, Manifest
from cube_lower.c_launcher import CLauncher
from cube_lower.c_prelude import PRELUDE

#: `gpu` stands for the API's prefix.
_RUNTIME = r"""
typedef struct cube_gpu_kernel {
    const char *name;
    const void *function;
    unsigned x, y, z;
    int shared_bytes;
    const cube_site *sites;
} cube_gpu_kernel;

/* The kernel's last argument, if it can fault, is the value at `record`. */
static inline cube_result cube_gpu_launch(
    cube_gpu_kernel kernel, cube_grid cubes, void **arguments, gpuStream_t stream, int64_t **record)
{
    const bool waits = *record == nullptr;
    int64_t copy[5] = {0};
    gpuError_t error = gpuSuccess;
    if (cubes.x == 0 || cubes.y == 0 || cubes.z == 0) return cube_ended(CUBE_OK, kernel.name, "done");
    if (kernel.shared_bytes)
        error = gpuFuncSetAttribute(kernel.function, gpuFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes);
    if (error == gpuSuccess && waits && kernel.sites) {
        error = gpuMallocAsync((void **)record, sizeof copy, stream);
        if (error == gpuSuccess) error = gpuMemsetAsync(*record, 0, sizeof copy, stream);
    }
    const dim3 grid((unsigned)cubes.x, (unsigned)cubes.y, (unsigned)cubes.z), block(kernel.x, kernel.y, kernel.z);
    if (error == gpuSuccess)
        error = gpuLaunchKernel(kernel.function, grid, block, arguments, (size_t)kernel.shared_bytes, stream);
    if (waits && *record) {
        if (error == gpuSuccess) error = gpuMemcpyAsync(copy, *record, sizeof copy, gpuMemcpyDeviceToHost, stream);
        const gpuError_t freed = gpuFreeAsync(*record, stream);
        if (error == gpuSuccess) error = freed;
    }
    if (error == gpuSuccess && waits) error = gpuStreamSynchronize(stream);
    if (error != gpuSuccess) return cube_ended(CUBE_DEVICE_ERROR, kernel.name, gpuGetErrorString(error));
    if (copy[0] > 0) return cube_faulted(kernel.name, kernel.sites, copy);
    return cube_ended(CUBE_OK, kernel.name, waits ? "done" : "queued");
}
"""

_USE = """/* launch_NAME runs a kernel on a stream and waits for it. Strides count elements.
 * Given `record`, five zeroed integers that the GPU can write, it only queues the launch;
 * once that has ended, result_of_NAME reads a copy of them. */"""


def write_header(unit: Unit, manifests: Sequence[Manifest], api: str) -> str:
    # The checksum lets a program include several headers, each with helpers of its own.
    space = f"cube_kernels_{zlib.crc32(unit.code.encode()):08x}"
    code = re.sub(r'^extern "C" __global__', "static __global__", unit.code, flags=re.MULTILINE)
    kernels = [f"namespace {space} {{\n\n{code}\n}}  // namespace {space}", f'#line 1 "{space}.h"\n{_USE}']
    kernels += [_Launcher(manifest, space, api).text() for manifest in manifests]
    parts = [unit.head + ("#include <cuda_runtime.h>\n" if api == "cuda" else ""), PRELUDE]
    parts.append(_once(f"CUBE_{api.upper()}_{ABI_VERSION}", _RUNTIME.replace("gpu", api)))
    if any(manifest.tensor_maps for manifest in manifests):
        parts.append(_once("CUBE_TENSOR_MAPS", host.ENCODER))
    return "\n".join([*parts, _once(space.upper(), "\n\n".join(kernels))])


def _once(guard: str, text: str) -> str:
    return f"#ifndef {guard}\n#define {guard}\n\n{text.strip()}\n\n#endif\n"


class _Launcher:
    """One kernel's table of sites, its `result_of_NAME` and its `launch_NAME`."""

    def __init__(self, manifest: Manifest, space: str, api: str) -> None:
        self._manifest, self._space, self._api = manifest, space, api
        self._common = CLauncher(manifest, taken=["stream", "record"])
        self._name = "".join(manifest.symbol.rsplit("_kernel", 1)).rstrip("_")  # numbered, if the symbol is
        self._sites = f"cube_sites_of_{self._name}" if manifest.sites else "nullptr"

    def text(self) -> str:
        parameters = [*self._common.parameters(), f"{self._api}Stream_t stream = nullptr", "int64_t *record = nullptr"]
        head = f"static inline cube_result launch_{self._name}(\n    " + ",\n    ".join(parameters) + ")\n{"
        return "\n".join([*self._result(), head, *(f"    {line}" for line in self._body()), "}"])

    def _result(self) -> list[str]:
        kernel, declaration = self._common.kernel, f"static inline cube_result result_of_{self._name}"
        done = f'cube_ended(CUBE_OK, {kernel}, "done")'
        if not self._manifest.sites:
            return [f"{declaration}(const int64_t *) {{", f"    return {done};", "}\n"]
        head, *rest = self._common.sites()
        return [
            *(head.replace("cube_sites", self._sites), *rest, ""),
            f"{declaration}(const int64_t *record) {{",
            f"    return record[0] > 0 ? cube_faulted({kernel}, {self._sites}, record) : {done};",
            "}\n",
        ]

    def _body(self) -> list[str]:
        manifest, common, api, details = self._manifest, self._common, self._api, self._manifest.details
        x, y, z = details["max_cubes"]
        too_many = f"cubes.x > {x} || cubes.y > {y} || cubes.z > {z}"
        lines = common.checks(details["cluster_dim"])
        lines += common.refuse(too_many, f"'cubes' is past this target's limit of {x} x {y} x {z}")
        arguments = [f"&cube_buffers[{buffer.position}]" for buffer in manifest.buffers]
        if manifest.info:
            lines += common.info()
            arguments.append("cube_info")
        if manifest.tensor_maps:
            lines += host.tensor_maps(common)
            arguments += [f"&cube_maps[{place}]" for place in range(len(manifest.tensor_maps))]
        if manifest.buffers:
            lines.append(f"void *cube_buffers[] = {{{', '.join(common.pointers())}}};")
        function = f"(const void *){self._space}::{manifest.symbol}"
        fields = common.kernel, function, *manifest.cube_dim, details["dynamic_shared_bytes"], self._sites
        return [
            *lines,
            f"void *cube_arguments[] = {{{', '.join([*arguments, '&record'])}}};",
            f"const cube_{api}_kernel cube_kernel = {{{', '.join(map(str, fields))}}};",
            f"return cube_{api}_launch(cube_kernel, cubes, cube_arguments, stream, &record);",
        ]
