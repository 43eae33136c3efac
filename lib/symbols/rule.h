/* Whose code is whose: what the choice of a stack's site, and of its library, rests on. */
#pragma once

#include "base/names.h"
#include "model/site.h"

/* A site is the innermost Python frame of the highest standing. */
enum standing {
    STANDING_INSTALLED = 1, /* the standard library, packages, and code that they generate */
    STANDING_TYPED,         /* "<string>": from python -c, but also from exec() in a library */
    STANDING_USERS,
};

enum standing standing_of(const char *python_file);

/* Whether all its code only passes requests on: the C and C++ runtimes, allocators, CUDA. */
bool is_allocator_module(const char *path);

/* The same for one call in another module. */
bool is_allocator_call(const struct site *call);

bool is_interpreter_module(const char *path);

/* Whether it came with the system or a package, so that its user would not rebuild it. */
bool is_installed_module(const char *path);

/* What people call it: "cuBLAS", "numpy", or else the file's name. */
const char *library_name(const char *module, struct names *names);

/* The installed package that a Python file is part of, or NULL. */
const char *package_name(const char *path, struct names *names);
