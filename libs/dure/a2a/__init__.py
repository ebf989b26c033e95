"""What calling an A2A agent and being one have in common."""

from dure.a2a.fields import fields_from, parameters_from
from dure.a2a.values import data_part, plain, text_of

__all__ = ["data_part", "fields_from", "parameters_from", "plain", "text_of"]
