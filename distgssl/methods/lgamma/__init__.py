"""L^γ-PageRank (Bautista's slides, 2021). Start with `formula`; `model` chooses among the solvers."""
