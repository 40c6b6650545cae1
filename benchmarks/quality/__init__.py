"""The replay's hit rate for this product and for peer libraries, on the same questions."""
