/* The variadic functions of grpc.h. They hand their va_list to calls.rs, which reads it by the
 * routine's signature through ninf_c_next. */
#include <stdarg.h>
#include <stddef.h>

enum form { METHOD = 1, ASYNC = 2, WITH_ATTR = 4, REPEATABLE = 8, WITH_DATA = 16 };
enum kind { POINTER, INT, LONG, FLOAT, DOUBLE, SCOMPLEX, DCOMPLEX };

struct scomplex { float r, i; };
struct dcomplex { double r, i; };
struct column { void *first; size_t stride; int kind; };

int ninf_c_call(int form, void *handle, const char *method, int *id, void *attr, const char *kinds, va_list *args);
int ninf_c_farm(void *handle, size_t tasks, int *statuses, va_list *args);
int ninf_c_detach(void *handle, char *id, int is_repeatable, va_list *args);
int ninf_c_collect(const char *id, va_list *args);

void ninf_c_next(va_list *args, enum kind kind, void *out)
{
    switch (kind) {
    case POINTER: *(void **)out = va_arg(*args, void *); break;
    case INT: *(int *)out = va_arg(*args, int); break;
    case LONG: *(long *)out = va_arg(*args, long); break;
    case FLOAT: *(float *)out = (float)va_arg(*args, double); break;
    case DOUBLE: *(double *)out = va_arg(*args, double); break;
    case SCOMPLEX: *(struct scomplex *)out = va_arg(*args, struct scomplex); break;
    case DCOMPLEX: *(struct dcomplex *)out = va_arg(*args, struct dcomplex); break;
    }
}

struct column ninf_c_next_column(va_list *args)
{
    return va_arg(*args, struct column);
}

#define FORWARD_ALL(last, form, method, id, attr, kinds)              \
    va_list args;                                                     \
    int code;                                                         \
    va_start(args, last);                                             \
    code = ninf_c_call(form, handle, method, id, attr, kinds, &args); \
    va_end(args);                                                     \
    return code
#define FORWARD(last, form, method, id, attr) FORWARD_ALL(last, form, method, id, attr, NULL)
#define FORWARD_DATA(form, method, id) FORWARD_ALL(kinds, WITH_DATA | form, method, id, NULL, kinds)

int grpc_call(void *handle, ...)
{
    FORWARD(handle, 0, NULL, NULL, NULL);
}

int grpc_call_async(void *handle, int *id, ...)
{
    FORWARD(id, ASYNC, NULL, id, NULL);
}

int grpc_call_with_attr_np(void *handle, void *attr, ...)
{
    FORWARD(attr, WITH_ATTR, NULL, NULL, attr);
}

int grpc_call_async_with_attr_np(void *handle, int *id, void *attr, ...)
{
    FORWARD(attr, ASYNC | WITH_ATTR, NULL, id, attr);
}

int grpc_invoke_np(void *handle, const char *method, ...)
{
    FORWARD(method, METHOD, method, NULL, NULL);
}

int grpc_invoke_async_np(void *handle, const char *method, int *id, ...)
{
    FORWARD(id, METHOD | ASYNC, method, id, NULL);
}

int grpc_invoke_with_attr_np(void *handle, const char *method, void *attr, ...)
{
    FORWARD(attr, METHOD | WITH_ATTR, method, NULL, attr);
}

int grpc_invoke_async_with_attr_np(void *handle, const char *method, int *id, void *attr, ...)
{
    FORWARD(attr, METHOD | ASYNC | WITH_ATTR, method, id, attr);
}

int grpc_call_ft(void *handle, ...)
{
    FORWARD(handle, REPEATABLE, NULL, NULL, NULL);
}

int grpc_call_async_ft(void *handle, int *id, ...)
{
    FORWARD(id, REPEATABLE | ASYNC, NULL, id, NULL);
}

int grpc_call_data(void *handle, const char *kinds, ...)
{
    FORWARD_DATA(0, NULL, NULL);
}

int grpc_call_data_async(void *handle, int *id, const char *kinds, ...)
{
    FORWARD_DATA(ASYNC, NULL, id);
}

int grpc_call_data_ft(void *handle, const char *kinds, ...)
{
    FORWARD_DATA(REPEATABLE, NULL, NULL);
}

int grpc_call_data_async_ft(void *handle, int *id, const char *kinds, ...)
{
    FORWARD_DATA(REPEATABLE | ASYNC, NULL, id);
}

int grpc_invoke_data_np(void *handle, const char *method, const char *kinds, ...)
{
    FORWARD_DATA(METHOD, method, NULL);
}

int grpc_invoke_data_async_np(void *handle, const char *method, int *id, const char *kinds, ...)
{
    FORWARD_DATA(METHOD | ASYNC, method, id);
}

int grpc_farm(void *handle, size_t tasks, int *statuses, ...)
{
    va_list args;
    int code;
    va_start(args, statuses);
    code = ninf_c_farm(handle, tasks, statuses, &args);
    va_end(args);
    return code;
}

int grpc_call_detached(void *handle, char *id, ...)
{
    va_list args;
    int code;
    va_start(args, id);
    code = ninf_c_detach(handle, id, 0, &args);
    va_end(args);
    return code;
}

int grpc_call_detached_ft(void *handle, char *id, ...)
{
    va_list args;
    int code;
    va_start(args, id);
    code = ninf_c_detach(handle, id, 1, &args);
    va_end(args);
    return code;
}

int grpc_collect(const char *id, ...)
{
    va_list args;
    int code;
    va_start(args, id);
    code = ninf_c_collect(id, &args);
    va_end(args);
    return code;
}
