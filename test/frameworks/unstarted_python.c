/* unstarted_python LIBC10: asks for a tensor that is too large, and never starts an interpreter. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    void *(*make_tensor)(size_t) = library ? dlsym(library, "make_tensor") : NULL;

    if (!make_tensor || !dlsym(RTLD_DEFAULT, "Py_Initialize"))
        return 2;
    return make_tensor((size_t)1 << 60) != NULL;
}
