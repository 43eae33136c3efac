#include "record/stacks/image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/system.h"

#ifdef __x86_64__
#define MACHINE EM_X86_64
#define RELOCATION(name) R_X86_64_##name
#define ABSOLUTE R_X86_64_64
#define FIRST_FOR_THREADS R_X86_64_DTPMOD64
#define LAST_FOR_THREADS R_X86_64_TPOFF64
#else
#define MACHINE EM_AARCH64
#define RELOCATION(name) R_AARCH64_##name
#define ABSOLUTE R_AARCH64_ABS64
#define FIRST_FOR_THREADS R_AARCH64_TLS_DTPMOD
#define LAST_FOR_THREADS R_AARCH64_TLS_TPREL
#endif

/* Headers before glibc 2.36 lack these. */
#ifndef DT_RELR
#define DT_RELRSZ 35
#define DT_RELR 36
#endif

#define MAX_SEGMENTS 16

struct headers {
    ElfW(Ehdr) file;
    ElfW(Phdr) segments[MAX_SEGMENTS];
};

static bool read_headers(int fd, struct headers *headers)
{
    const ElfW(Ehdr) *file = &headers->file;

    if (sys_call(SYS_pread64, fd, file, sizeof(*file), 0) != sizeof(*file) ||
        memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_ident[EI_CLASS] != ELFCLASS64 ||
        file->e_machine != MACHINE || file->e_type != ET_DYN || file->e_phnum > MAX_SEGMENTS)
        return false;

    long size = (long)(file->e_phnum * sizeof(ElfW(Phdr)));
    return sys_call(SYS_pread64, fd, headers->segments, size, file->e_phoff) == size;
}

/* The whole image starts as zeroed memory, so the .bss part of a segment needs no work. */
static bool map_segment(const struct image *image, int fd, const ElfW(Phdr) * segment)
{
    size_t lead = segment->p_vaddr % getauxval(AT_PAGESZ);
    char *start = image->base + segment->p_vaddr;

    if (segment->p_flags & PF_W)
        return sys_call(SYS_pread64, fd, start, segment->p_filesz, segment->p_offset) ==
               (long)segment->p_filesz;
    return sys_call(SYS_mmap, start - lead, segment->p_filesz + lead,
                    PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED,
                    fd, segment->p_offset - lead) != -1;
}

static bool map_segments(struct image *image, int fd)
{
    struct headers headers;
    struct stat status;

    if (!sys_fstat(fd, &status) || !read_headers(fd, &headers))
        return false;

    const ElfW(Phdr) *end = headers.segments + headers.file.e_phnum;
    for (const ElfW(Phdr) *segment = headers.segments; segment < end; segment++) {
        if (segment->p_offset + segment->p_filesz > (uint64_t)status.st_size)
            return false;
        if (segment->p_type == PT_LOAD && segment->p_vaddr + segment->p_memsz > image->size)
            image->size = segment->p_vaddr + segment->p_memsz;
    }
    image->base = sys_map_memory(image->size);
    for (const ElfW(Phdr) *segment = headers.segments; image->base && segment < end; segment++) {
        if (segment->p_type == PT_LOAD && !map_segment(image, fd, segment))
            return false;
        if (segment->p_type == PT_DYNAMIC)
            image->dynamic = (const void *)(image->base + segment->p_vaddr);
    }
    return image->dynamic;
}

static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    const ElfW(Dyn) *entry = image->dynamic;

    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static const void *dynamic_table(const struct image *image, int64_t tag)
{
    return image->base + dynamic_value(image, tag);
}

static bool is_for_threads(uint32_t type)
{
    return (type >= FIRST_FOR_THREADS && type <= LAST_FOR_THREADS) || type == RELOCATION(TLSDESC);
}

static bool relocate(const struct image *image, int64_t table_tag, int64_t size_tag,
                     void *(*import)(const char *name))
{
    const ElfW(Sym) *symbols = dynamic_table(image, DT_SYMTAB);
    const char *names = dynamic_table(image, DT_STRTAB);
    const ElfW(Rela) *entry = dynamic_table(image, table_tag);

    for (size_t left = dynamic_value(image, size_tag) / sizeof(*entry); left; left--, entry++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        uint32_t type = ELF64_R_TYPE(entry->r_info);
        char **place = (char **)(image->base + entry->r_offset);

        if (type == RELOCATION(RELATIVE))
            *place = image->base + entry->r_addend;
        else if (type == RELOCATION(GLOB_DAT) || type == RELOCATION(JUMP_SLOT) || type == ABSOLUTE)
            *place = symbol->st_shndx == SHN_UNDEF
                         ? import(names + symbol->st_name)
                         : image->base + symbol->st_value + entry->r_addend;
        else if (type != RELOCATION(NONE) && !is_for_threads(type))
            return false;
    }
    return true;
}

/* Applies DT_RELR. An even word is an address to relocate, and an odd word is a bitmap of the next
 * 63. */
static void relocate_packed(const struct image *image)
{
    const uint64_t *word = dynamic_table(image, DT_RELR);
    uintptr_t *next = (uintptr_t *)image->base;

    for (size_t left = dynamic_value(image, DT_RELRSZ) / sizeof(*word); left; left--, word++) {
        if (*word % 2 == 0) {
            next = (uintptr_t *)(image->base + *word);
            *next++ += (uintptr_t)image->base;
            continue;
        }
        for (int bit = 1; bit < 64; bit++, next++) {
            if (*word >> bit & 1)
                *next += (uintptr_t)image->base;
        }
    }
}

static bool is_understood(const struct image *image)
{
    return dynamic_value(image, DT_GNU_HASH) && !dynamic_value(image, DT_REL) &&
           !(dynamic_value(image, DT_FLAGS) & DF_TEXTREL);
}

bool image_map(struct image *image, const char *path, void *(*import)(const char *name))
{
    /* Unlike sys_open(), this follows a link, which a library's name usually is. */
    int fd = (int)sys_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    *image = (struct image){0};
    if (fd < 0)
        return false;

    bool mapped = map_segments(image, fd);
    sys_close(fd);
    if (!mapped || !is_understood(image) || !relocate(image, DT_RELA, DT_RELASZ, import) ||
        !relocate(image, DT_JMPREL, DT_PLTRELSZ, import)) {
        image_unmap(image);
        return false;
    }
    relocate_packed(image);
    return true;
}

void image_unmap(struct image *image)
{
    if (image->base)
        sys_unmap(image->base, image->size);
    *image = (struct image){0};
}

void *image_symbol(const struct image *image, const char *name)
{
    const struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
        uint64_t filter[];
    } *table = dynamic_table(image, DT_GNU_HASH);
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    const ElfW(Sym) *symbols = dynamic_table(image, DT_SYMTAB);
    const char *names = dynamic_table(image, DT_STRTAB);
    uint32_t hash = 5381;

    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    for (uint32_t index = buckets[hash % table->bucket_count]; index; index++) {
        if (strcmp(names + symbols[index].st_name, name) == 0)
            return image->base + symbols[index].st_value;
        if (chains[index - table->first_symbol] & 1)
            break;
    }
    return NULL;
}
