/* holding MIB COMMAND: holds one block on device 0 while a shell runs the command. First it prints
 * its pid, and the bytes that the driver says are in use on the device. */
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    CUcontext context;
    CUdeviceptr block;
    size_t free_bytes, total_bytes;

    CHECK(argc == 3);
    CHECK(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
    CHECK(cuCtxSetCurrent(context) == CUDA_SUCCESS);
    CHECK(cuMemAlloc_v2(&block, strtoul(argv[1], NULL, 10) << 20) == CUDA_SUCCESS);
    CHECK(cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS);
    printf("%d %zu\n", getpid(), total_bytes - free_bytes);
    fflush(stdout);
    CHECK(system(argv[2]) == 0); // NOLINT(cert-env33-c): running it is the purpose
    return 0;
}
