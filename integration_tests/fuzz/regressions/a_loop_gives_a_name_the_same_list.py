import cube

SEED = 11005
LAUNCH = {"cubes": (1, 1, 1), "units": (1, 1, 1), "address_width": 64, "plain": True}
ARGUMENTS = {"out_int": ("i64", (1, 4), "packed")}


@cube.kernel(bounds="masked")
def fuzzed(out_int):
    items = [0, 0, 1]
    holder = items, 0
    for _ in range(2):
        items = holder[0]
        holder[0][1] += 1
    out_int[0, 2] ^= items[1]
