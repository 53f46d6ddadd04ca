"""Language models on the device. docs/language.md is the manual."""

from .model import Generation, LanguageModel
from .scoring import score_text

__all__ = ["Generation", "LanguageModel", "score_text"]
