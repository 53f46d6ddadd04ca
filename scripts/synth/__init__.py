"""Synthesizes the RTL, and derives the area and energy tables from it. docs/rtl.md says how."""
