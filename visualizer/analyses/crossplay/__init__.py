"""Cross-play has every entrant play against every other, and rates them."""
