"""From texts to the entities that they mention: what both linking recipes and the service share."""
