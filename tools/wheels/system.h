/* All that LMDB needs of Linux, Android and Apple's systems, in place of their SDKs' headers.
   link.py makes the standard headers empty. A test compares the numbers here with the real ones. */

typedef __SIZE_TYPE__ size_t;
typedef long ssize_t;
typedef long long off_t; /* All targets have 64 bits. */
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef int pid_t;
typedef unsigned mode_t; /* Only `open` is given one, as a variadic argument. */
struct iovec { void *iov_base; size_t iov_len; };

#define NULL ((void *)0)
#define offsetof __builtin_offsetof
#define CHAR_BIT __CHAR_BIT__
#define INT_MAX __INT_MAX__
#define SSIZE_MAX __LONG_MAX__
#define UINT_MAX (2u * __INT_MAX__ + 1)
#define ULONG_MAX (2ul * __LONG_MAX__ + 1)
#define BYTE_ORDER __BYTE_ORDER__
#define LITTLE_ENDIAN __ORDER_LITTLE_ENDIAN__
#define BIG_ENDIAN __ORDER_BIG_ENDIAN__

#define ENOENT 2
#define EINTR 4
#define EIO 5
#define ENOMEM 12
#define EACCES 13
#define EBUSY 16
#define EINVAL 22
#define ENOSPC 28
#define EROFS 30
#define O_RDONLY 0
#define O_WRONLY 1
#define O_RDWR 2
#define SEEK_SET 0
#define SEEK_END 2
#define PROT_READ 1
#define PROT_WRITE 2
#define MAP_SHARED 1
#define MAP_FAILED ((void *)-1)
#define F_GETFD 1
#define F_SETFD 2
#define FD_CLOEXEC 1

#ifdef __APPLE__
#define EAGAIN 35
#define O_CREAT 0x200
#define O_EXCL 0x800
#define O_DSYNC 0x400000
#define O_CLOEXEC 0x1000000
#define F_FULLFSYNC 51
#define errno (*__error())
#else
#define EAGAIN 11
#define O_CREAT 0x40
#define O_EXCL 0x80
#define O_DSYNC 0x1000
#define O_CLOEXEC 0x80000
#ifdef __ANDROID__
#define errno (*__errno())
#else
#define errno (*__errno_location())
#endif
#endif

int *__error(void), *__errno(void), *__errno_location(void);
void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), free(void *), abort(void);
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t), strncmp(const char *, const char *, size_t);
char *strcpy(char *, const char *), *strdup(const char *);
size_t strlen(const char *);
int open(const char *, int, ...), close(int), fcntl(int, int, ...), fdatasync(int), getpagesize(void);
ssize_t pread(int, void *, size_t, off_t), pwrite(int, const void *, size_t, off_t);
ssize_t writev(int, const struct iovec *, int);
off_t lseek(int, off_t, int);
void *mmap(void *, size_t, int, int, int, off_t);
int munmap(void *, size_t);

#define sysconf(name) getpagesize()
#define open(path, flags, mode) open(path, (flags) | O_CLOEXEC, mode)

/* The rest serves LMDB's lock file, its writable map and its copying, none of which we use.
   Locks succeed without doing anything, and all else fails. */

typedef long pthread_t, pthread_key_t, pthread_cond_t, pthread_mutex_t, pthread_mutexattr_t, sem_t, dev_t, ino_t;
struct flock { int l_type, l_whence; off_t l_start, l_len; };
struct stat { dev_t st_dev; ino_t st_ino; off_t st_size; };
enum { F_GETLK = -1, F_SETLK = -2, F_SETLKW = -3, F_RDLCK, F_WRLCK, F_UNLCK, MS_SYNC, MS_ASYNC };

#define SEM_FAILED NULL
#define sem_wait(...) 0
#define sem_post(...) 0
#define sem_close(...) 0
#define sem_unlink(...) 0
#define sem_open(...) SEM_FAILED
#define pthread_mutex_lock(...) 0
#define pthread_mutex_unlock(...) 0
#define pthread_mutex_destroy(...) 0
#define pthread_mutex_init(...) EINVAL
#define pthread_mutexattr_init(...) EINVAL
#define pthread_mutexattr_setpshared(...) EINVAL
#define pthread_mutexattr_destroy(...) 0
#define pthread_cond_init(...) EINVAL
#define pthread_cond_signal(...) 0
#define pthread_cond_wait(...) 0
#define pthread_cond_destroy(...) 0
#define pthread_key_create(...) EINVAL
#define pthread_key_delete(...) 0
#define pthread_getspecific(...) NULL
#define pthread_setspecific(...) EINVAL
#define pthread_create(...) EINVAL
#define pthread_join(...) EINVAL
#define pthread_self() 0
#define getpid() 1
#define fstat(...) -1
#define ftruncate(...) -1
#define msync(...) -1
#define write(...) -1
#define posix_memalign(...) EINVAL
