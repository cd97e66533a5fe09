/* The start of the translation unit generated for an OmniRPC module. */
#ifndef NINF_OMNIRPC_H
#define NINF_OMNIRPC_H

#include "ninf_glue.h"

int omrpc_debug_flag;

void omrpc_prf(char *format, ...)
{
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
}

/* A `filepointer` parameter. The runtime deals in paths, and the body in streams. */
struct ninf_glue_streams {
    size_t count;
    char **paths;
    FILE **streams;
    struct ninf_glue_opened {
        FILE *stream;
        int fd;
        struct stat file;
    } *opened; /* two for each stream: the one handed to the body, and the one it left */
};

/* A method has no way to fail but to end its worker. */
static void ninf_glue_fail(const char *action)
{
    fprintf(stderr, "ninf: cannot %s a filepointer argument: %s\n", action, strerror(errno));
    exit(1);
}

static void ninf_glue_remember(struct ninf_glue_opened *opened, FILE *stream)
{
    opened->fd = fileno(stream);
    if (opened->fd > STDERR_FILENO && fstat(opened->fd, &opened->file) == 0)
        opened->stream = stream;
}

/* The body may have closed a stream itself. Then its descriptor is gone, or is another file's. */
static int ninf_glue_is_open(const struct ninf_glue_opened *opened)
{
    struct stat now;
    return opened->stream && fstat(opened->fd, &now) == 0 && now.st_dev == opened->file.st_dev &&
           now.st_ino == opened->file.st_ino;
}

/* With no `mode` the streams start as NULL. */
static NINF_GLUE_UNUSED struct ninf_glue_streams ninf_glue_open(void *paths, size_t count,
                                                                const char *mode)
{
    struct ninf_glue_streams all = {0, NULL, NULL, NULL};
    if (count == 0)
        return all;
    all.paths = (char **)paths;
    all.streams = (FILE **)calloc(count, sizeof *all.streams);
    all.opened = (struct ninf_glue_opened *)calloc(count, 2 * sizeof *all.opened);
    if (!all.streams || !all.opened)
        ninf_glue_fail("allocate");
    for (; all.count < count; all.count++) {
        const char *path = all.paths[all.count];
        if (!mode || !path || !*path)
            continue;
        if (!(all.streams[all.count] = fopen(path, mode)))
            ninf_glue_fail("open");
        ninf_glue_remember(&all.opened[2 * all.count], all.streams[all.count]);
    }
    return all;
}

/* Puts the content of the streams that the body left into the files that travel back. */
static NINF_GLUE_UNUSED void ninf_glue_save(struct ninf_glue_streams *all)
{
    size_t k, n;
    for (k = 0; k < all->count; k++) {
        FILE *from = all->streams[k], *to;
        char buffer[BUFSIZ];
        int is_reopened;
        if (!from || from == all->opened[2 * k].stream)
            continue;
        ninf_glue_remember(&all->opened[2 * k + 1], from);
        if (!all->paths[k] || !*all->paths[k])
            continue;
        rewind(from);
        is_reopened = (fcntl(fileno(from), F_GETFL) & O_ACCMODE) == O_WRONLY;
        if (is_reopened) {
            sprintf(buffer, "/proc/self/fd/%d", fileno(from));
            from = fopen(buffer, "r");
        }
        if (!from || !(to = fopen(all->paths[k], "w")))
            ninf_glue_fail("save");
        while ((n = fread(buffer, 1, sizeof buffer, from)) > 0)
            fwrite(buffer, 1, n, to);
        if (ferror(from) || ferror(to) || fclose(to) != 0)
            ninf_glue_fail("save");
        if (is_reopened)
            fclose(from);
    }
}

static NINF_GLUE_UNUSED void ninf_glue_close(struct ninf_glue_streams *all)
{
    size_t k;
    for (k = 0; k < 2 * all->count; k++)
        if (ninf_glue_is_open(&all->opened[k]))
            fclose(all->opened[k].stream);
    free(all->streams);
    free(all->opened);
}

#endif
