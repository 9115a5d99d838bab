// Preloaded into the server under test. It fails disk calls, bends the clocks and kills the process, as the test asks
// through a shared page. SABOTEUR_HOME holds that page, and the data directory whose files are affected.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define NANOS 1000000000LL

// In the order of `Knob` in saboteur.rs.
struct knobs {
    int64_t fail_syncs, disk_full, stall_engine, wall_offset_seconds, extra_speed, kill_countdown;
    int64_t monotonic_epoch;
};

static struct knobs unset;
static volatile struct knobs *knobs = &unset;
static int (*real_clock)(clockid_t, struct timespec *);
static long (*real_syscall)(long, ...);
static char home[2048], data[2100];

static int64_t nanos(const struct timespec *time) { return time->tv_sec * NANOS + time->tv_nsec; }
static struct timespec from_nanos(int64_t count) { return (struct timespec){count / NANOS, count % NANOS}; }

static int64_t monotonic(void) {
    struct timespec now;
    real_clock(CLOCK_MONOTONIC, &now);
    return nanos(&now);
}

__attribute__((constructor)) static void start(void) {
    char page[2100];
    real_clock = REAL(clock_gettime);
    real_syscall = REAL(syscall);
    snprintf(home, sizeof home, "%s", getenv("SABOTEUR_HOME"));
    snprintf(data, sizeof data, "%s/data/", home);
    snprintf(page, sizeof page, "%s/knobs", home);
    knobs = mmap(0, sizeof unset, PROT_READ | PROT_WRITE, MAP_SHARED, open(page, O_RDWR), 0);
    if (!knobs->monotonic_epoch) knobs->monotonic_epoch = monotonic();
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!real_clock) return REAL(clock_gettime)(clock, time);
    int result = real_clock(clock, time);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) {
        int64_t gained = ((clock == CLOCK_MONOTONIC ? nanos(time) : monotonic()) - knobs->monotonic_epoch) * knobs->extra_speed;
        *time = from_nanos(nanos(time) + gained + (clock == CLOCK_REALTIME ? knobs->wall_offset_seconds * NANOS : 0));
    }
    return result;
}

// Rust's timed waits hand the kernel a deadline, which has to be turned back into the kernel's own time.
long syscall(long number, ...) {
    long a[6];
    struct timespec deadline;
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_futex && (a[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && a[3]) {
        int64_t epoch = knobs->monotonic_epoch;
        deadline = from_nanos(epoch + (nanos((struct timespec *)a[3]) - epoch) / (1 + knobs->extra_speed));
        a[3] = (long)&deadline;
    }
    return (real_syscall ? real_syscall : REAL(syscall))(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

// The file's path within the data directory, or NULL.
static const char *data_file(int fd, char path[static 4096]) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, 4095);
    path[length < 0 ? 0 : length] = 0;
    return strncmp(path, data, strlen(data)) == 0 ? path + strlen(data) : NULL;
}

static int is_segment(const char *file) { return file && strncmp(file, "log/0", 5) == 0; }

// Appends to the log are so many that they would draw every kill.
static void step(const char *call, const char *file) {
    if (knobs->kill_countdown > 0 && __atomic_sub_fetch(&knobs->kill_countdown, 1, __ATOMIC_SEQ_CST) == 0) {
        dprintf(2, "killed before %s %s\n", call, file);
        raise(SIGKILL);
    }
}

static int may_write(int fd) {
    char path[4096];
    const char *file = data_file(fd, path);
    if (file && !is_segment(file)) step("write", file);
    if (file && knobs->disk_full) return errno = ENOSPC, 0;
    return 1;
}

ssize_t write(int fd, const void *bytes, size_t count) { return may_write(fd) ? REAL(write)(fd, bytes, count) : -1; }

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    return may_write(fd) ? REAL(pwrite64)(fd, bytes, count, offset) : -1;
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    if (may_write(fd)) return REAL(writev)(fd, parts, count);
    // A disk fills in the middle of a write.
    REAL(writev)(fd, parts, 1);
    return errno = ENOSPC, -1;
}

// Notes how much of a log segment is synced, so that the test can take the rest away as a power cut would.
static int sync_file(int fd) {
    char path[4096], note[4200];
    struct stat before;
    const char *file = data_file(fd, path);
    if (file && !is_segment(file)) step("sync", file);
    if (file && knobs->fail_syncs) return errno = EIO, -1;
    fstat(fd, &before);
    if (is_segment(file)) usleep(2000);
    int result = REAL(fsync)(fd);
    if (result == 0 && is_segment(file)) {
        snprintf(note, sizeof note, "%s/synced-%s", home, file + 4);
        int out = open(note, O_WRONLY | O_CREAT, 0600);
        ftruncate(out, before.st_size);
        close(out);
    }
    return result;
}

int fsync(int fd) { return sync_file(fd); }
int fdatasync(int fd) { return sync_file(fd); }

int rename(const char *from, const char *to) { return step("rename", to), REAL(rename)(from, to); }
int unlink(const char *path) { return step("unlink", path), REAL(unlink)(path); }

// The engine alone reads the log.
ssize_t read(int fd, void *bytes, size_t count) {
    char path[4096];
    while (knobs->stall_engine && is_segment(data_file(fd, path))) usleep(10000);
    return REAL(read)(fd, bytes, count);
}
