"""Mux, also called Xum."""
