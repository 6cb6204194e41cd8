// Loads a library that only its own run path leads to.

#include <dlfcn.h>
#include <stdio.h>

int main(void) { return dlopen("libplugin.so", RTLD_NOW) ? 0 : puts(dlerror()); }
