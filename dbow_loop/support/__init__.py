"""Plumbing that knows nothing of loops: kernels, threads, rigid transforms and array files."""
