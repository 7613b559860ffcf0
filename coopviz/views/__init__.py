"""Turns results into Plotly figures, pages and widgets."""
