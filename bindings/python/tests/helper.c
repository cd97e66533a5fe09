/* A routine whose first call starts a thread, which no fork would have. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static int asks[2], answers[2], total;

static void *answer(void *unused)
{
    int k;

    while (read(asks[0], &k, sizeof k) > 0 && (total += k, write(answers[1], &total, sizeof total) > 0)) {}
    return unused;
}

void serve(int k, int *y)
{
    static pthread_t thread;

    if (k < 0)
        exit(3);
    if (!thread && (pipe(asks) || pipe(answers) || pthread_create(&thread, NULL, answer, NULL)))
        abort();
    if (write(asks[1], &k, sizeof k) < 0 || read(answers[0], y, sizeof *y) < 0)
        abort();
}
