#include <nvtx3/nvToolsExt.h>

void in_library(void);

void in_library(void)
{
    nvtxRangePushA("library");
    nvtxRangePop();
}
