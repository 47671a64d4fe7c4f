"""Graph searches: frontiers that carry labels, and connected components."""

from distgssl.base.types import Array
from distgssl.kernels.bits import acquire, swap_if
from distgssl.kernels.jit import inlined, kernel
from distgssl.kernels.links import column_of, row_of
from distgssl.kernels.products import BATCH, take_turn


@kernel
def offer_greatest(
    keys: Array, x: Array, y: Array, far_x: Array, far_y: Array, passed: Array, turn: Array, start: int
) -> int:
    """Raise y at each end of each link to x at its other end. Turns are taken as in `products.multiply`."""
    for first in range(start, len(keys), BATCH):
        stop = min(first + BATCH, len(keys))
        if not take_turn(keys, first, stop, passed, turn):
            return first
        for e in range(first, stop):
            u, v = row_of(keys[e]), column_of(keys[e])
            y[u], far_y[v] = max(y[u], far_x[v]), max(far_y[v], x[u])
    return len(keys)


@kernel
def pick_links(keys: Array, x: Array, far_x: Array, out: Array) -> int:
    """Write the values at the ends of the links where neither is negative. Returns how many those are."""
    count = 0
    for key in keys:
        if x[row_of(key)] >= 0 and far_x[column_of(key)] >= 0:
            out[count, 0], out[count, 1] = x[row_of(key)], far_x[column_of(key)]
            count += 1
    return count


@kernel
def chain(pairs: Array, at: int, heads: Array, chains: Array) -> None:
    """Put links in the lists of both their ends. An entry of `chains` is a neighbour, and where the list goes on."""
    for e in range(len(pairs)):
        for side in range(2):
            at += 2
            chains[at], chains[at + 1] = pairs[e, 1 - side], heads[pairs[e, side]]
            heads[pairs[e, side]] = at


@kernel
def spread(heads: Array, chains: Array, keys: Array, level: Array, queue: Array, cursor: Array, steps: int) -> bool:
    """Give each zero key the greatest key among its nearest non-zero ones, level by level, for about `steps` links.

    `level` and `cursor` start as zeros, and `heads` is used up. Says whether there is more to do.
    """
    scanned, head, tail = cursor[0], cursor[1], cursor[2]
    if scanned < len(keys):
        cursor[0] = min(len(keys), scanned + 256 * steps)
        for u in range(scanned, cursor[0]):
            if keys[u] != 0:
                queue[cursor[2]] = u
                cursor[2] += 1
        return True
    while head < tail and steps > 0:
        u, steps = queue[head], steps - 1
        if not heads[u]:
            head += 1
            continue
        v, heads[u] = chains[heads[u]], chains[heads[u] + 1]
        if keys[v] == 0:
            level[v] = level[u] + 1
            queue[tail] = v
            tail += 1
        if level[v] == level[u] + 1:
            keys[v] = max(keys[v], keys[u])
    cursor[1], cursor[2] = head, tail
    return head < tail


@inlined
def _root(parent: Array, u: int) -> int:
    above = acquire(parent, u)
    while above != u:
        further = acquire(parent, above)
        if further != above:
            parent[u] = further  # any ancestor will do, so threads cannot spoil this for each other
        u, above = above, further
    return above


@kernel
def unite(keys: Array, rows: Array, columns: Array, parent: Array) -> None:
    """Join the trees of each link's ends, whose places in `parent` are given. A tree's root is its least member.

    Any number of threads may do so at once.
    """
    for key in keys:
        a, b = rows[row_of(key)], columns[column_of(key)]
        while parent[a] != parent[b]:
            a, b = _root(parent, a), _root(parent, b)
            if a == b or swap_if(parent, max(a, b), max(a, b), min(a, b)):
                break


@kernel
def roots(parent: Array, places: Array, out: Array) -> None:
    """Write the roots of some trees."""
    for i in range(len(places)):
        out[i] = _root(parent, places[i])
