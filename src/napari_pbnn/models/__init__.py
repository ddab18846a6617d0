"""The U-Net, the model file and its card, and the shipped weights."""
