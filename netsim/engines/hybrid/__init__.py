"""The hybrid engine: any Python handlers, called by the compiled kernel, queue and link models."""
