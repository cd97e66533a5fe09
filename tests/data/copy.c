/* Routines with Fortran's calling convention, so that the tests need only a C compiler. */
#include <string.h>

void copy_(int *m, int *n, long *from, long *to)
{
    memcpy(to, from, *m * *n * sizeof *from);
}

void pass_(long *a, void (*show)(long *))
{
    show(a);
}
