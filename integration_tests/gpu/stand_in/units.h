// What the stand-in headers ask of units.cpp, which runs a cube's units as fibers on one thread.
#pragma once

namespace stand_in {

struct Triple { unsigned x, y, z; };
using Bits = unsigned long long;

extern Triple unit_pos, cube_pos, cube_dim, cube_count;
unsigned lane();

// Ends the launch. The first reason is kept.
[[noreturn]] void fail(const char* reason);

// Gives whether any unit voted true. `site` tells barriers apart.
bool barrier(int site, bool vote);

// What the lanes that run a plane op together have offered.
struct Meeting { Bits lanes; const Bits* offers; };

// The lanes that meet are those of `mask` or, if it is 0, those that reach this place together (see in_step.h).
Meeting meet(int op, Bits mask, Bits offer);

// Lets the other units run, as a spinning unit must.
void pause();

void enter_scope(), take_branch(bool taken), leave_scope();

int print(const char* format, ...) __attribute__((format(printf, 1, 2)));

// UBSan does not look at the alignment of a struct that is copied. `Aligned() * at` is `*at`, but does.
struct Aligned {
    template <typename T> T& operator*(T* at) const {
        if (Bits(at) % alignof(T)) fail("a wide access is misaligned");
        return *at;
    }
};

enum Op { SYNC, BALLOT, INDEX, XOR, UP, DOWN, MATRIX };

inline Bits ballot(Bits mask, bool vote) {
    const Meeting met = meet(BALLOT, mask, vote);
    Bits votes = 0;
    for (int at = 0; at < 64; at++) votes |= (met.lanes >> at & 1) && met.offers[at] ? 1ull << at : 0;
    return votes;
}

// Whether the lanes that are here together all give the same number.
inline bool agree(Bits number) {
    const Meeting met = meet(BALLOT, 0, number);
    return met.offers[__builtin_ctzll(met.lanes)] == number;
}

// A lane that does not take part gives rubbish. Past the edge of its `width` lanes, a lane keeps its own value.
template <typename T> T shuffle(Op op, Bits mask, T x, int operand, int width) {
    Bits offer = 0;
    __builtin_memcpy(&offer, &x, sizeof x);
    if (operand < 0 || operand >= width) fail("a shuffle's lane or distance is outside the plane");
    const Meeting met = meet(op, mask, offer);
    const int own = lane() % width, first = lane() - own;
    const int source = op == INDEX ? operand : op == XOR ? own ^ operand : op == UP ? own - operand : own + operand;
    if (source >= 0 && source < width)
        offer = met.lanes >> (first + source) & 1 ? met.offers[first + source] : 0x7badbadbadbadbadull;
    __builtin_memcpy(&x, &offer, sizeof x);
    return x;
}

template <int... places> struct Places {};
template <int count, int... places> struct Count : Count<count - 1, count - 1, places...> {};
template <int... places> struct Count<0, places...> : Places<places...> {};

template <typename T> struct Argument { static T at(void* address) { return *(T*)address; } };
template <typename T> struct Argument<T&> { static T& at(void* address) { return **(T**)address; } };

// Calls a kernel as cuLaunchKernel would: `arguments` has the address of each.
template <typename... Parameters, int... places>
void call(void (*kernel)(Parameters...), void** arguments, Places<places...>) {
    kernel(Argument<Parameters>::at(arguments[places])...);
}

template <typename... Parameters> void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, Count<sizeof...(Parameters)>());
}

}  // namespace stand_in

extern "C" {
extern unsigned char stand_in_shared[];
// Runs a grid, a cube at a time. Gives null, or why it stopped. `wave` is the hardware's number of lanes.
// Unless `may_return`, a barrier is illegal once any unit of its cube has returned.
const char* stand_in_launch(void (*run)(void**), void** arguments, const unsigned* cubes, const unsigned* units,
                            int wave, bool may_return);
// What the last launch printed.
const char* stand_in_printed(unsigned long* length);
}
