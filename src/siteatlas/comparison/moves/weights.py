"""Log-odds per unit of each feature. `python bench/moves_quality.py --write` refits them."""

WEIGHTS = {
    "intercept": -4.13,
    "path_overlap": 4.39,
    "same_name": 2.23,
    "name_contained": 1.0,
    "same_directory": 1.35,
    "spelling_in_directory": -0.43,
    "to_ancestor": 2.67,
    "rewrite_supported": 0.98,
    "competitor_margin": -1.98,
    "margin": 4.49,
    "section_mismatch": -2.18,
    "is_kept": -5.0,
    "to_kept_ancestor": 3.8,
    "content_intercept": -2.06,
    "url_score": 0.63,
    "content_to_ancestor": 1.62,
    "word_similarity": 4.08,
    "content_margin": 3.04,
    "content_is_kept": 0.21,
}
