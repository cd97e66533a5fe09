/* The start of every generated translation unit. Its definitions stay private to that unit
 * and its Required objects, because all symbols but the methods are made local afterwards. */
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

static const struct ninf_runtime *ninf_glue_runtime;
/* The method that is running, since the callbacks of the others are out of reach. */
static ninf_method ninf_glue_running NINF_GLUE_UNUSED;

int grpc_is_canceled_np(grpc_error_t *error)
{
    if (error)
        *error = GRPC_NO_ERROR;
    return ninf_glue_runtime && ninf_glue_runtime->is_cancelled();
}

/* Has the runtime copy OUT strings, once: at the end of the body, or as it leaves early. */
static NINF_GLUE_UNUSED void ninf_glue_finish(int *is_done)
{
    if (!*is_done)
        ninf_glue_runtime->finish();
    *is_done = 1;
}

#endif
