"""What the recipes that tag names share: their rows, scores, baseline and use on raw text."""
