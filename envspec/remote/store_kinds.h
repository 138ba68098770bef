// The implementations of SharedStore that have files of their own. SharedStore::At chooses among
// them.

#pragma once

#include "envspec/remote/shared_store.h"

namespace dsec::envspec {

// `place` is "BUCKET" or "BUCKET/PREFIX".
std::shared_ptr<SharedStore> MakeS3Store(std::string_view place);

// `place` is "HOST/REPOSITORY". An insecure registry needs no TLS.
std::shared_ptr<SharedStore> MakeRegistryStore(std::string_view place, bool is_insecure);

// Collects a file as it arrives. It refuses one that no store of dsec's would have.
ByteSink AppendStoreFileTo(std::string& bytes);

}  // namespace dsec::envspec
