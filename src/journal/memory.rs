//! Returns freed memory to the system. A wrapper idles for days after a burst of seconds.

/// glibc keeps what is freed in the middle of its heaps until it is asked.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "declares a function of the C library")]
pub fn release() {
    // SAFETY: this is the signature in <malloc.h>, and it may be called at any time with any value.
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release() {}
