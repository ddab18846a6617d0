"""The header and the tabs of the error analysis."""
