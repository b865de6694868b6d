// For libraries that tests preload, and that replace some of the system's functions.
#pragma once

#include <dlfcn.h>

// The function of this name that would have been called otherwise.
template <typename Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}
