import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import distgssl as dg
from distgssl.store import parse
from tests import oracles


def gamma(value):
    bits = bin(value + 1)[3:]
    return "0" * len(bits) + "1" + bits


def zeta(value, k):
    level = ((value + 1).bit_length() - 1) // k
    low, width = 1 << level * k, level * k + k - 1
    short = value + 1 - low < low
    return "0" * level + "1" + (bin(value + 1 - low + (1 << width))[3:] if short else bin(value + 1 + (2 << width))[3:])


def natural(value):
    return 2 * value if value >= 0 else -2 * value - 1


def encode(lists, window, shortest, k):
    """Write successor lists as Boldi and Vigna describe, copying from the list as far back as is allowed."""
    bits = ""
    for node, successors in enumerate(lists):
        bits += gamma(len(successors))
        if not successors:
            continue
        back, rest = min(window, node), list(successors)
        bits += "0" * back + "1" if window else ""
        if back:
            blocks, copying = [0], True
            for other in lists[node - back]:
                if (other in successors) != copying:
                    blocks.append(0)
                    copying = not copying
                blocks[-1] += 1
            bits += gamma(len(blocks) - 1) + "".join(gamma(size - (i > 0)) for i, size in enumerate(blocks[:-1]))
            rest = [v for v in rest if v not in lists[node - back]]
        if rest and shortest:
            runs = [list(run) for run in np.split(rest, np.flatnonzero(np.diff(rest) > 1) + 1) if len(run) >= shortest]
            bits += gamma(len(runs))
            for i, run in enumerate(runs):
                bits += gamma(int(run[0] - runs[i - 1][-1] - 2 if i else natural(run[0] - node))) + gamma(
                    len(run) - shortest
                )
            rest = [v for v in rest if not any(v in run for run in runs)]
        bits += "".join(zeta(v - rest[i - 1] - 1 if i else natural(v - node), k) for i, v in enumerate(rest))
    return int("1" + bits + "0" * (-len(bits) % 8), 2).to_bytes(len(bits) // 8 + 2)[len(bits) // -8 :]


def save(folder, w, window=3, shortest=2, k=3):
    data = encode([np.flatnonzero(row).tolist() for row in w], window, shortest, k)
    (folder / "g.graph").write_bytes(data)
    values = {"nodes": len(w), "arcs": int(w.sum()), "windowsize": window, "minintervallength": shortest, "zetak": k}
    (folder / "g.properties").write_text(
        "graphclass=it.unimi.dsi.webgraph.BVGraph\n" + "".join(f"{a}={b}\n" for a, b in values.items())
    )
    return data


@given(
    st.integers(1, 60),
    st.integers(0, 999),
    st.sampled_from([0, 1, 7]),
    st.sampled_from([0, 2, 4]),
    st.integers(1, 4),
    st.sampled_from([64, 1 << 20]),
)
def test_round_trip(tmp_path, monkeypatch, n, seed, window, shortest, k, size):
    monkeypatch.setattr(parse, "batch_bytes", lambda _: size)
    w = oracles.lopsided(n, seed, degree=8)
    save(tmp_path, w, window, shortest, k)
    assert (dg.ingest(tmp_path / "g.graph").to_scipy().toarray() == w).all()


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from([0, 1, 128, 255, 37])), max_size=6), st.integers(0, 30)
)
def test_a_scrambled_stream_is_read_or_refused(tmp_path, changes, cut):
    w = oracles.lopsided(40, 0, degree=6)
    data = bytearray(save(tmp_path, w))
    for position, value in changes:
        data[position % len(data) : position % len(data) + 1 + 9 * (value == 0)] = [value] * (1 + 9 * (value == 0))
    (tmp_path / "g.graph").write_bytes(data[: len(data) - cut])
    try:
        graph = dg.ingest(tmp_path / "g.graph")
    except dg.InputError as error:
        assert "damaged" in str(error) or "cut short" in str(error)
    else:
        assert (graph.nodes, graph.edges) == (40, w.sum())


def test_an_absurd_size_is_refused(tmp_path):
    save(tmp_path, np.eye(3))
    (tmp_path / "g.properties").write_text(
        (tmp_path / "g.properties").read_text().replace("nodes=3", f"nodes={10**12}")
    )
    with pytest.raises(dg.InputError, match="nodes must be a number from 0 to"):
        dg.ingest(tmp_path / "g.graph")


def test_public_crawls(data):
    packed, listed = (dg.ingest(data / "cnr-2000" / name) for name in ("cnr-2000.graph", "edges.tsv.gz"))
    assert packed.node_ids().equals(listed.node_ids()) and (packed.to_scipy() != listed.to_scipy()).nnz == 0
    stanford = dg.ingest(data / "wb-cs-stanford/wb-cs.stanford.graph")
    assert oracles.edge_set(stanford)[0] == oracles.edge_set(dg.ingest(data / "wb-cs-stanford/edges.tsv"))[0]
    assert stanford.nodes == 9914 and dg.ingest(data / "formats/bvgraph").edges == 2636
