"""Spare a CPU step the page faults and address lookups of its large, short-lived tensors."""

import ctypes
import functools
import mmap
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
HUGE_PAGE, RESERVE = 2**21, 2**31 - 2**26  # just under the most that glibc can be told to keep


@functools.cache
def tune_allocator() -> None:
    """Keep freed memory in the process, and on huge pages where the kernel grants them. Only glibc is tuned."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.malloc.restype = ctypes.c_void_p
    # Untouched, the block costs no memory. Once freed it is the heap that tensors are cut from.
    if hasattr(mmap, "MADV_HUGEPAGE") and (block := libc.malloc(ctypes.c_size_t(RESERVE))):
        aligned = ctypes.c_void_p(block + -block % HUGE_PAGE)
        libc.madvise(aligned, ctypes.c_size_t(RESERVE - HUGE_PAGE), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
