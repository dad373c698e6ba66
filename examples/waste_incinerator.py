"""Lauritzen's waste incinerator (JASA, 1992): what two cheap readings say about the burn and the metal emitted."""

import einpgm as ep

plant = ep.BayesianNetwork(
    [
        ep.CPT("burning", ["stable", "unstable"], [0.85, 0.15]),
        ep.CPT("filter", ["intact", "defect"], [0.95, 0.05]),
        ep.CPT("waste", ["industrial", "household"], [2 / 7, 5 / 7]),
        # The continuous variables are logarithms.
        ep.Gaussian("efficiency", [[-3.9, -3.2], [-0.4, -0.5]], [[2e-5], [1e-4]], parents=["filter", "waste"]),
        ep.Gaussian("dust", [[6.5, 6], [7.5, 7]], [[0.03, 0.04], [0.1, 0.1]], {"efficiency": 1}, ["burning", "waste"]),
        ep.Gaussian("CO2", [-2, -1], [0.1, 0.3], parents=["burning"]),
        ep.Gaussian("light", 3, 0.25, {"dust": -0.5}),
        ep.Gaussian("metal in", [0.5, -0.5], [0.01, 0.005], parents=["waste"]),
        ep.Gaussian("metal out", 0, 0.002, {"dust": 1, "metal in": 1}),
    ]
)
today = {"waste": "industrial", "CO2": -0.9, "light": 1.1}

print(ep.marginals(plant, today, targets=["burning", "filter", "dust"]))
print(ep.map_query(plant, today))
steadied = ep.query(ep.intervene(plant, {"burning": "stable"}), "metal out", {"waste": "industrial"})
print(f"With the burn held stable, the metal emitted would have the mean {steadied.mean:.2f}.")
metal = ep.query(plant, "metal out", today)
print(f"Today it has the deviation {metal.variance**0.5:.3f} and the mean {metal.mean:.3f}")
