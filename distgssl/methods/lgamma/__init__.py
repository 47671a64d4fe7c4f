"""L^γ-PageRank (Bautista, Abry and Gonçalves, 2019). Start with `formula`; `model` chooses among the solvers."""
