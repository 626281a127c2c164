"""Both hands at each step, from a device's tracking, an imported table, the estimator or labels."""
