"""The window that sets a study beside an earlier one, and the button that opens it."""
