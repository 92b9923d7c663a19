// Keeps the addon loadable on glibc 2.28, though it is built against a later one. The release build checks that it is.
#pragma once

#include <features.h>

#if defined(__GLIBC__) && defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#elif defined(__GLIBC__) && defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__GLIBC__) && defined(__arm__)
#define FIRST_GLIBC "GLIBC_2.4"
#endif

#ifdef FIRST_GLIBC
// These took new versions in 2.34, when they moved from libdl and libpthread, which the runtime loads, into libc.
__asm__(".symver dlopen,dlopen@" FIRST_GLIBC);
__asm__(".symver dlsym,dlsym@" FIRST_GLIBC);
__asm__(".symver pthread_getcpuclockid,pthread_getcpuclockid@" FIRST_GLIBC);
__asm__(".symver dlerror,dlerror@" FIRST_GLIBC);

// std::shared_ptr reads this, which 2.32 added. Node always has threads.
extern "C" {
__attribute__((weak)) char __libc_single_threaded = 0;
}
#endif
