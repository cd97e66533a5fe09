#!/usr/bin/env bash
# Writes the inputs that docs/tables.md names.
set -euo pipefail

# npy SHAPE: the 128 bytes before an array of doubles.
npy() { printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<f8', 'fortran_order': False, 'shape': ($1), }"; }

{ npy '1,' && printf '\x00\x00\x00\x00\x00\x40\x8f\x40'; } >big.npy # 1000.0
printf '%s\n' label,x 'small,"[3, 4]"' large,@big.npy >runs.csv
