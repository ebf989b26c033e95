"""Reads the YAML and JSON that people write, with errors that name the file, line and fix."""

from dure.documents.reading import ENDINGS, parse_document, read_document

__all__ = ["ENDINGS", "parse_document", "read_document"]
