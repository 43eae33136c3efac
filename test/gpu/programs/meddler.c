/* A preload that does around cuMemAllocAsync what the hooks must never do, as $MEDDLE names it. It
 * shows that the stand-in would notice. */
#include "check.h"

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    const char *deed = getenv("MEDDLE");
    CUresult result = LOOK_UP(RTLD_NEXT, cuMemAllocAsync)(address, size, stream);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUcontext context;
    CUevent event;
    size_t room, total;

    CHECK(deed);
    if (!strcmp(deed, "wait")) {
        cuCtxSynchronize();
    } else if (!strcmp(deed, "context")) {
        cuDevicePrimaryCtxRetain(&context, 1);
    } else if (!strcmp(deed, "spoiled-capture")) {
        cuMemGetInfo_v2(&room, &total);
    } else if (!strcmp(deed, "last-error")) {
        cudaSetDevice(99);
    } else {
        cuThreadExchangeStreamCaptureMode(&mode);
        cuEventCreate(&event, 0);
        if (!strcmp(deed, "stale-handle"))
            cuEventDestroy_v2(event);
        cuEventRecord(event, stream);
        cuThreadExchangeStreamCaptureMode(&mode);
    }
    return result;
}
