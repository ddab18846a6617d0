"""The dock's sections. Each shows the state, and passes what the user does to the controller."""
