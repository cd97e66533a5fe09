"""A module that gives every process which imports it the same random numbers."""

import random

import numpy as np

random.seed(1)
np.random.seed(1)
RNG = np.random.default_rng(2)
