"""The moments and densities of Gaussian variables, for each state of their discrete parents."""
