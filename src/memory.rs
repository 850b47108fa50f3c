//! Keeps large buffers while there is traffic, and returns them to the system after it.
//!
//! Left alone, glibc keeps freed memory in an arena for each thread, which about doubles what an idle share
//! holds, and maps and unmaps a buffer for every large message. Other allocators need no tuning.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator {
    use std::ffi::c_int;

    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const M_ARENA_MAX: c_int = -8;

    // SAFETY: these are the signatures in <malloc.h>, and both may be called at any time with any values.
    #[expect(unsafe_code, reason = "declares functions of the C library")]
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(pad: usize) -> c_int;
    }

    pub fn keep_buffers() {
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
        // `malloc_trim` shrinks only the first arena.
        mallopt(M_ARENA_MAX, 1);
    }

    pub fn release() {
        malloc_trim(0);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod allocator {
    pub fn keep_buffers() {}

    pub fn release() {}
}

pub use allocator::{keep_buffers, release};
