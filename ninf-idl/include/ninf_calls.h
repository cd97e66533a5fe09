/* What the glue of a `Calls` needs to check its arguments, and to convert them for Fortran. */
#ifndef NINF_CALLS_H
#define NINF_CALLS_H

#include "ninf_glue.h"

/* The room for an OUT or INOUT string whose length the routine leaves to its caller. */
#define NINF_GLUE_TEXT_ROOM 4096
/* Blanks after a string, for a routine in a library that declares a fixed length. */
#define NINF_GLUE_SPARE_BLANKS 4096

/* Memory that lasts for one call or callback. Two words keep what follows aligned. */
struct ninf_glue_block {
    struct ninf_glue_block *next;
    long unused;
};

/* An argument on its way to Fortran or back. The shim has the same type. */
struct ninf_glue_arg {
    void *data;
    void (*function)(void);
    struct ninf_glue_block **blocks;
    long length; /* of one element, in bytes */
    long rank;
    long shape[15];
};

static int ninf_glue_is_refused;

/* Fails the running call. The first reason is the one that the caller gets. */
static NINF_GLUE_UNUSED void ninf_glue_refuse(const char *format, ...)
{
    char reason[2048];
    va_list values;

    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    ninf_glue_is_refused = 1;
    ninf_glue_shared_runtime->fail(reason);
}

/* A routine may go on for this many seconds with the zeros of a callback that has failed. */
#define NINF_GLUE_GRACE 2
__attribute__((__weak__)) long ninf_glue_shared_deadline = 0;
/* The clock has a name of ours, since <time.h> would take names from the user's code. */
NINF_GLUE_EXTERN int ninf_glue_clock(int clock, long *time) __asm__("clock_gettime");

/* A callback without a status cannot tell its routine to stop, and the routine may loop for ever.
 * It is not inlined, so that the build does not take its `exit` for the routine's. */
static NINF_GLUE_UNUSED __attribute__((__noinline__)) void ninf_glue_callback_failed(const char *name)
{
    long now[2] = {0, 0};

    ninf_glue_clock(1, now); /* 1 is CLOCK_MONOTONIC */
    if (!ninf_glue_shared_deadline)
        ninf_glue_shared_deadline = now[0] + NINF_GLUE_GRACE;
    if (now[0] > ninf_glue_shared_deadline) {
        fprintf(stderr, "ninf: the callback `%s` has failed, but the routine keeps calling it\n", name);
        exit(1);
    }
}

static NINF_GLUE_UNUSED void *ninf_glue_allocate(struct ninf_glue_block **blocks, long bytes)
{
    struct ninf_glue_block *block = NULL;

    if (bytes >= 0)
        block = (struct ninf_glue_block *)malloc(sizeof *block + (size_t)bytes + 1);
    if (!block) {
        ninf_glue_refuse("cannot allocate %ld bytes to convert an argument", bytes);
        return NULL;
    }
    block->next = *blocks;
    *blocks = block;
    return block + 1;
}

static NINF_GLUE_UNUSED void ninf_glue_release(struct ninf_glue_block **blocks)
{
    while (*blocks) {
        struct ninf_glue_block *next = (*blocks)->next;
        free(*blocks);
        *blocks = next;
    }
}

/* One step of an integer expression. `>` and `<` stand for max and min. */
static NINF_GLUE_UNUSED long ninf_glue_apply(long a, char op, long b)
{
    long result = 1;
    int is_lost = 0;

    switch (op) {
    case '>': return a > b ? a : b;
    case '<': return a < b ? a : b;
    case '+': is_lost = __builtin_add_overflow(a, b, &result); break;
    case '-': is_lost = __builtin_sub_overflow(a, b, &result); break;
    case '*': is_lost = __builtin_mul_overflow(a, b, &result); break;
    case '^':
        for (b = b > 64 ? 64 + b % 2 : b; b > 0 && !is_lost; b--)
            is_lost = __builtin_mul_overflow(result, a, &result);
        break;
    default:
        if (b == -1)
            return op == '%' ? 0 : ninf_glue_apply(0, '-', a);
        if (b != 0)
            return op == '%' ? a % b : a / b;
        is_lost = 1;
    }
    if (is_lost)
        ninf_glue_refuse("an expression in `Calls` overflows 64 bits or divides by zero");
    return is_lost ? 0 : result;
}

static NINF_GLUE_UNUSED long ninf_glue_within(long value, long least, long most, const char *what)
{
    if (value < least || value > most)
        ninf_glue_refuse("%s, but is %ld", what, value);
    return value;
}

static NINF_GLUE_UNUSED void ninf_glue_compare(int agree, const char *one, long a, const char *other,
                                               long b, const char *advice)
{
    if (!agree)
        ninf_glue_refuse("%s is %ld, but %s is %ld; %s", one, a, other, b, advice);
}

/* Copies truth values between two widths. The bytes are little-endian. */
static NINF_GLUE_UNUSED void ninf_glue_copy_truths(void *to, long to_width, const void *from,
                                                   long from_width, long count)
{
    long at, value;

    /* An MPI rank may have been given no array. */
    for (at = 0; at < count && to && from && !ninf_glue_is_refused; at++) {
        value = 0;
        memcpy(&value, (const char *)from + at * from_width, (size_t)from_width);
        value = value != 0;
        memcpy((char *)to + at * to_width, &value, (size_t)to_width);
    }
}

static NINF_GLUE_UNUSED void *ninf_glue_truths(struct ninf_glue_block **blocks, long width,
                                               const void *from, long from_width, long count)
{
    void *copy = ninf_glue_allocate(blocks, count * width);

    ninf_glue_copy_truths(copy, width, from, from_width, count);
    return copy;
}

/* The length of a Fortran string without its trailing blanks. */
static NINF_GLUE_UNUSED long ninf_glue_trimmed(const char *text, long length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

/* Pads `count` strings with blanks to `length`. If that is `-1 - room`, they get the longest one's
 * length and that much room. */
static NINF_GLUE_UNUSED void ninf_glue_pad(struct ninf_glue_arg *arg, const char *const *texts,
                                           long count, long length, const char *name)
{
    long at, own, bytes;

    arg->length = length < 0 ? 0 : length;
    for (at = 0; at < count && texts && length < 0; at++)
        if (texts[at] && (own = (long)strlen(texts[at])) > arg->length)
            arg->length = own;
    if (length < 0)
        arg->length += -1 - length;
    bytes = ninf_glue_apply(count, '*', arg->length) + NINF_GLUE_SPARE_BLANKS;
    if (!(arg->data = ninf_glue_allocate(arg->blocks, bytes)))
        return;
    memset(arg->data, ' ', (size_t)bytes);
    ((char *)arg->data)[bytes] = 0;
    for (at = 0; at < count && texts && !ninf_glue_is_refused; at++) {
        own = texts[at] ? ninf_glue_trimmed(texts[at], (long)strlen(texts[at])) : 0;
        if (own > arg->length)
            ninf_glue_refuse("%s has %ld bytes, but the routine declares a length of %ld: %.200s",
                             name, own, arg->length, texts[at]);
        else if (own > 0)
            memcpy((char *)arg->data + at * arg->length, texts[at], (size_t)own);
    }
}

/* A Fortran string as C has it, without its trailing blanks. */
static NINF_GLUE_UNUSED char *ninf_glue_text(struct ninf_glue_block **blocks, const char *text,
                                             long length)
{
    char *copy = (char *)ninf_glue_allocate(blocks, length = ninf_glue_trimmed(text, length));

    if (copy && length > 0)
        memcpy(copy, text, (size_t)length);
    if (copy)
        copy[length] = 0;
    return copy;
}

static NINF_GLUE_UNUSED void ninf_glue_trim(char **texts, long count, struct ninf_glue_arg *arg)
{
    long at;

    for (at = 0; at < count && texts && !ninf_glue_is_refused; at++)
        texts[at] = ninf_glue_text(arg->blocks, (char *)arg->data + at * arg->length, arg->length);
}

static NINF_GLUE_UNUSED long ninf_glue_count(const struct ninf_glue_arg *arg)
{
    long at, count = 1;

    for (at = 0; at < arg->rank; at++)
        count *= arg->shape[at];
    return count;
}

/* The shim calls this with a value that Fortran is about to free. */
NINF_GLUE_SHARED void ninf_glue_shared_keep(struct ninf_glue_arg *arg, const void *value)
{
    long bytes = ninf_glue_count(arg) * arg->length;

    if ((arg->data = ninf_glue_allocate(arg->blocks, bytes)) && bytes > 0)
        memcpy(arg->data, value, (size_t)bytes);
}

/* Copies what the routine made into the corner of a column-major array of the shape `room`. */
static NINF_GLUE_UNUSED void ninf_glue_store(void *to, const long *room, const struct ninf_glue_arg *arg)
{
    long run = arg->rank > 0 ? arg->shape[0] : 1, count = ninf_glue_count(arg), done, at;

    for (done = 0; done < count && to && !ninf_glue_is_refused; done += run) {
        long rest = done, offset = 0, stride = 1;
        for (at = 0; at < arg->rank; stride *= room[at++]) {
            offset += rest % arg->shape[at] * stride;
            rest /= arg->shape[at];
        }
        memcpy((char *)to + offset * arg->length, (const char *)arg->data + done * arg->length,
               (size_t)(run * arg->length));
    }
}

/* The same for an array whose shape the routine decides. */
static NINF_GLUE_UNUSED void ninf_glue_deliver(uint32_t param, const struct ninf_glue_arg *arg)
{
    void *place = ninf_glue_is_refused ? NULL : ninf_glue_shared_runtime->allocate(param, arg->shape);

    if (place)
        ninf_glue_store(place, arg->shape, arg);
}

#endif
