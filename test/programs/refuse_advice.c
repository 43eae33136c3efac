/* Runs a command on a kernel that lacks MADV_WIPEONFORK, as gVisor does, or all of madvise().
 * Usage: refuse_advice wipe|all COMMAND... */
#include <sys/mman.h>

#include "own_ledger.h"
#include "seccomp_filter.h"

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);

    struct sock_filter rules[] = {
        LOAD_FIELD(nr),
        UNLESS_EQUAL_SKIP(SYS_madvise, 3),
        LOAD_FIELD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, strcmp(argv[1], "all") == 0 ? 0 : MADV_WIPEONFORK, 0,
                 1),
        ANSWER(SECCOMP_RET_ERRNO | EINVAL),
        ANSWER(SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){LENGTH(rules), rules}) == 0);
    execvp(argv[2], argv + 2);
    return 127;
}
