#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static volatile int zero, seven = 7, sink;
static void (*volatile nothing)(void);
static char *volatile block;

static __attribute__((noinline)) int descend(int depth)
{
    volatile char local[32] = {0};
    return depth < 0 ? 0 : descend(depth + 1) + local[depth % 32]; /* descend */
}

static void *in_thread(void *place)
{
    *(volatile int *)place = 1; /* thread */
    return NULL;
}

static __attribute__((noinline)) void overrun(void)
{
    char local[16];
    block = local;
    memset(block, 'x', seven * 30);
} /* overrun */

void fault(char *how)
{
    if (!strcmp(how, "divide"))
        sink = seven / zero; /* divide */
    if (!strcmp(how, "trap"))
        __builtin_trap(); /* trap */
    if (!strcmp(how, "assert"))
        assert(zero == 1); /* assert */
    if (!strcmp(how, "bus")) {
        block = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
        sink = block[0]; /* bus */
    }
    if (!strcmp(how, "jump"))
        nothing(); /* jump */
    if (!strcmp(how, "descend"))
        sink = descend(0);
    if (!strcmp(how, "overrun"))
        overrun();
    if (!strcmp(how, "thread")) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, in_thread, NULL);
        pthread_join(threads[0], NULL);
    }
    if (!strcmp(how, "heap")) {
        /* The C library notices this while it holds the heap's lock. */
        char *volatile first = block = malloc(100000);
        block = malloc(100000);
        free(first);
        free(first); /* heap */
    }
    sink = 0;
}
