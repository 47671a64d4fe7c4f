"""Graph searches: frontiers that carry labels, and connected components."""

from distgssl.base.types import Array
from distgssl.kernels.jit import inlined, kernel


@kernel
def greatest_neighbour(starts: Array, index: Array, keys: Array, first: int, out: Array) -> None:
    """Raise ``out[u]`` to the greatest key among u's neighbours, for the rows whose key is zero."""
    for u in range(len(out)):
        if keys[first + u] == 0:
            for e in range(starts[u], starts[u + 1]):
                out[u] = max(out[u], keys[index[e]])


@kernel
def spread(starts: Array, index: Array, keys: Array, level: Array, queue: Array, cursor: Array, steps: int) -> bool:
    """Give each zero key the greatest key among its nearest non-zero ones, level by level, for about `steps` links.

    `level` and `cursor` start as zeros. Says whether there is more to do.
    """
    scanned, head, tail, link = cursor[0], cursor[1], cursor[2], cursor[3]
    if scanned < len(keys):
        cursor[0] = min(len(keys), scanned + 256 * steps)
        for u in range(scanned, cursor[0]):
            if keys[u] != 0:
                queue[cursor[2]] = u
                cursor[2] += 1
        return True
    while head < tail and steps > 0:
        u, steps = queue[head], steps - 1
        if starts[u] + link == starts[u + 1]:
            head, link = head + 1, 0
            continue
        v = index[starts[u] + link]
        link += 1
        if keys[v] == 0:
            level[v] = level[u] + 1
            queue[tail] = v
            tail += 1
        if level[v] == level[u] + 1:
            keys[v] = max(keys[v], keys[u])
    cursor[1], cursor[2], cursor[3] = head, tail, link
    return head < tail


@inlined
def _root(parent: Array, u: int) -> int:
    while parent[u] != u:
        parent[u] = parent[parent[u]]
        u = parent[u]
    return u


@kernel
def unite(starts: Array, index: Array, first: int, parent: Array) -> None:
    """Join each row's tree with its neighbours' trees. A tree's root is its least member."""
    for u in range(len(starts) - 1):
        a = _root(parent, first + u)
        for e in range(starts[u], starts[u + 1]):
            b = parent[index[e]]
            if a != b:
                b = _root(parent, b)
                parent[max(a, b)] = min(a, b)
                a = min(a, b)


@kernel
def least_in_tree(parent: Array, labels: Array) -> None:
    """Give every member of a tree its least label, and flatten the trees."""
    for u in range(len(parent)):
        parent[u] = root = parent[parent[u]]
        labels[root] = min(labels[root], labels[u])
    for u in range(len(parent)):
        labels[u] = labels[parent[u]]
