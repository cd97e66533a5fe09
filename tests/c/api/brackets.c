/* Routines with Fortran's calling convention, so that the tests need only a C compiler. */

void copy_(int *m, int *n, double *a, double *b, void (*show)(double *))
{
    show(a);
    for (int k = 0; k < *m * *n; k++) b[k] = a[k];
}

void first_(double *a, double *found)
{
    *found = a[0];
}
