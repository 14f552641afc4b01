"""Array functions written in Cube, for NumPy, PyTorch and CuPy arrays. See docs/library.md."""

import cube
from cube_kernels.attending import attention
from cube_kernels.collective import add, cube_exclusive_scan, cube_reduce, cube_scan
from cube_kernels.convolution import conv2d
from cube_kernels.layouts import contiguous
from cube_kernels.normalising import layer_norm, rms_norm, softmax
from cube_kernels.products import matmul
from cube_kernels.quantising import dequantize, quantize
from cube_kernels.random import normal, philox, random_bits, to_normals, to_uniform, uniform
from cube_kernels.reductions import argmax, argmin, max, mean, min, sum
from cube_kernels.scanning import cumsum
from cube_kernels.sorting import sort

cube.seal(__name__)

__version__ = "0.1.0"
__all__ = [
    "add", "argmax", "argmin", "attention", "contiguous", "conv2d", "cube_exclusive_scan", "cube_reduce", "cube_scan",
    "cumsum", "dequantize", "layer_norm", "matmul", "max", "mean", "min", "normal", "philox", "quantize",
    "random_bits", "rms_norm", "softmax", "sort", "sum", "to_normals", "to_uniform", "uniform",
]  # fmt: skip
