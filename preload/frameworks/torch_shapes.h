/* The shape of the tensor that PyTorch is about to allocate. */
#pragma once

#include "record/labels.h"

/* The functions that know a new tensor's shape. Those for CUDA are in libtorch_cuda. The older
 * names have c10::optional where the newer have std::optional. */
#define AT_EMPTY_                                                                                  \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_"     \
    "10ScalarTypeE"
#define AT_EMPTY AT_EMPTY_ "St8optionalINS1_12MemoryFormatEE"
#define AT_EMPTY_OLD AT_EMPTY_ "NS1_8optionalINS1_12MemoryFormatEEE"
#define AT_EMPTY_STRIDED                                                                           \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_"               \
    "14DispatchKeySetENS1_10ScalarTypeE"
#define AT_RESIZE_(name, optional) "_ZN2at6native" name "ERKNS_6TensorEN3c108ArrayRefIlEE" optional
#define AT_RESIZE_CPU AT_RESIZE_("7resize_", "St8optionalINS4_12MemoryFormatEE")
#define AT_RESIZE_CPU_OLD AT_RESIZE_("7resize_", "NS4_8optionalINS4_12MemoryFormatEEE")
#define AT_RESIZE_CUDA AT_RESIZE_("12resize_cuda_", "St8optionalINS4_12MemoryFormatEE")
#define AT_RESIZE_CUDA_OLD AT_RESIZE_("12resize_cuda_", "NS4_8optionalINS4_12MemoryFormatEEE")
#define AT_SET_STORAGE_(name)                                                                      \
    "_ZN2at6native" name "ERNS_6TensorEN3c107StorageElNS3_8ArrayRefIlEES6_"
#define AT_SET_STORAGE_CPU AT_SET_STORAGE_("16set_storage_cpu_")
#define AT_SET_STORAGE_CUDA AT_SET_STORAGE_("17set_storage_cuda_")
#define AT_RESIZE_STORAGE_CPU "_ZN2at6native16resize_bytes_cpuEPN3c1011StorageImplEm"
#define AT_RESIZE_STORAGE_CUDA "_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm"
#define AT_FROM_ONEDNN_ "_ZN2at6native23new_with_itensor_mkldnnEON5ideep6tensorE"
#define AT_FROM_ONEDNN AT_FROM_ONEDNN_ "St8optionalIN3c1010ScalarTypeEES4_INS5_6DeviceEE"
#define AT_FROM_ONEDNN_OLD AT_FROM_ONEDNN_ "N3c108optionalINS4_10ScalarTypeEEENS5_INS4_6DeviceEEE"
#define AT_CONVOLVE_ "_ZN2at6native18mkldnn_convolutionERKNS_6TensorES3_RK"
#define AT_CONVOLVE AT_CONVOLVE_ "St8optionalIS1_EN3c108ArrayRefIlEESA_SA_l"
#define AT_CONVOLVE_OLD AT_CONVOLVE_ "N3c108optionalIS1_EENS4_8ArrayRefIlEESA_SA_l"
#define AT_CONVOLVE_BACKWARD                                                                       \
    "_ZN2at6native20convolution_backwardERKNS_6TensorES3_S3_N3c1016OptionalArrayRefIlEE"           \
    "NS4_8ArrayRefIlEES8_S8_bS8_lSt5arrayIbLm3EE"
#define AT_BLAS_WORKSPACE "_ZN2at4cuda25allocateCUDABlasWorkspaceEm"
#define C10_TENSOR_SIZES "_ZNK3c1010TensorImpl12sizes_customEv"
#define AT_RESULT_TYPE "_ZN2at6native11result_typeERKNS_6TensorES3_"

/* Call this once for each allocation or failure of `bytes`. With `is_rounded`, the allocator may
 * have rounded the request up. The result has no dtype unless this thread is making a tensor whose
 * shape accounts for those bytes. It is valid until the allocator returns. */
struct tensor_shape take_torch_shape(uint64_t bytes, bool is_rounded);
