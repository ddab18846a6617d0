"""Panes that Qt paints from the arrays: three planes at once, and the tumour in 3-D.

napari slices all its layers in one plane, and without a GPU it takes a tenth of a second to draw.
"""
