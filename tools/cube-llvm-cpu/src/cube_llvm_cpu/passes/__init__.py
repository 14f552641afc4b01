"""IR to IR passes that turn one unit's program into loops over gangs of units.

They use a few ops that exist only inside this tool.
"""

from cube_ir.ops import OPS, PINNED, PURE, define

# fmt: off
define("each_unit", "->", PINNED, "Runs its region, which takes x, y and z, for the units within `bounds`, or those "
       "whose x is in [first, second).",
       regions=1, private=True)
define("gangs", "i64 i64 i64 i64 i64 ->", PINNED, "Runs its region, which takes x and y, for x in [first, second) "
       "and y in [third, fourth) of layer z, the fifth: `width` units along x at once, and `rows` along y.",
       regions=1, private=True)
define("each_lane", "* ->", PINNED, "Runs its region, which takes the operands, for one unit of the gang at a time.",
       regions=1, private=True)
define("prefetch", "M index ->", OPS["check"].effects, "Hints that an element will be wanted; any index will do.",
       private=True)
define("slot", "-> M", PINNED, "One element for each thread.", private=True)
define("lane", "-> i64", PINNED, "The unit's place in its gang.", private=True)
define("gang_width", "-> i64", PINNED, "The number of lanes in the gang.", private=True)
define("table_entry", "i32 -> T", PURE, "The constant with `bits[index % len(bits)]`; the length is a power of two.",
       private=True)
define("first_x", "-> i64", PURE, "The lowest x among the units that run together: 0 in a cube.", private=True)
define("grid_x", "-> i64", PURE, "The unit's x in the whole grid, in a run of fused cubes.", private=True)
define("run_start", "-> i64", PURE, "The lowest `grid_x` of the run.", private=True)
define("run_stop", "-> i64", PURE, "One past the highest `grid_x` of the run.", private=True)
define("team_rank", "-> i64", PURE, "Which of the team's threads this is.", private=True)
define("team_size", "-> i64", PURE, "The number of threads in the team.", private=True)
define("tile_copy", "M i64 i64 i64 i64 i64 M i64 ->", OPS["sync_plane"].effects, "`matrix_load` into, or if `stores` "
       "`matrix_store` from, the tile that a plane, the last operand, has in an array.", private=True)
define("tile_multiply", "M i64 i64 i64 i64 i64 M i64 i64 i64 i64 i64 M M i64 * ->", OPS["sync_plane"].effects,
       "C += A * B, or C = A * B if `from_zero`. It takes the windows of A and B, which `in_tiles` may say are tiles, "
       "then C, a spare tile, the plane, and perhaps a window to store the result in. With `may_flush`, subnormals "
       "may count as 0.", private=True)
# fmt: on
