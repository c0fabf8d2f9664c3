"""Inference engines: greedy and beam search over token ids, and token vectors."""
