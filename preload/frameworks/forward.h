/* Hooking a framework's functions, and finding those that the hooks call. */
#pragma once

#include "../loader/wrappers.h"
#include "base/inline.h"

/* Looks for the function in the library that holds the address `sibling`, and then in the
 * framework's base library. Returns NULL if neither has it, and never returns a wrapper. The
 * library stays loaded from then on. This takes no lock and keeps errno. */
void *framework_symbol(const char *symbol, const void *sibling);

/* Returns false for another preloaded tool that hooks the same symbol. That tool forwards its calls
 * to the framework, where they are seen. */
bool is_framework(const struct object *definer);

/* Declares the hook of a C++ symbol. Its body follows the macro, and in it `real` is the function
 * that the program meant to call. The body is inlined, so __builtin_return_address(0) is in the
 * program. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define FRAMEWORK_HOOK(type, name, mangled, parameters, arguments)                                 \
    ALWAYS_INLINE type name(type(*real) parameters, UNPACK_ parameters);                           \
    WRAP_SYMBOL(name, mangled, is_framework, type, parameters, name(real, UNPACK_ arguments))      \
    ALWAYS_INLINE type name(type(*real) parameters, UNPACK_ parameters)
/* NOLINTEND(bugprone-macro-parentheses) */

#define UNPACK_(...) __VA_ARGS__
