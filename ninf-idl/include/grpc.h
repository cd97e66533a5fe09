/* The GridRPC C API, with Ninf-G's extensions (_np) and Ninf's. The manual is docs/c-api.md. */
#ifndef NINF_GRPC_H
#define NINF_GRPC_H

/* Ninf-G programs rely on all of these being included. */
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <arpa/inet.h>
#include <endian.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int grpc_error_t;

#define GRPC_NO_ERROR 0
#define GRPC_NOT_INITIALIZED 1
#define GRPC_ALREADY_INITIALIZED 2
#define GRPC_CONFIGFILE_NOT_FOUND 3
#define GRPC_CONFIGFILE_ERROR 4
#define GRPC_SERVER_NOT_FOUND 5
#define GRPC_FUNCTION_NOT_FOUND 6
#define GRPC_INVALID_FUNCTION_HANDLE 7
#define GRPC_INVALID_SESSION_ID 8
#define GRPC_RPC_REFUSED 9
#define GRPC_COMMUNICATION_FAILED 10
#define GRPC_SESSION_FAILED 11
#define GRPC_NOT_COMPLETED 12
#define GRPC_NONE_COMPLETED 13
#define GRPC_INVALID_OBJECT_HANDLE_NP 14
#define GRPC_CLASS_NOT_FOUND_NP 15
#define GRPC_TIMEOUT_NP 16
#define GRPC_CANCELED_NP 17
#define GRPC_OTHER_ERROR_CODE 18
#define GRPC_UNKNOWN_ERROR_CODE 19
#define GRPC_LAST_ERROR_CODE 20
/* Only data handles cause these. */
#define GRPC_INVALID_DATA_HANDLE 100
#define GRPC_DATA_LOST 101

#ifndef NINF_OMNIRPC_H /* which has C99's complex numbers */
typedef struct scomplex_s { float r, i; } scomplex;
typedef struct dcomplex_s { double r, i; } dcomplex;
#endif

typedef int grpc_sessionid_t;
#define GRPC_SESSIONID_VOID (-1)

#define GRPC_SESSION_DONE 1
#define GRPC_SESSION_ARG_IS_NOT_TRANSMITED 2
#define GRPC_SESSION_EXECUTING 3
#define GRPC_SESSION_DOWN 4
#define GRPC_SESSION_UNKNOWN_STATUS 5

typedef enum grpc_argument_transfer_e_np {
    NG_ARGUMENT_TRANSFER_UNDEFINED,
    NG_ARGUMENT_TRANSFER_WAIT,
    NG_ARGUMENT_TRANSFER_NOWAIT,
    NG_ARGUMENT_TRANSFER_COPY
} grpc_argument_transfer_t_np;
#define GRPC_ARGUMENT_TRANSFER_WAIT NG_ARGUMENT_TRANSFER_WAIT
#define GRPC_ARGUMENT_TRANSFER_NOWAIT NG_ARGUMENT_TRANSFER_NOWAIT
#define GRPC_ARGUMENT_TRANSFER_COPY NG_ARGUMENT_TRANSFER_COPY

/* NULL, -1 and mode 0 leave a choice to the configuration. */
typedef struct grpc_handle_attr_s_np {
    char *gha_remoteHostName;
    int gha_remotePortNo;
    char *gha_jobManager;
    char *gha_subject;
    char *gha_functionName;
    int gha_jobStartTimeout;
    int gha_jobStopTimeout;
    grpc_argument_transfer_t_np gha_waitArgTransfer;
    char *gha_queueName;
    int gha_mpiNcpus;
} grpc_handle_attr_t_np;

typedef enum grpc_handle_attr_name_e_np {
    GRPC_HANDLE_ATTR_HOSTNAME,
    GRPC_HANDLE_ATTR_PORT,
    GRPC_HANDLE_ATTR_JOBMANAGER,
    GRPC_HANDLE_ATTR_SUBJECT,
    GRPC_HANDLE_ATTR_FUNCNAME,
    GRPC_HANDLE_ATTR_JOBSTARTTIMEOUT,
    GRPC_HANDLE_ATTR_JOBSTOPTIMEOUT,
    GRPC_HANDLE_ATTR_WAIT_ARG_TRANSFER,
    GRPC_HANDLE_ATTR_QUEUENAME,
    GRPC_HANDLE_ATTR_MPI_NCPUS
} grpc_handle_attr_name_t_np;

/* Times are in seconds, and 0 is none. */
typedef struct grpc_session_attr_s_np {
    grpc_argument_transfer_t_np gsa_waitArgTransfer;
    int gsa_timeout;
    int gsa_transferTimeout_argument;
    int gsa_transferTimeout_result;
    int gsa_transferTimeout_cbArgument;
    int gsa_transferTimeout_cbResult;
} grpc_session_attr_t_np;

typedef enum grpc_session_attr_name_e_np {
    GRPC_SESSION_ATTR_WAIT_ARG_TRANSFER,
    GRPC_SESSION_ATTR_SESSION_TIMEOUT,
    GRPC_SESSION_ATTR_TRANSFER_TIMEOUT_ARGUMENT,
    GRPC_SESSION_ATTR_TRANSFER_TIMEOUT_RESULT,
    GRPC_SESSION_ATTR_TRANSFER_TIMEOUT_CALLBACK_ARGUMENT,
    GRPC_SESSION_ATTR_TRANSFER_TIMEOUT_CALLBACK_RESULT
} grpc_session_attr_name_t_np;

typedef enum grpc_handle_discernment_e_np {
    GRPC_HANDLE_TYPE_INVALID = 0,
    GRPC_HANDLE_TYPE_FUNCTION = 12345,
    GRPC_HANDLE_TYPE_OBJECT = 54321
} grpc_handle_discernment_t_np;

/* The fields of a handle are the library's. */
typedef struct grpc_function_handle_s {
    int gfh_id;
    grpc_handle_attr_t_np *gfh_attr;
    void *gfh_exec;
    grpc_error_t gfh_errorCode;
    char *gfh_errorMessage;
    grpc_handle_discernment_t_np gfh_discernment;
} grpc_function_handle_t;

typedef struct grpc_object_handle_s_np {
    int goh_id;
    grpc_handle_attr_t_np *goh_attr;
    void *goh_exec;
    grpc_error_t goh_errorCode;
    char *goh_errorMessage;
    grpc_handle_discernment_t_np goh_discernment;
} grpc_object_handle_t_np;

typedef struct grpc_arg_stack_s grpc_arg_stack_t;

/* One parameter's arguments, for all the tasks of a farm. The fields are the library's. */
typedef struct grpc_farm_arg_s {
    const void *gfa_first;
    size_t gfa_stride;
    int gfa_kind;
} grpc_farm_arg_t;

/* A data handle. The fields are the library's. */
typedef struct grpc_data_s {
    unsigned long gd_discernment;
    unsigned long gd_serial;
} grpc_data_t;

typedef enum grpc_data_type_e {
    GRPC_DATA_ANY,
    GRPC_DATA_CHAR,
    GRPC_DATA_UCHAR,
    GRPC_DATA_SHORT,
    GRPC_DATA_USHORT,
    GRPC_DATA_INT,
    GRPC_DATA_UINT,
    GRPC_DATA_LONG,
    GRPC_DATA_ULONG,
    GRPC_DATA_FLOAT,
    GRPC_DATA_DOUBLE,
    GRPC_DATA_SCOMPLEX,
    GRPC_DATA_DCOMPLEX,
    GRPC_DATA_BOOL,
    GRPC_DATA_STRING,
    GRPC_DATA_FILE
} grpc_data_type_t;

/* These share no number with the types, so that swapping the two is noticed. */
typedef enum grpc_data_mode_e {
    GRPC_DATA_VOLATILE = 32,
    GRPC_DATA_STICKY,
    GRPC_DATA_PERSISTENT
} grpc_data_mode_t;

#define GRPC_DATA_MAX_RANK 32

typedef struct grpc_data_info_s {
    grpc_error_t gdi_status; /* 0, GRPC_NOT_COMPLETED, or why there is no data */
    grpc_data_type_t gdi_type;
    grpc_data_mode_t gdi_mode;
    int gdi_rank; /* -1 until the shape is known */
    size_t gdi_shape[GRPC_DATA_MAX_RANK];
    size_t gdi_count;  /* the numbers, or a file's bytes; 0 until that is known */
    size_t gdi_copies; /* the workers that have it */
    unsigned long gdi_sent, gdi_fetched, gdi_copied, gdi_shared; /* bytes */
    char gdi_server[256], gdi_path[4096]; /* empty unless it is a file on a server */
} grpc_data_info_t;

typedef struct grpc_exec_info_executable_s_np {
    int callbackNtimesCalled;
    struct timeval transferArgumentToRemoteRealTime, transferArgumentToRemoteCpuTime;
    struct timeval transferFileToRemoteRealTime, transferFileToRemoteCpuTime;
    struct timeval calculationRealTime, calculationCpuTime;
    struct timeval transferResultToClientRealTime, transferResultToClientCpuTime;
    struct timeval transferFileToClientRealTime, transferFileToClientCpuTime;
    struct timeval callbackTransferArgumentToClientRealTime, callbackTransferArgumentToClientCpuTime;
    struct timeval callbackCalculationRealTime, callbackCalculationCpuTime;
    struct timeval callbackTransferResultToRemoteRealTime, callbackTransferResultToRemoteCpuTime;
} grpc_exec_info_executable_t_np;

typedef struct grpc_exec_info_client_s_np {
    int callbackNtimesCalled;
    struct timeval remoteMachineInfoRequestRealTime, remoteMachineInfoRequestCpuTime;
    struct timeval remoteClassInfoRequestRealTime, remoteClassInfoRequestCpuTime;
    struct timeval gramInvokeRealTime, gramInvokeCpuTime;
    struct timeval transferArgumentToRemoteRealTime, transferArgumentToRemoteCpuTime;
    struct timeval calculationRealTime, calculationCpuTime;
    struct timeval transferResultToClientRealTime, transferResultToClientCpuTime;
    struct timeval callbackTransferArgumentToClientRealTime, callbackTransferArgumentToClientCpuTime;
    struct timeval callbackCalculationRealTime, callbackCalculationCpuTime;
    struct timeval callbackTransferResultToRemoteRealTime, callbackTransferResultToRemoteCpuTime;
} grpc_exec_info_client_t_np;

typedef struct grpc_compression_info_s_np {
    int valid;
    size_t originalNbytes;
    size_t compressionNbytes;
    struct timeval compressionRealTime, compressionCpuTime;
    struct timeval decompressionRealTime, decompressionCpuTime;
} grpc_compression_info_t_np;

typedef struct grpc_session_info_s_np {
    grpc_exec_info_executable_t_np gei_measureExecutable;
    grpc_exec_info_client_t_np gei_measureClient;
    struct {
        int nElements;
        grpc_compression_info_t_np *toRemote;
        grpc_compression_info_t_np *toClient;
    } gei_compressionInformation;
} grpc_session_info_t_np, grpc_exec_info_t_np;

/* Names from older releases of Ninf-G. */
#define grpc_get_last_error_np grpc_last_error_get_np
#define grpc_exec_info_s_np grpc_session_info_s_np
#define transferArgumentRealTime transferArgumentToRemoteRealTime
#define transferArgumentCpuTime transferArgumentToRemoteCpuTime
#define transferResultRealTime transferResultToClientRealTime
#define transferResultCpuTime transferResultToClientCpuTime
#define transferFileClientToRemoteRealTime transferFileToRemoteRealTime
#define transferFileClientToRemoteCpuTime transferFileToRemoteCpuTime
#define transferFileRemoteToClientRealTime transferFileToClientRealTime
#define transferFileRemoteToClientCpuTime transferFileToClientCpuTime
#define callbackTransferArgumentRealTime callbackTransferArgumentToClientRealTime
#define callbackTransferArgumentCpuTime callbackTransferArgumentToClientCpuTime
#define callbackTransferResultRealTime callbackTransferResultToRemoteRealTime
#define callbackTransferResultCpuTime callbackTransferResultToRemoteCpuTime
#define executableRealTime calculationRealTime
#define executableCpuTime calculationCpuTime
#define clientRealTime calculationRealTime
#define clientCpuTime calculationCpuTime

/* No string is changed. C has Ninf-G's exact types, and C++ may pass literals. */
#ifdef __cplusplus
#define NINF_CONST const
extern "C" {
#else
#define NINF_CONST
#endif

grpc_error_t grpc_initialize(NINF_CONST char *file);
grpc_error_t grpc_finalize(void);
grpc_error_t grpc_config_file_read_np(NINF_CONST char *file);
grpc_error_t grpc_signal_handler_set_np(int, void (*)(int));

grpc_error_t grpc_function_handle_init(grpc_function_handle_t *, NINF_CONST char *server, NINF_CONST char *function);
grpc_error_t grpc_function_handle_default(grpc_function_handle_t *, NINF_CONST char *function);
grpc_error_t grpc_function_handle_init_with_attr_np(grpc_function_handle_t *, grpc_handle_attr_t_np *);
grpc_error_t grpc_function_handle_destruct(grpc_function_handle_t *);
grpc_error_t grpc_function_handle_array_init_np(
    grpc_function_handle_t *, size_t, NINF_CONST char *server, NINF_CONST char *function);
grpc_error_t grpc_function_handle_array_default_np(grpc_function_handle_t *, size_t, NINF_CONST char *function);
grpc_error_t grpc_function_handle_array_init_with_attr_np(
    grpc_function_handle_t *, size_t, grpc_handle_attr_t_np *);
grpc_error_t grpc_function_handle_array_destruct_np(grpc_function_handle_t *, size_t);
grpc_error_t grpc_get_handle(grpc_function_handle_t **, grpc_sessionid_t);
grpc_error_t grpc_function_handle_get_from_session_np(grpc_function_handle_t **, grpc_sessionid_t);
grpc_error_t grpc_function_handle_get_attr_np(grpc_function_handle_t *, grpc_handle_attr_t_np *);
grpc_error_t grpc_function_handle_perror_np(grpc_function_handle_t *, NINF_CONST char *prefix);
grpc_error_t grpc_function_handle_get_error_np(grpc_function_handle_t *);
grpc_error_t grpc_function_handle_is_ready_np(grpc_function_handle_t *);

grpc_error_t grpc_object_handle_init_np(
    grpc_object_handle_t_np *, NINF_CONST char *server, NINF_CONST char *class_name);
grpc_error_t grpc_object_handle_default_np(grpc_object_handle_t_np *, NINF_CONST char *class_name);
grpc_error_t grpc_object_handle_init_with_attr_np(grpc_object_handle_t_np *, grpc_handle_attr_t_np *);
grpc_error_t grpc_object_handle_destruct_np(grpc_object_handle_t_np *);
grpc_error_t grpc_object_handle_array_init_np(
    grpc_object_handle_t_np *, size_t, NINF_CONST char *server, NINF_CONST char *class_name);
grpc_error_t grpc_object_handle_array_default_np(grpc_object_handle_t_np *, size_t, NINF_CONST char *class_name);
grpc_error_t grpc_object_handle_array_init_with_attr_np(
    grpc_object_handle_t_np *, size_t, grpc_handle_attr_t_np *);
grpc_error_t grpc_object_handle_array_destruct_np(grpc_object_handle_t_np *, size_t);
grpc_error_t grpc_object_handle_get_from_session_np(grpc_object_handle_t_np **, grpc_sessionid_t);
grpc_error_t grpc_object_handle_get_attr_np(grpc_object_handle_t_np *, grpc_handle_attr_t_np *);
grpc_error_t grpc_object_handle_perror_np(grpc_object_handle_t_np *, NINF_CONST char *prefix);
grpc_error_t grpc_object_handle_get_error_np(grpc_object_handle_t_np *);
grpc_error_t grpc_object_handle_is_ready_np(grpc_object_handle_t_np *);

/* `set` takes a string itself, and an int or a mode by pointer. `get` gives a copy to release. */
grpc_error_t grpc_handle_attr_initialize_np(grpc_handle_attr_t_np *);
grpc_error_t grpc_handle_attr_destruct_np(grpc_handle_attr_t_np *);
grpc_error_t grpc_handle_attr_get_np(grpc_handle_attr_t_np *, grpc_handle_attr_name_t_np, void **);
grpc_error_t grpc_handle_attr_set_np(grpc_handle_attr_t_np *, grpc_handle_attr_name_t_np, NINF_CONST void *);
grpc_error_t grpc_handle_attr_release_np(void *);
grpc_error_t grpc_session_attr_initialize_np(grpc_function_handle_t *, grpc_session_attr_t_np *);
grpc_error_t grpc_session_attr_initialize_with_object_handle_np(
    grpc_object_handle_t_np *, grpc_session_attr_t_np *);
grpc_error_t grpc_session_attr_destruct_np(grpc_session_attr_t_np *);
grpc_error_t grpc_session_attr_get_np(grpc_session_attr_t_np *, grpc_session_attr_name_t_np, void **);
grpc_error_t grpc_session_attr_set_np(grpc_session_attr_t_np *, grpc_session_attr_name_t_np, NINF_CONST void *);
grpc_error_t grpc_session_attr_release_np(void *);

/* One argument follows for each parameter in the IDL, WORK parameters included. */
grpc_error_t grpc_call(grpc_function_handle_t *, ...);
grpc_error_t grpc_call_async(grpc_function_handle_t *, grpc_sessionid_t *, ...);
grpc_error_t grpc_call_with_attr_np(grpc_function_handle_t *, grpc_session_attr_t_np *, ...);
grpc_error_t grpc_call_async_with_attr_np(
    grpc_function_handle_t *, grpc_sessionid_t *, grpc_session_attr_t_np *, ...);
grpc_error_t grpc_invoke_np(grpc_object_handle_t_np *, NINF_CONST char *method, ...);
grpc_error_t grpc_invoke_async_np(grpc_object_handle_t_np *, NINF_CONST char *method, grpc_sessionid_t *, ...);
grpc_error_t grpc_invoke_with_attr_np(
    grpc_object_handle_t_np *, NINF_CONST char *method, grpc_session_attr_t_np *, ...);
grpc_error_t grpc_invoke_async_with_attr_np(
    grpc_object_handle_t_np *, NINF_CONST char *method, grpc_sessionid_t *, grpc_session_attr_t_np *, ...);

/* These return -1 for a failure, and the asynchronous calls otherwise the session's id. */
grpc_arg_stack_t *grpc_arg_stack_new(int capacity);
int grpc_arg_stack_destruct(grpc_arg_stack_t *);
int grpc_arg_stack_push_arg(grpc_arg_stack_t *, void *);
void *grpc_arg_stack_pop_arg(grpc_arg_stack_t *);
int grpc_call_arg_stack(grpc_function_handle_t *, grpc_arg_stack_t *);
int grpc_call_arg_stack_async(grpc_function_handle_t *, grpc_arg_stack_t *);
int grpc_call_arg_stack_with_attr_np(grpc_function_handle_t *, grpc_session_attr_t_np *, grpc_arg_stack_t *);
int grpc_call_arg_stack_async_with_attr_np(
    grpc_function_handle_t *, grpc_session_attr_t_np *, grpc_arg_stack_t *);
int grpc_invoke_arg_stack_np(grpc_object_handle_t_np *, NINF_CONST char *method, grpc_arg_stack_t *);
int grpc_invoke_arg_stack_async_np(grpc_object_handle_t_np *, NINF_CONST char *method, grpc_arg_stack_t *);
int grpc_invoke_arg_stack_with_attr_np(
    grpc_object_handle_t_np *, NINF_CONST char *method, grpc_session_attr_t_np *, grpc_arg_stack_t *);
int grpc_invoke_arg_stack_async_with_attr_np(
    grpc_object_handle_t_np *, NINF_CONST char *method, grpc_session_attr_t_np *, grpc_arg_stack_t *);

grpc_error_t grpc_wait(grpc_sessionid_t);
grpc_error_t grpc_wait_all(void);
grpc_error_t grpc_wait_any(grpc_sessionid_t *ended);
grpc_error_t grpc_wait_and(grpc_sessionid_t *, size_t);
grpc_error_t grpc_wait_or(grpc_sessionid_t *, size_t, grpc_sessionid_t *ended);
grpc_error_t grpc_probe(grpc_sessionid_t);
grpc_error_t grpc_probe_or(grpc_sessionid_t *, size_t, grpc_sessionid_t *ended);
grpc_error_t grpc_cancel(grpc_sessionid_t);
grpc_error_t grpc_cancel_all(void);

char *grpc_error_string(grpc_error_t);
grpc_error_t grpc_get_error(grpc_sessionid_t);
grpc_error_t grpc_get_failed_sessionid(grpc_sessionid_t *);
grpc_error_t grpc_perror_np(NINF_CONST char *prefix);
grpc_error_t grpc_last_error_get_np(void);

grpc_error_t grpc_session_info_get_np(grpc_sessionid_t, grpc_session_info_t_np **, int *status);
grpc_error_t grpc_session_info_release_np(grpc_session_info_t_np *);
grpc_error_t grpc_get_info_np(grpc_sessionid_t, grpc_exec_info_t_np *, int *status);
grpc_error_t grpc_get_last_info_np(grpc_exec_info_t_np *, int *status);
grpc_error_t grpc_session_info_remove_np(grpc_sessionid_t);
grpc_error_t grpc_session_info_set_threshold_np(int);

/* Beyond Ninf-G: calls that run again on a new worker when theirs is lost. */
grpc_error_t grpc_function_handle_init_ft(
    grpc_function_handle_t *, size_t workers, NINF_CONST char *const *servers, size_t n_servers,
    NINF_CONST char *function);
grpc_error_t grpc_call_ft(grpc_function_handle_t *, ...);
grpc_error_t grpc_call_async_ft(grpc_function_handle_t *, grpc_sessionid_t *, ...);
grpc_error_t grpc_probe_ft(grpc_sessionid_t);
grpc_error_t grpc_wait_ft(grpc_sessionid_t);

/* An agent on the site makes a detached call. Its id is a string, by which any later program collects it. */
#define GRPC_RUN_ID_SIZE 384
grpc_error_t grpc_call_detached(grpc_function_handle_t *, char id[GRPC_RUN_ID_SIZE], ...);
grpc_error_t grpc_call_detached_ft(grpc_function_handle_t *, char id[GRPC_RUN_ID_SIZE], ...);
grpc_error_t grpc_probe_detached(const char *id);
grpc_error_t grpc_collect(const char *id, ...);

/* One grpc_farm_arg_t follows for each parameter in the IDL. `statuses` may be NULL. */
grpc_error_t grpc_farm(grpc_function_handle_t *, size_t tasks, grpc_error_t *statuses, ...);
grpc_farm_arg_t grpc_farm_array(const void *first, size_t stride_in_bytes);
grpc_farm_arg_t grpc_farm_pointers(const void *array_of_pointers);
grpc_farm_arg_t grpc_farm_shared(const void *argument);

/* Data handles. A NULL array with the rank 0 makes an empty one, and a NULL server is this machine. */
grpc_error_t grpc_data_init(
    grpc_data_t *, const void *array, grpc_data_type_t, int rank, const size_t *shape, grpc_data_mode_t);
grpc_error_t grpc_data_init_file(
    grpc_data_t *, const char *server, const char *path, grpc_data_type_t, int rank, const size_t *shape,
    grpc_data_mode_t);
grpc_error_t grpc_data_copy(grpc_data_t *to, const grpc_data_t *from);
grpc_error_t grpc_data_wait(const grpc_data_t *);
grpc_error_t grpc_data_read(const grpc_data_t *, void *array, grpc_data_type_t, size_t count);
grpc_error_t grpc_data_write(grpc_data_t *, const char *server, const char *path);
grpc_error_t grpc_data_getinfo(const grpc_data_t *, grpc_data_info_t *);
grpc_error_t grpc_data_save(const grpc_data_t *, const char *reference);
grpc_error_t grpc_data_load(grpc_data_t *, const char *reference, grpc_data_mode_t);
grpc_error_t grpc_data_unbind(grpc_data_t *);
grpc_error_t grpc_data_free(grpc_data_t *);

/* `kinds` has a letter for each argument: d for a grpc_data_t *, and - for one as in grpc_call. */
grpc_error_t grpc_call_data(grpc_function_handle_t *, const char *kinds, ...);
grpc_error_t grpc_call_data_async(grpc_function_handle_t *, grpc_sessionid_t *, const char *kinds, ...);
grpc_error_t grpc_call_data_ft(grpc_function_handle_t *, const char *kinds, ...);
grpc_error_t grpc_call_data_async_ft(grpc_function_handle_t *, grpc_sessionid_t *, const char *kinds, ...);
grpc_error_t grpc_invoke_data_np(grpc_object_handle_t_np *, const char *method, const char *kinds, ...);
grpc_error_t grpc_invoke_data_async_np(
    grpc_object_handle_t_np *, const char *method, grpc_sessionid_t *, const char *kinds, ...);

#ifdef __cplusplus
}
#endif

#endif
