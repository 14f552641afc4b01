"""Cross-compiles every workload for AArch64, runs it under qemu-user and checks its answer.

apt install qemu-user gcc-aarch64-linux-gnu
python -m integration_tests.run_on_aarch64
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.workloads import WORKLOADS

from cube_llvm_cpu import compile_module, object_file
from cube_lower.abi import Manifest
from cube_run.binding import Binder, pack_info

TARGETS = [("generic", "cubes"), ("apple-m1", "team")]

# Maps the info block and each array from a file, so that the kernel's writes land in the files.
MAIN = """
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

int KERNEL(void **buffers, void *info, int64_t *cubes, int64_t *fault, void *options);

int main(int count, char **paths) {
    void *files[64];
    for (int i = 1; i < count; i++) {
        int file = open(paths[i], O_RDWR);
        files[i] = mmap(0, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    int64_t fault[5];
    struct { int32_t threads, schedule; void *print, *context; } options = {3};
    return KERNEL(files + 3, files[1], files[2], fault, &options);
}
"""


def mismatch(workload, cpu, schedule, folder):
    case = workload.case(workload.test_sizes[-1])
    expected, values, cubes = workload.expected(case), case.arguments.values(), (*case.cubes, 1, 1)[:3]
    module = workload.kernel.specialize(case.cubes, case.units, *values).module
    options = {"triple": "aarch64-linux-gnu", "cpu": cpu, "schedule": schedule}
    manifest = Manifest.from_json(compile_module(module, **options).artifacts[0].manifest)
    arrays = {buffer.name: case.arguments[buffer.name] for buffer in manifest.buffers}
    inputs = {
        "info.bin": pack_info(manifest, Binder(module.kernels[0]).bind(cubes, [*values])),
        "cubes.bin": np.array(cubes, np.int64).tobytes(),
        **{name: array.tobytes() for name, array in arrays.items()},
    }
    for name, content in {**inputs, "kernel.o": object_file(module, **options), "main.c": MAIN.encode()}.items():
        (folder / name).write_bytes(content)
    link = ["aarch64-linux-gnu-gcc", "-static", f"-DKERNEL={manifest.symbol}", "main.c", "kernel.o", "-lpthread", "-lm"]
    subprocess.run(link, cwd=folder, check=True)
    subprocess.run(["qemu-aarch64", "./a.out", *inputs], cwd=folder, check=True)
    found = {name: np.fromfile(folder / name, array.dtype).reshape(array.shape) for name, array in arrays.items()}
    return workload.mismatch(found, expected)


def main():
    wrong = 0
    for workload in WORKLOADS.values():
        for cpu, schedule in TARGETS:
            with tempfile.TemporaryDirectory() as folder:
                problem = mismatch(workload, cpu, schedule, Path(folder))
            print(f"{workload.name:18} {cpu:9} {schedule:6} {problem or 'right'}", flush=True)
            wrong += problem is not None
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
