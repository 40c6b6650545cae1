"""The worked example's eight books and five readers."""

CATEGORIES = {
    "dune": ["Fiction > SF > Epic"],
    "foundation": ["Fiction > SF > Epic"],
    "hyperion": ["Fiction > SF > Epic"],
    "solaris": ["Fiction > SF", "Philosophy"],
    "ubik": ["Fiction > SF"],
    "emma": ["Fiction > Romance"],
    "persuasion": ["Fiction > Romance"],
    "rebecca": ["Fiction > Romance", "Fiction > Mystery"],
}
RATINGS = {
    "ann": {"dune": 5, "foundation": 4, "emma": 1},
    "bo": {"dune": 5, "foundation": 5, "hyperion": 5, "emma": 2, "persuasion": 1},
    "cy": {"dune": 2, "emma": 5, "persuasion": 5, "rebecca": 4},
    "di": {"foundation": 4, "hyperion": 5, "solaris": 4, "rebecca": 2},
    "ed": {"dune": 4, "solaris": 5, "hyperion": 4, "persuasion": 2},
}
