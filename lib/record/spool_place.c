#include "record/spool_place.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "record/environment.h"
#include "record/path.h"
#include "record/settings.h"
#include "record/wiping.h"
#include "spool/layout.h"
#include "spool/names.h"
#include "spool/system.h"

#define NINE_P 0x01021997

/* A page fault on one of these can stall the program with no timeout. */
static const uint32_t remote_file_systems[] = {
    0x00006969,             /* NFS */
    0x0BD00BD0,             /* Lustre */
    0x47504653,             /* GPFS */
    0x19830326,             /* BeeGFS */
    0x00C36400,             /* Ceph */
    0x0000517B,             /* SMB */
    0xFE534D42,             /* SMB2 */
    0xFF534D42,             /* CIFS */
    NINE_P,     0x65735546, /* FUSE: sshfs, object stores, virtiofs */
    0xAAD7AAEA,             /* PanFS */
    0x5346414F,             /* AFS */
    0x6B414653,             /* kAFS */
    0x18031977,             /* WekaFS */
    0x7461636F,             /* OCFS2 */
    0x01161970,             /* GFS2 */
    0x786F4256,             /* VirtualBox */
};

static char scratch[PATH_MAX];

static bool is_local(const char *path)
{
    struct statfs system;

    if (!path || sys_call(SYS_statfs, path, &system) != 0)
        return false;
    /* gVisor, which is recognised by its lack of MADV_WIPEONFORK, shows every folder of its host as
     * 9P. Those are accepted, because a spool anywhere else would be lost with the sandbox. */
    if (system.f_type == NINE_P && atomic_load(&wipes_by_hand))
        return true;
    for (size_t i = 0; i < COUNT_OF(remote_file_systems); i++) {
        if ((uint32_t)system.f_type == remote_file_systems[i])
            return false;
    }
    return true;
}

/* On btrfs, each store to a mapped page that has been written out needs a new disk block, and
 * raises SIGBUS on a full disk. Files that are created in a folder with the no-copy-on-write flag
 * keep their blocks. */
static void forbid_copy_on_write(const char *folder)
{
    struct statfs system;
    int flags = 0;

    if (sys_call(SYS_statfs, folder, &system) != 0 || (uint32_t)system.f_type != BTRFS_SUPER_MAGIC)
        return;

    int fd = sys_open(folder, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return;
    sys_call(SYS_ioctl, fd, FS_IOC_GETFLAGS, &flags);
    flags = (flags & ~FS_COMPR_FL) | FS_NOCOW_FL;
    sys_call(SYS_ioctl, fd, FS_IOC_SETFLAGS, &flags);
    sys_close(fd);
}

static bool make_folder_in(char folder[PATH_MAX], const char *parent, uint64_t job_id)
{
    if (!format_path(scratch, "%s/" FOLDER_PREFIX "%016" PRIx64, parent, job_id) ||
        !absolute_path(folder, scratch) || !sys_make_folder(folder))
        return false;
    forbid_copy_on_write(folder);
    return true;
}

bool make_spool_folder(char folder[PATH_MAX], const char *live, uint64_t job_id)
{
    const char *places[] = {live, environment_get("TMPDIR"), "/dev/shm", "/tmp"};

    if (settings.spool) {
        sys_make_folder(settings.spool);
        return make_folder_in(folder, settings.spool, job_id);
    }
    errno = EREMOTE;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!is_local(places[i]))
            continue;
        if (make_folder_in(folder, places[i], job_id))
            return true;
        if (places[i] == live)
            break;
    }
    return false;
}

/* A spool inside `live` is named relative to it, so that the two can be moved together. */
bool point_at_spool(const char *live, const char *folder)
{
    const char *base = strrchr(folder, '/') + 1;
    bool inside =
        (size_t)(base - 1 - folder) == strlen(live) && !strncmp(folder, live, strlen(live));

    if (format_path(scratch, "%s/" IGNORE_NAME, live))
        write_line(scratch, IGNORE_ALL);
    if (!inside && format_path(scratch, "%s/" IGNORE_NAME, folder))
        write_line(scratch, IGNORE_ALL);
    return format_path(scratch, "%s/" POINTER_NAME, live) &&
           write_line(scratch, inside ? base : folder);
}
