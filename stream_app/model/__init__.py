"""What is known: ratings, the catalogue, popularity and similarity. No I/O."""
