"""The window in which a radiologist works through a folder of cases."""
