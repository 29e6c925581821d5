"""The indexes that find keyframes like a query, and the candidates that they propose."""
