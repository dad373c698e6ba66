"""The verbs on models with Gaussian nodes. Their densities become log likelihoods in a query of the discrete part."""
