"""Specs turned into what the templates lay out: a module for each generated file."""
