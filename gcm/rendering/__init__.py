"""Renderers turn counterfactuals into images. No threshold, score or verdict reaches them."""
