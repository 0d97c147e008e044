"""Text that main-content extraction treats as an article."""

import random

_WORDS = "the tea is a leaf that we pick in spring and dry with care for an hour before it goes to market".split()


def generate_paragraphs(seed, count=4):
    rng = random.Random(seed)
    return "".join(f"<p>{' '.join(rng.choices(_WORDS, k=45)).capitalize()}.</p>" for _ in range(count))
