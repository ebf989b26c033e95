"""Hybrid search over agent cards: text analysis, embeddings and an in-memory index."""
