"""Inference in three steps: preprocess, score, decode. Only scoring has backends."""
