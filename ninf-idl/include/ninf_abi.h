/* The C ABI between generated glue and the Ninf runtime. */
#ifndef NINF_ABI_H
#define NINF_ABI_H

#include <stddef.h>
#include <stdint.h>

#define NINF_ABI_VERSION 4

#ifdef __cplusplus
extern "C" {
#endif

/*
 * An argument list has one pointer per declared parameter, in order:
 *
 *   numeric scalar             T *, to the value
 *   numeric array              T *, to the block in its declared order; NULL when it has no elements
 *   string or filename scalar  char **, to the one char * (which may be NULL)
 *   string or filename array   char **, to the slots; NULL when there are none
 *   callback, or array `x(:)`  NULL
 *
 * A routine may store other pointers in the slots of OUT and INOUT strings and file
 * names. The runtime copies the text, or sends the named file, and frees neither.
 */

/* What the runtime offers. The table lives as long as the process; any thread may use it. */
struct ninf_runtime {
    /* Runs the callback that is parameter number `param` of the running method, and waits.
     * OUT and INOUT strings come back as malloc blocks, which the caller owns.
     * Returns 1 on success, 0 on failure or cancellation. */
    int (*callback)(uint32_t param, void **args);
    /* Returns 1 once the running call has been cancelled, else 0. */
    int (*is_cancelled)(void);
    /* Copies the OUT and INOUT strings and file names now, while the routine's own
     * variables are alive. Without this call it happens when the method returns. */
    void (*finish)(void);
    /* Makes the running call fail once its method returns. The first reason counts. */
    void (*fail)(const char *reason);
    /* Room for the OUT array `x(:, ...)` that is parameter number `param`, with one size for each
     * dimension. NULL if it has no elements, or if the call has failed for want of memory. */
    void *(*allocate)(uint32_t param, const long *shape);
};

typedef void (*ninf_method)(const struct ninf_runtime *runtime, void **args);

/* MPI, as the library that an entry was compiled against has it. The runtime calls these on the
 * thread that runs routines, and only in a worker that was launched as MPI. Errors are fatal. */
struct ninf_mpi {
    /* Starts MPI unless it runs, and makes the communicator of the calls below. */
    void (*init)(int *rank, int *size);
    /* From rank 0. */
    void (*broadcast)(void *bytes, int count);
    /* These two return at once, and is_done tells when the latest has finished. */
    void (*start_broadcast)(void *bytes, int count);
    void (*start_barrier)(void);
    int (*is_done)(void);
    void (*abort)(void);
    void (*finalize)(void);
    /* NULL without BLACS. */
    void (*start_blacs)(void);
    void (*exit_blacs)(void);
};

/* What the build has found in an entry's code. With no flag but the last, the entry is stateless. */
struct ninf_effects {
    uint32_t flags;
    const char *reason; /* for the first two flags, as in "it calls `fopen`" */
};
#define NINF_EFFECT_VARIABLES 1     /* it has writable variables */
#define NINF_EFFECT_UNKNOWN 2       /* it calls something that may keep state or use files */
#define NINF_EFFECT_SEEDS 4         /* it seeds a generator of random numbers */
#define NINF_EFFECT_THREAD_LOCALS 8 /* it has variables for each thread */
#define NINF_EFFECT_DECLINED 16     /* it says Isolate "no" */
#define NINF_EFFECT_PRINTS 32       /* it prints */

/* The entries of one IDL file. */
struct ninf_module {
    uint32_t abi_version;    /* NINF_ABI_VERSION */
    uint32_t method_count;
    const char *description; /* the interface, as versioned JSON */
    /* Every method of every entry, in the description's order; NULL for one written in Rust. */
    const ninf_method *methods;
    /* For each method, its entry's MPI or NULL. It may itself be NULL. */
    const struct ninf_mpi *const *mpi;
    const struct ninf_effects *effects; /* for each method, those of its entry */
    /* Seeds Fortran's RANDOM_NUMBER from 64 words, and gives a last number of the old stream.
       It is NULL in a module without Fortran. */
    int32_t (*seed_fortran)(const int32_t *words);
};

#ifdef __cplusplus
}
#endif

#endif
