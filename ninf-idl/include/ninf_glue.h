/* The start of every generated translation unit. Its definitions stay private to the module,
 * because all symbols but the table of methods are made local afterwards. */
#ifndef NINF_GLUE_H
#define NINF_GLUE_H

#include "grpc_executable.h"
#include "ninf_abi.h"

#ifdef __cplusplus
#define NINF_GLUE_EXTERN extern "C"
/* An exception must not unwind into the runtime. */
#define NINF_GLUE_NOEXCEPT noexcept
typedef bool ninf_glue_bool;
#else
#define NINF_GLUE_EXTERN extern
#define NINF_GLUE_NOEXCEPT
typedef _Bool ninf_glue_bool;
/* A body may end with `return 0;` as well as with `return;`. */
#if __GNUC__ >= 14 || (defined __clang_major__ && __clang_major__ >= 19)
#pragma GCC diagnostic warning "-Wreturn-mismatch"
#elif defined __clang__
#pragma GCC diagnostic warning "-Wreturn-type"
#endif
#endif

#define NINF_GLUE_UNUSED __attribute__((__unused__))
#define NINF_GLUE_ON_EXIT(function) __attribute__((__cleanup__(function), __unused__))

typedef char ninf_glue_long_must_have_64_bits[sizeof(long) == 8 ? 1 : -1];

/* A header's prototype may widen the arguments of a `Calls`, but must lose nothing. */
#define NINF_GLUE_LOSSLESS \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic error \"-Wconversion\"") \
    _Pragma("GCC diagnostic error \"-Wfloat-conversion\"") _Pragma("GCC diagnostic ignored \"-Wsign-conversion\"")
/* The compiler knows the types of `pow` and its kind without a header. */
#ifdef __clang__
#define NINF_GLUE_AS_BUILT_IN \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic error \"-Wincompatible-library-redeclaration\"")
#else
#define NINF_GLUE_AS_BUILT_IN \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic error \"-Wbuiltin-declaration-mismatch\"")
#endif
#define NINF_GLUE_STRICT_END _Pragma("GCC diagnostic pop")

/* All the units of a module share one of each of these, and the build may replace the functions. */
#define NINF_GLUE_SHARED NINF_GLUE_EXTERN __attribute__((__weak__))
__attribute__((__weak__)) const struct ninf_runtime *ninf_glue_shared_runtime = NULL;
/* Control passes between the runtime and the code of this unit. */
NINF_GLUE_SHARED void ninf_glue_shared_enter(int unit NINF_GLUE_UNUSED) {}
NINF_GLUE_SHARED void ninf_glue_shared_leave(void) {}
/* Closes the Fortran unit that has this file open. */
NINF_GLUE_SHARED void ninf_glue_shared_close(const char *path NINF_GLUE_UNUSED, long length NINF_GLUE_UNUSED) {}
/* It is NULL in a program without gfortran's library. */
NINF_GLUE_SHARED void _gfortran_flush_i4(int *unit);

/* The method that is running, since the callbacks of the others are out of reach, and its arguments. */
static ninf_method ninf_glue_running NINF_GLUE_UNUSED;
static void **ninf_glue_values NINF_GLUE_UNUSED;

__attribute__((__weak__)) int grpc_is_canceled_np(grpc_error_t *error)
{
    if (error)
        *error = GRPC_NO_ERROR;
    return ninf_glue_shared_runtime && ninf_glue_shared_runtime->is_cancelled();
}

static NINF_GLUE_UNUSED int ninf_glue_call_back(int unit, uint32_t param, void **args)
{
    int status;

    ninf_glue_shared_leave();
    status = ninf_glue_shared_runtime->callback(param, args);
    ninf_glue_shared_enter(unit);
    return status;
}

static NINF_GLUE_UNUSED size_t ninf_glue_length(const char *text)
{
    return text ? strlen(text) : 0;
}

/* Writes out what the routine has left in buffers, as the end of a program would. */
static NINF_GLUE_UNUSED void ninf_glue_flush(char **paths, long count)
{
    while (paths && count-- > 0)
        if (paths[count])
            ninf_glue_shared_close(paths[count], (long)strlen(paths[count]));
    if (_gfortran_flush_i4)
        _gfortran_flush_i4(NULL);
    fflush(NULL);
}

/* Has the runtime copy OUT strings, once: at the end of the body, or as it leaves early. */
static NINF_GLUE_UNUSED void ninf_glue_finish(int *is_done)
{
    if (!*is_done)
        ninf_glue_shared_runtime->finish();
    *is_done = 1;
}

#endif
