"""Indexes of a knowledge base, which give the candidates for a mention."""
