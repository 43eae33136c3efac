#include "symbols/attribution.h"

#include <stdlib.h>

#include "base/affixes.h"
#include "base/sources.h"

/* These lists end with NULL. */
static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && !starts_with(text, *starts))
        starts++;
    return *starts != NULL;
}

static bool holds_any(const char *text, const char *const *parts)
{
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts != NULL;
}

static bool equals_any(const char *text, const char *const *others)
{
    while (*others && strcmp(text, *others) != 0)
        others++;
    return *others != NULL;
}

/* Inductor names each file that it writes after its content, wherever its cache lies: the letter c,
 * 51 digits of a hash in base 32, and an extension. */
static bool is_from_inductor(const char *path)
{
    const size_t digits = 51;
    const char *name = file_name_of(path);

    return *name == 'c' && strspn(name + 1, "abcdefghijklmnopqrstuvwxyz234567") == digits &&
           name[1 + digits] == '.';
}

enum frame_priority priority_of(const char *python_file)
{
    static const char *const prompts[] = {"<stdin>", "<ipython-input-", "<python-input-",
                                          "<console>", NULL};

    if (is_from_inductor(python_file) || starts_with(python_file, "fx_generated_") ||
        strstr(python_file, "/__autograph_generated_file"))
        return PRIORITY_GENERATED;
    if (strcmp(python_file, "<string>") == 0)
        return PRIORITY_STRING;
    if (*python_file == '<')
        return starts_with_any(python_file, prompts) ? PRIORITY_USERS : PRIORITY_INSTALLED;
    return is_installed_source(python_file) || strstr(python_file, "/share/memtrace/python/")
               ? PRIORITY_INSTALLED
               : PRIORITY_USERS;
}

bool is_allocator_module(const char *path)
{
    static const char *const names[] = {
        "libc.so",     "libc-2.",     "ld-linux",       "ld-2.",        "libpthread",
        "libdl.so",    "libstdc++",   "libc++",         "libgcc_s",     "libmemtrace.so",
        "libjemalloc", "libtcmalloc", "libmimalloc",    "libtbbmalloc", "libcuda.so",
        "libcudart",   "libc10.so",   "libc10_cuda.so", NULL,
    };

    return starts_with_any(file_name_of(path), names);
}

static bool is_c_allocator(const char *function)
{
    static const char *const names[] = {
        "malloc",   "calloc",        "realloc",        "reallocarray", "valloc",     "pvalloc",
        "memalign", "aligned_alloc", "posix_memalign", "mallocx",      "rallocx",    "mmap",
        "mmap64",   "mremap",        "strdup",         "strndup",      "_mm_malloc", NULL,
    };
    static const char *const families[] = {
        "operator new",
        "__libc_",
        "memtrace_",
        "je_",
        "tc_malloc",
        "tc_new",
        "mi_malloc",
        "PyMem_",
        "_PyMem_",
        "PyObject_Malloc",
        "PyObject_Calloc",
        "PyObject_Realloc",
        "_PyObject_Malloc",
        "_PyObject_Calloc",
        "_PyObject_Realloc",
        "_PyObject_Arena",
        "pymalloc_",

        NULL,
    };

    return equals_any(function, names) || starts_with_any(function, families);
}

/* The CUDA runtime is usually linked statically, so its functions must be recognised by name. */
static bool is_cuda_allocator(const char *function)
{
    static const char *const families[] = {
        "cudaMalloc", "cudaHostAlloc", "cudaHostRegister", "cuMemAlloc",       "cuMemCreate",
        "cuMemHost",  "cudart::",      "__cudart",         "libcudart_static", NULL,
    };

    return starts_with_any(function, families);
}

static bool is_frameworks_allocator(const char *function)
{
    static const char *const owners[] = {
        "c10::",   "at::",  "tsl::", "tensorflow::", "xla::", "stream_executor::",
        "Eigen::", "rmm::", "cub::", NULL,
    };

    return (starts_with_any(function, owners) && strcasestr(function, "alloc")) ||
           strcmp(function, "tensorflow::Tensor::Tensor") == 0;
}

bool is_allocator_call(const struct site *call)
{
    /* Containers and smart pointers allocate for their caller, as std::allocator does for them. */
    static const char *const containers[] = {
        "std::", "__gnu_cxx::", "thrust::", "alloc::", "__rust_", "__rdl_", NULL};
    static const char *const headers[] = {"/include/c++/",
                                          "/include/x86_64-linux-gnu/bits/",
                                          "/include/aarch64-linux-gnu/bits/",
                                          "/usr/include/bits/",
                                          "/memtrace.h",
                                          NULL};
    const char *function = call->function;

    if (call->file && holds_any(call->file, headers))
        return true;
    return function && (starts_with_any(function, containers) || is_c_allocator(function) ||
                        is_cuda_allocator(function) || is_frameworks_allocator(function));
}

bool is_interpreter_module(const char *path)
{
    static const char *const names[] = {"python3", "libpython3", NULL};
    const char *name = file_name_of(path);

    return strcmp(name, "python") == 0 || starts_with_any(name, names);
}

bool is_installed_module(const char *path)
{
    static const char *const folders[] = {"/usr/bin/", "/usr/sbin/",      "/usr/lib",
                                          "/bin/",     "/sbin/",          "/lib/",
                                          "/lib64/",   "/usr/local/cuda", NULL};

    return starts_with_any(path, folders) || is_installed_source(path) ||
           is_interpreter_module(path) || is_allocator_module(path) || is_from_inductor(path);
}

/* Returns the part of a path that follows the folder of installed packages, or NULL. */
static const char *path_within_packages(const char *path)
{
    const char *start = NULL;

    for (const char *at = path; (at = strstr(at, "-packages/")); at++) {
        if (at - path >= 4 && (starts_with(at - 4, "site") || starts_with(at - 4, "dist")))
            start = at + strlen("-packages/");
    }
    return start;
}

bool is_library_source(const char *python_file)
{
    static const char *const passed_over[] = {"torch/", "functorch/", "tensorflow/",
                                              "numpy/", "memtrace/",  NULL};
    const char *within = path_within_packages(python_file);

    return within && !starts_with_any(within, passed_over) && !is_from_inductor(python_file);
}

const char *package_name(const char *path, struct names *names)
{
    const char *start = path_within_packages(path);

    if (!start)
        return NULL;

    /* The name also ends at a dot, as in numpy.libs/ and six.py. */
    char *package = must_format("%.*s", (int)strcspn(start, "/."), start);
    const char *copy = *package ? names_copy(names, package) : NULL;
    free(package);
    return copy;
}

const char *library_name(const char *module, struct names *names)
{
    static const struct {
        const char *start, *name;
    } known[] = {
        {"libnccl", "NCCL"},
        {"libcublas", "cuBLAS"},
        {"libcudnn", "cuDNN"},
        {"libcufft", "cuFFT"},
        {"libcurand", "cuRAND"},
        {"libcusolver", "cuSOLVER"},
        {"libcusparse", "cuSPARSE"},
        {"libnvrtc", "NVRTC"},
        {"libnvshmem", "NVSHMEM"},
        {"libnvinfer", "TensorRT"},
        {"libtorch", "torch"},
        {"libc10", "torch"},
        {"libtensorflow", "tensorflow"},
        {"libdnnl", "oneDNN"},
        {"libmkl", "MKL"},
        {"libopenblas", "OpenBLAS"},
    };
    const char *file = file_name_of(module);

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (starts_with(file, known[i].start))
            return names_copy(names, known[i].name);
    }

    /* All of NVIDIA's wheels share one package. */
    const char *package = package_name(module, names);
    if (package && strcmp(package, "nvidia") != 0)
        return package;
    return names_copy(names, is_interpreter_module(module) ? "python" : file);
}
