"""Ready scenarios and studies: TOML files and Python scripts."""
