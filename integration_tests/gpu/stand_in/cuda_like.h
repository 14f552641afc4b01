// What CUDA and HIP have in common. Only the overloads that they document are here.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "units.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ thread_local
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx stand_in::unit_pos
#define blockIdx stand_in::cube_pos
#define blockDim stand_in::cube_dim
#define gridDim stand_in::cube_count
#define printf(...) stand_in::print(__VA_ARGS__)

#define __syncthreads() void(stand_in::barrier(__COUNTER__, false))
inline void __threadfence() {}
inline void __threadfence_system() {}

#define __expf expf
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
// The C library's own are less accurate than a GPU's.
#define sinh(x) double(sinhl(x))
#define cosh(x) double(coshl(x))
#define tanh(x) double(tanhl(x))
inline float __fdividef(float x, float y) { return x / y; }
inline float rsqrtf(float x) { return float(1 / sqrt(double(x))); }
inline double rsqrt(double x) { return double(1 / sqrtl(x)); }
inline float rhypotf(float x, float y) { return float(1 / hypot(double(x), double(y))); }
inline double rhypot(double x, double y) { return double(1 / hypotl(x, y)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }

#define STAND_IN_ATOMIC(T, name, next) inline T name(T* at, T x) { const T old = *at; *at = next; return old; }
#define STAND_IN_ORDERED(T) \
    inline T min(T x, T y) { return x < y ? x : y; } \
    inline T max(T x, T y) { return x < y ? y : x; } \
    STAND_IN_ATOMIC(T, atomicMin, min(old, x)) \
    STAND_IN_ATOMIC(T, atomicMax, max(old, x))
#define STAND_IN_CAS(T) \
    inline T atomicCAS(T* at, T expected, T x) { \
        stand_in::pause(); \
        const T old = *at; \
        *at = old == expected ? x : old; \
        return old; \
    }
#define STAND_IN_INTEGER(T) \
    STAND_IN_ORDERED(T) \
    STAND_IN_CAS(T) \
    STAND_IN_ATOMIC(T, atomicAdd, (T)(0ull + old + x)) \
    STAND_IN_ATOMIC(T, atomicAnd, old & x) \
    STAND_IN_ATOMIC(T, atomicOr, old | x) \
    STAND_IN_ATOMIC(T, atomicXor, old ^ x) \
    STAND_IN_ATOMIC(T, atomicExch, x)
STAND_IN_INTEGER(int)
STAND_IN_INTEGER(unsigned)
STAND_IN_INTEGER(unsigned long long)
STAND_IN_ORDERED(long long)
STAND_IN_ATOMIC(float, atomicAdd, old + x)
STAND_IN_ATOMIC(double, atomicAdd, old + x)

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

namespace stand_in {
// How the runtime API's launch calls a kernel. A program that uses it defines this.
void (*runner_of(const void* kernel))(void**);
// The number of calls to the runtime API that succeed before one fails, and the allocations not yet freed.
inline int calls_left = -1, allocations = 0, shared_allowed = 48 << 10;
inline int status() { return calls_left-- == 0; }
}  // namespace stand_in

#define STAND_IN_RUNTIME(api, wave, may_return) \
    using api##Error_t = int; \
    using api##Stream_t = struct Stream*; \
    enum { api##Success, api##MemcpyDeviceToHost, api##FuncAttributeMaxDynamicSharedMemorySize }; \
    inline const char* api##GetErrorString(int) { return "the stand-in refused"; } \
    inline int api##FuncSetAttribute(const void*, int, int bytes) { return stand_in::shared_allowed = bytes, stand_in::status(); } \
    inline int api##MallocAsync(void** at, size_t size, Stream*) { \
        return stand_in::status() || (stand_in::allocations++, *at = memset(malloc(size), 1, size), false); \
    } \
    inline int api##FreeAsync(void* at, Stream*) { return stand_in::allocations--, free(at), stand_in::status(); } \
    inline int api##MemsetAsync(void* at, int x, size_t size, Stream*) { return memset(at, x, size), stand_in::status(); } \
    inline int api##MemcpyAsync(void* to, const void* from, size_t size, int, Stream*) { \
        return memcpy(to, from, size), stand_in::status(); \
    } \
    inline int api##StreamSynchronize(Stream*) { return stand_in::status(); } \
    inline int api##LaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, Stream*) { \
        return stand_in::status() || shared > size_t(stand_in::shared_allowed) || \
               stand_in_launch(stand_in::runner_of(kernel), arguments, &grid.x, &block.x, wave, may_return); \
    }
