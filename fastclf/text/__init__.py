"""Texts as features, and the words that mark each class."""

from fastclf.text.embedding import EmbeddingVectorizer
from fastclf.text.keywords import frequent_words, telling_words
from fastclf.text.vectorizer import TextVectorizer

__all__ = ["EmbeddingVectorizer", "TextVectorizer", "frequent_words", "telling_words"]
