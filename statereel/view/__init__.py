"""A run, worked into the shapes that the player and the pages show. Looking runs no graph code."""
