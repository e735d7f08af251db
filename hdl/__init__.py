"""Gateware. Keep this file bare: importing the int package shadows the builtin here."""
