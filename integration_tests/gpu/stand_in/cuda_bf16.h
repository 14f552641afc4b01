#pragma once

struct __nv_bfloat16 { unsigned short bits; };

inline float __bfloat162float(__nv_bfloat16 x) { return __builtin_bit_cast(float, unsigned(x.bits) << 16); }
inline __nv_bfloat16 __float2bfloat16_rn(float x) {
    const unsigned bits = __builtin_bit_cast(unsigned, x), upper = bits >> 16, lower = bits & 0xffff;
    const bool rounds_up = lower > 0x8000 || (lower == 0x8000 && upper % 2);
    return {(unsigned short)(x != x ? 0x7fff : upper + rounds_up)};
}
STAND_IN_ATOMIC(__nv_bfloat16, atomicAdd, __float2bfloat16_rn(__bfloat162float(old) + __bfloat162float(x)))

struct __attribute__((may_alias, aligned(4))) __nv_bfloat162 { __nv_bfloat16 x, y; };

#define STAND_IN_PAIRED(name, op) \
    inline __nv_bfloat162 name(__nv_bfloat162 a, __nv_bfloat162 b) { \
        return {__float2bfloat16_rn(__bfloat162float(a.x) op __bfloat162float(b.x)), \
                __float2bfloat16_rn(__bfloat162float(a.y) op __bfloat162float(b.y))}; \
    }
STAND_IN_PAIRED(__hadd2_rn, +)
STAND_IN_PAIRED(__hsub2_rn, -)
STAND_IN_PAIRED(__hmul2_rn, *)
