"""Runs the tests: python3 scripts/test.py [PYTEST ARGUMENTS]"""

import os
import sys

import environment

environment.prepare("test")
os.chdir(environment.ROOT)
environment.hand_over("python", "-m", "pytest", "--numprocesses", "auto", "--maxprocesses", "4", *sys.argv[1:])
