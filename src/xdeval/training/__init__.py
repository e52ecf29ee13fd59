"""Train under weak supervision: recipes, the loop, run folders and sweeps."""
