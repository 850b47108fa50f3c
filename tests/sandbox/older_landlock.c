/* Preloaded, this makes the kernel seem to have Landlock VERSION, or none if that is 0. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

long syscall(long call, long a, long b, long c, long d, long e, long f) {
    if (call == SYS_landlock_create_ruleset && (unsigned)c == LANDLOCK_CREATE_RULESET_VERSION) {
        return VERSION;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(call, a, b, c, d, e, f);
}
