"""Seeded random graphs, and how tilewright's result for each compares with onnxruntime's."""
