/* A routine with Fortran's calling convention, so that the tests need only a C compiler. */
void first_(double *a, double *found)
{
    *found = a[0];
}
