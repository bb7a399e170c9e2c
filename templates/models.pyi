"""Stands in for `models.py.jinja`, with the classes of the committed output."""

from generated.agui.models import *
