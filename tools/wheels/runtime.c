/* What the kernels need from numba's runtime, and the choice of x86 level.
   It includes no headers, so that it compiles for any platform without that platform's SDK.
   The build defines BUILD, which ties the library to its manifest, and LEVELS. */

typedef __INT64_TYPE__ i64;
typedef __UINT64_TYPE__ u64;
typedef __UINT32_TYPE__ u32;

#define EXPORTED __attribute__((visibility("default")))

void *malloc(__SIZE_TYPE__);
void free(void *);

EXPORTED const u64 attn_build = BUILD;

#ifdef _WIN32
int _fltused; /* Code that uses floating point refers to it. */
#endif

/* The start of a NumPy array, after the header that every Python object has. */
typedef struct {
    void *data;
    int ndim;
    const __INTPTR_TYPE__ *shape;
} Array;

void *attn_array_data(const Array *array) { return array->data; }

i64 attn_array_length(const Array *array, i64 axis) { return array->shape[axis]; }

/* The head of an allocation. numba's code reads `references` and `data` at these offsets. */
typedef struct {
    i64 references;
    i64 unused[2];
    void *data;
    i64 size;
} Owner;

Owner *NRT_MemInfo_alloc_aligned(i64 size, u32 alignment) {
    u64 whole = sizeof(Owner) + alignment + (u64)size;
    Owner *owner = whole == (__SIZE_TYPE__)whole ? malloc(whole) : 0; /* WebAssembly's sizes have 32 bits. */
    if (owner) {
        __UINTPTR_TYPE__ start = (__UINTPTR_TYPE__)(owner + 1);
        owner->references = 1;
        owner->data = (void *)(start + (alignment - start % alignment) % alignment);
        owner->size = size;
    }
    return owner;
}

/* While a kernel runs, no other thread can see what it allocates, so this counting need not be atomic. */
void NRT_incref(Owner *owner) {
    if (owner) owner->references++;
}

void NRT_decref(Owner *owner) {
    if (owner && --owner->references == 0) free(owner);
}

/* Python drops its reference to a returned array. Several returned arrays can share an owner. */
EXPORTED void attn_release(Owner *owner) {
    if (owner && __atomic_sub_fetch(&owner->references, 1, __ATOMIC_ACQ_REL) == 0) free(owner);
}

/* Give the strides of a reshaped array. numba reshapes contiguous arrays only, so this always succeeds. */
int numba_attempt_nocopy_reshape(i64 old_ndim, const i64 *old_shape, const i64 *old_strides, i64 ndim,
                                 const i64 *shape, i64 *strides, i64 itemsize, int column_major) {
    i64 stride = itemsize;
    for (i64 step = 0; step < ndim; step++) {
        i64 axis = column_major ? step : ndim - 1 - step;
        strides[axis] = stride;
        stride *= shape[axis];
    }
    return 1;
}

#ifdef __x86_64__

typedef struct { u32 a, b, c, d; } Registers;

static Registers cpuid(u32 leaf) {
    Registers r;
    __asm__("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(0));
    return r;
}

/* The registers that the operating system saves. The instruction exists only with OSXSAVE. */
static u32 saved_registers(void) {
    u32 low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

#define BIT(n) (1u << (n))
#define ALL(word, bits) (((word) & (bits)) == (bits))

static int processor_level(void) {
    u32 basic = cpuid(1).c, extended = cpuid(0x80000001).c;
    /* SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT; LAHF. */
    if (!ALL(basic, BIT(0) | BIT(9) | BIT(13) | BIT(19) | BIT(20) | BIT(23)) || !ALL(extended, BIT(0)))
        return -1;
    /* FMA, MOVBE, OSXSAVE, AVX and F16C; LZCNT. */
    if (!ALL(basic, BIT(12) | BIT(22) | BIT(27) | BIT(28) | BIT(29)) || !ALL(extended, BIT(5)) ||
        cpuid(0).a < 7)
        return 0;
    Registers more = cpuid(7);
    u32 saved = saved_registers();
    /* BMI1, AVX2 and BMI2; the XMM and YMM registers. */
    if (!ALL(more.b, BIT(3) | BIT(5) | BIT(8)) || !ALL(saved, 0x06)) return 0;
    /* AVX-512 F, DQ, CD, BW and VL; VPOPCNTDQ; the mask and ZMM registers. */
    if (!ALL(more.b, BIT(16) | BIT(17) | BIT(28) | BIT(30) | BIT(31)) || !ALL(more.c, BIT(14)) ||
        !ALL(saved, 0xe0))
        return 1;
    return 2;
}

#else

static int processor_level(void) { return 0; }

#endif

/* The newest of this library's levels that the processor can run, or -1 if there is none. */
EXPORTED int attn_level(void) {
    int level = processor_level();
    return level < LEVELS ? level : LEVELS - 1;
}
