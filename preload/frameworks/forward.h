/* Hooking a framework's functions, and finding those that the hooks call. */
#pragma once

#include "../loader/wrappers.h"
#include "base/inline.h"

/* The function of the library that holds `sibling`, else that of the framework's base library, or
 * NULL. It is never a wrapper, and its library stays loaded from then on. This takes no lock and
 * keeps errno. */
void *framework_symbol(const char *symbol, const void *sibling);

/* False for another tool's hook, whose calls go on to the framework and are seen there. */
bool is_framework(const struct object *definer);

/* Declares the hook of a C++ name. Its body follows, in which `real` is the function that the
 * program meant. The body is inlined, so its return address is the program's. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define FRAMEWORK_HOOK(type, name, mangled, parameters, arguments)                                 \
    ALWAYS_INLINE type name(type(*real) parameters, UNPACK_ parameters);                           \
    WRAP_SYMBOL(name, mangled, is_framework, type, parameters, name(real, UNPACK_ arguments))      \
    ALWAYS_INLINE type name(type(*real) parameters, UNPACK_ parameters)
/* NOLINTEND(bugprone-macro-parentheses) */

#define UNPACK_(...) __VA_ARGS__
