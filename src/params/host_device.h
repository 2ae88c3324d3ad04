// Marks arithmetic that the CPU and the GPU share, so that they cannot drift apart.
#pragma once

#ifdef __CUDACC__
#define TOKENDRAW_HOST_DEVICE __host__ __device__
#else
#define TOKENDRAW_HOST_DEVICE
#endif
