// Kernels for microVMs, as layers (machine_layers.h).

#pragma once

#include "base/notify.h"
#include "envspec/layer_cache.h"
#include "envspec/spec.h"

namespace dsec {

// What a microVM boots if its image has no kernel.
KernelSource DefaultKernel();

// `notify` hears of it if there is real work to do.
CachedLayer BuildKernel(LayerCache& cache, const KernelSource& source, const Notify& notify);

}  // namespace dsec
