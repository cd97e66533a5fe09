/* A client's arrays are the routine's memory, however they are declared. */
#include "data.h"

#define EQUAL(actual, expected) IS(memcmp(actual, expected, sizeof expected), 0)

static double a[6] = {1, 2, 3, 4, 5, 6}, scaled[6] = {1, 4, 3, 8, 5, 12}, b[6];
static size_t shape[2] = {2, 3}, count = 6;
static int shown;

static grpc_function_handle_t function(char *name)
{
    grpc_function_handle_t handle;
    OK(grpc_function_handle_init(&handle, "local", name));
    return handle;
}

static void show(double *seen)
{
    EQUAL(seen, a);
    shown++;
}

static void columns(void)
{
    grpc_function_handle_t scale = function("matrices/scale_rows");
    grpc_data_t flat, shaped, result = empty(GRPC_DATA_DOUBLE);

    OK(grpc_call(&scale, 2, 3, a, b));
    EQUAL(b, scaled);

    OK(grpc_data_init(&flat, a, GRPC_DATA_DOUBLE, 1, &count, GRPC_DATA_PERSISTENT));
    OK(grpc_call_data(&scale, "--dd", 2, 3, &flat, &result));
    OK(grpc_data_write(&result, "local", "result.npy"));
    OK(grpc_data_read(&result, memset(b, 0, sizeof b), GRPC_DATA_DOUBLE, 6));
    EQUAL(b, scaled);
    OK(grpc_call_data(&scale, "--d-", 2, 3, &result, b));
    IS(b[1], 8);

    OK(grpc_data_init(&shaped, a, GRPC_DATA_DOUBLE, 2, shape, GRPC_DATA_PERSISTENT));
    IS(grpc_call_data(&scale, "--d-", 2, 3, &shaped, b), GRPC_OTHER_ERROR_CODE);
    grpc_perror_np("shaped");
}

static void brackets(void)
{
    grpc_function_handle_t copy = function("matrices/copy");
    grpc_data_t shaped, result = empty(GRPC_DATA_DOUBLE);

    OK(grpc_call(&copy, 2, 3, a, b, show));
    EQUAL(b, a);
    OK(grpc_data_init(&shaped, a, GRPC_DATA_DOUBLE, 2, shape, GRPC_DATA_PERSISTENT));
    OK(grpc_call_data(&copy, "--dd-", 2, 3, &shaped, &result, show));
    OK(grpc_data_read(&result, memset(b, 0, sizeof b), GRPC_DATA_DOUBLE, 6));
    EQUAL(b, a);
    OK(grpc_farm(&copy, 1, NULL, grpc_farm_shared(&(int){2}), grpc_farm_shared(&(int){3}), grpc_farm_shared(a),
                 grpc_farm_array(b, sizeof b), grpc_farm_shared(show)));
    IS(shown, 3);
}

static void lengths(void)
{
    grpc_function_handle_t corner = function("matrices/corner");
    int rows, z[6] = {-1, -1, -1, -1, -1, -1}, filled[6] = {0, 10, -1, 1, 11, -1};

    OK(grpc_call(&corner, 2, &rows, z));
    IS(rows, 2);
    EQUAL(z, filled);
    TRUE(grpc_call(&corner, 4, &rows, z) != GRPC_NO_ERROR);
    grpc_perror_np("long");
}

int main(void)
{
    OK(grpc_initialize(NULL));
    columns();
    brackets();
    lengths();
    OK(grpc_finalize());
    return 0;
}
