"""Plain values: a case, its grids, its sequences and its tumour regions."""
