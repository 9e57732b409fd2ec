"""Readers and writers of the files that people keep labelled data in."""
