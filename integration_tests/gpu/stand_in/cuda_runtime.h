// CUDA on the host. As under nvcc, it is included before the source.
#pragma once

#include "cuda_like.h"
#include "hopper.h"

#define __grid_constant__
#define __cluster_dims__(...)
#define __syncthreads_or(vote) int(stand_in::barrier(__COUNTER__, vote))

inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline double __ddiv_rn(double x, double y) { return x / y; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dsub_rn(double x, double y) { return x - y; }
inline double __dmul_rn(double x, double y) { return x * y; }

template <typename Byte> unsigned dot_of_bytes(unsigned x, unsigned y, unsigned total) {
    for (int shift = 0; shift < 32; shift += 8) total += Byte(x >> shift) * Byte(y >> shift);
    return total;
}
inline int __dp4a(int x, int y, int total) { return dot_of_bytes<signed char>(x, y, total); }
inline unsigned __dp4a(unsigned x, unsigned y, unsigned total) { return dot_of_bytes<unsigned char>(x, y, total); }

template <typename T> T __ldcs(const T* at) { return *at; }
template <typename T> T __ldcg(const T* at) { return *at; }
template <typename T> void __stcs(T* at, T x) { *at = x; }
template <typename T> void __stcg(T* at, T x) { *at = x; }
[[noreturn]] inline void __trap() { stand_in::fail("trap"); }

STAND_IN_CAS(unsigned short)

inline unsigned nonempty_mask(unsigned mask) { return mask ? mask : (stand_in::fail("a mask is empty"), 0); }
inline void __syncwarp(unsigned mask = ~0u) { stand_in::meet(stand_in::SYNC, nonempty_mask(mask), 0); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return stand_in::ballot(nonempty_mask(mask), vote); }
#define STAND_IN_SHUFFLE(name, op) \
    template <typename T> T name(unsigned mask, T x, int operand) { \
        return stand_in::shuffle(stand_in::op, nonempty_mask(mask), x, operand, 32); \
    }
STAND_IN_SHUFFLE(__shfl_sync, INDEX)
STAND_IN_SHUFFLE(__shfl_xor_sync, XOR)
STAND_IN_SHUFFLE(__shfl_up_sync, UP)
STAND_IN_SHUFFLE(__shfl_down_sync, DOWN)

STAND_IN_RUNTIME(cuda, 32, true)
