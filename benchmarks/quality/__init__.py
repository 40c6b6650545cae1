"""The hit rate of this product and of its peers, on the same questions."""
