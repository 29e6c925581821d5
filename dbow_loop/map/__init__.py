"""The keyframes seen so far, in memory and in the map file. All SQL is here."""
