#!/usr/bin/env bash
# MPICH, beside Open MPI. Its commands are those whose names end in `.mpich`.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

do_install() { apt_install mpich libmpich-dev; }

# Its ranks talk through shared memory alone.
do_start() { publish UCX_TLS=self,sm; }

main "$@"
