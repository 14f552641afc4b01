import cube

SEED = 10299
LAUNCH = {"cubes": (1, 1, 1), "units": (4, 1, 1), "address_width": 32, "plain": True}
ARGUMENTS = {"out_int": ("i64", (4, 4), "packed")}


@cube.kernel(bounds="unchecked")
def fuzzed(out_int):
    u = cube.UNIT_POS
    items, own = [u, 1, 2], [0] * 3
    for _ in range(u):
        for _ in range(u):
            _, *own = 0, *items
            for _ in range(u):
                own.append(own.pop(1))
    out_int[u, 0] ^= own[1]
