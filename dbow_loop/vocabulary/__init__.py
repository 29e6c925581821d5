"""The vocabulary tree, its training, its vectors and its files."""
