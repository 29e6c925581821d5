"""The keyframes seen so far, and the indexes that find them."""
