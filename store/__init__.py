"""Folds what the readers find into sessions, prices them and raises alerts."""
