/* Without arguments it detaches two calls and prints their ids. With ids it collects those calls. */
#include <grpc.h>
#include <stdio.h>

int main(int count, char **words)
{
    double a[] = {2, 5, 0, 7};
    int many, big[2], random;
    char id[GRPC_RUN_ID_SIZE], *twice;
    grpc_function_handle_t handle;
    if (grpc_initialize(NULL)) return 1;
    if (count == 1) {
        double b[] = {1, 2, 3, 4};
        if (grpc_function_handle_init(&handle, "local", "m/mixed")) return 2;
        if (grpc_call_detached(&handle, id, 2, a, b, &many, big, "w", &twice, &random)) return 3;
        puts(id);
        if (grpc_call_detached_ft(&handle, id, 2, a, b, &many, big, "r", &twice, &random)) return 3;
        puts(id);
    }
    for (int k = 1; k < count; k++) {
        double b[] = {1, 2, 3, 4};
        if (!grpc_collect(words[k], 1, a, b, &many, big, "", &twice, &random)) return 4;
        if (grpc_collect(words[k], 2, a, b, &many, big, "", &twice, &random)) return 5;
        while (grpc_probe_detached(words[k]) == GRPC_NOT_COMPLETED) {}
        printf("%g %g %g %g %d %d %s\n", b[0], b[1], b[2], b[3], many, big[0], twice);
    }
    return grpc_finalize();
}
