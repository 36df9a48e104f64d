/* Preloaded by `tools.stress power`: logs what a process does to the files under $WRITES_FOLDER to $WRITES_LOG.
   An event is a line "KIND OFFSET SIZE PATH", then SIZE bytes. Both builds of LMDB and Python call only these. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void log_path(const char *kind, const char *path, long offset, const void *data, long size) {
    const char *folder = getenv("WRITES_FOLDER");
    if (size < 0 || strncmp(path, folder, strlen(folder))) return;
    char line[4200];
    struct iovec parts[] = {{line, sprintf(line, "%s %ld %ld %s\n", kind, offset, size, path)}, {(void *)data, size}};
    int log = open(getenv("WRITES_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (syscall(SYS_writev, log, parts, 2) < 0) abort();
    close(log);
}

static void log_file(const char *kind, int file, long offset, const void *data, long size) {
    char link[32], path[4096] = {0};
    sprintf(link, "/proc/self/fd/%d", file);
    if (size >= 0 && readlink(link, path, sizeof path - 1) > 0) log_path(kind, path, offset, data, size);
}

static ssize_t wrote(int file, long offset, const void *data, ssize_t size) {
    if (size > 0) log_file(fcntl(file, F_GETFL) & O_DSYNC ? "write-through" : "write", file, offset, data, size);
    return size;
}

ssize_t write(int file, const void *data, size_t size) {
    long offset = lseek(file, 0, SEEK_CUR);
    return wrote(file, offset, data, syscall(SYS_write, file, data, size));
}

ssize_t writev(int file, const struct iovec *parts, int count) {
    ssize_t total = 0;
    for (int at = 0; at < count; at++) total += write(file, parts[at].iov_base, parts[at].iov_len);
    return total;
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset) {
    return wrote(file, offset, data, syscall(SYS_pwrite64, file, data, size, offset));
}

int ftruncate(int file, off_t length) {
    log_file("resize", file, length, NULL, 0);
    return syscall(SYS_ftruncate, file, length);
}

int fsync(int file) {
    log_file("sync", file, 0, NULL, 0);
    return 0; /* The simulation decides what reaches the disk. */
}

int rename(const char *from, const char *to) {
    log_path("rename", from, 0, to, strlen(to));
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));
int ftruncate64(int, off64_t) __attribute__((alias("ftruncate")));
int fdatasync(int) __attribute__((alias("fsync")));
