/* One translation unit, so that all but the exported functions can be static. */

#include "blas.cpp"
#include "block.cpp"
#include "compiler.cpp"
#include "context.cpp"
#include "memory.cpp"
#include "module.cpp"
#include "stream.cpp"
/* It launches as module.cpp does. */
#include "graph.cpp"
