"""What a report says of a tumour: its lesions, volumes, diameters and location."""
