/* Tells the user's code from that of packages, the system and allocators. These rules decide which
 * site and which library a block is attributed to. */
#pragma once

#include "base/names.h"
#include "model/site.h"

/* A stack's site is the innermost of its Python frames that have the highest priority. */
enum frame_priority {
    PRIORITY_GENERATED = 1, /* code that a compiler wrote, such as torch.compile's Inductor */
    PRIORITY_INSTALLED,     /* the standard library and packages */
    PRIORITY_STRING,        /* "<string>", which is python -c but may also be a library's exec() */
    PRIORITY_USERS,
};

enum frame_priority priority_of(const char *python_file);

/* Whether a Python file's lines can be inner sites, which say more than the user's line that led to
 * them. Those of installed packages can, but not those of torch, TensorFlow and NumPy, which only
 * carry out what their caller asked for. */
bool is_library_source(const char *python_file);

/* Whether all the module's code only passes on its callers' requests, as the C and C++ runtimes,
 * malloc libraries and CUDA do. */
bool is_allocator_module(const char *path);

/* The same test for a single call in any other module. */
bool is_allocator_call(const struct site *call);

bool is_interpreter_module(const char *path);

/* Whether the module came with the system or with a package, so that the user would not rebuild
 * it. */
bool is_installed_module(const char *path);

/* Returns the name that people know the module by, such as "cuBLAS" or "numpy", or else its file
 * name. */
const char *library_name(const char *module, struct names *names);

/* Returns the name of the installed package that a file is part of, or NULL. */
const char *package_name(const char *path, struct names *names);
