"""Scores a batch of new image files, groups the rejected ones, and keeps the tags that a user gives them."""
