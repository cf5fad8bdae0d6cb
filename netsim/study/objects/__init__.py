"""The Python objects of a study: known by their content, and carried to workers. No folder holds one."""
