"""Runs usagetop from this checkout: python3 scripts/run.py [ARGUMENTS]"""

import sys

import environment

environment.prepare()
environment.hand_over("usagetop", *sys.argv[1:])
