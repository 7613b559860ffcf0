"""Index expressions: Python or C spelling in, SymPy inside, and NumPy, Z3, C or LaTeX out."""
