#include "program.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "../command.h"
#include "base/files.h"
#include "base/memory.h"

/* The kernel's limits for #! lines. */
#define MAX_INTERPRETERS 5
#define FIRST_LINE_SIZE 256

static bool is_executable(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *program_find(const char *name)
{
    const char *folders = getenv("PATH");

    if (strchr(name, '/'))
        return is_executable(name) ? must_strdup(name) : NULL;
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char *path = must_format("%.*s%s%s", length, at, length ? "/" : "", name);

        if (is_executable(path))
            return path;
        free(path);
        at += length;
        if (!*at)
            return NULL;
    }
}

/* Returns the program on a script's #! line, or NULL if the file is not a script. */
static char *interpreter_of(const char *path)
{
    char line[FIRST_LINE_SIZE + 1] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return NULL;
    read_at(fd, line, FIRST_LINE_SIZE, 0);
    close(fd);
    if (strncmp(line, "#!", 2) != 0)
        return NULL;

    const char *name = line + 2 + strspn(line + 2, " \t");
    return must_format("%.*s", (int)strcspn(name, " \t\n"), name);
}

static bool has_soname(Elf *elf, const GElf_Phdr *dynamic)
{
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)dynamic->p_offset, dynamic->p_filesz, ELF_T_DYN);
    GElf_Dyn entry;

    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
        if (entry.d_tag == DT_SONAME)
            return true;
    }
    return false;
}

/* A static program names no ELF interpreter. Nor does ld.so, which can be run as a program and does
 * honour LD_PRELOAD, so it is told apart by its soname. */
static bool is_static(Elf *elf)
{
    GElf_Phdr header;

    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_INTERP || (header.p_type == PT_DYNAMIC && has_soname(elf, &header)))
            return false;
    }
    return true;
}

static const char *reason_in_format(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *reason = NULL;

    if (fd < 0)
        return NULL;
    elf_version(EV_CURRENT);

    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf && elf_kind(elf) == ELF_K_ELF) {
        if (is_static(elf))
            reason = "is statically linked";
        else if (gelf_getclass(elf) != ELFCLASS64)
            reason = "is a 32-bit program";
    }
    elf_end(elf);
    close(fd);
    return reason;
}

static const char *reason_in_permissions(const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return NULL;
    if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
        return "is set-user-ID";
    if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
        return "is set-group-ID";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

bool program_warn_if_untraceable(const char *name)
{
    char *path = program_find(name), *interpreter;

    if (!path)
        return false;
    for (int i = 0; i < MAX_INTERPRETERS && (interpreter = interpreter_of(path)); i++) {
        free(path);
        path = interpreter;
    }

    const char *reason = reason_in_format(path);
    if (!reason)
        reason = reason_in_permissions(path);
    if (reason)
        complain("warning: %s %s, so memtrace cannot record its allocations. It runs anyway. If it "
                 "only starts your job, put memtrace run in front of the job's own command instead",
                 path, reason);
    free(path);
    return reason;
}
