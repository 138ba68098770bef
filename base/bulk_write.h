// Makes writing hundreds of MB to a database about twice as fast.

#pragma once

#include <thread>

#include "base/sqlite.h"

namespace dsec {

// While it lives, another thread moves the write-ahead log into the database, so that no commit
// waits for that or for the disk. The log may grow as large as all that is written meanwhile.
class BulkWrite {
 public:
  explicit BulkWrite(Database& database);
  BulkWrite(const BulkWrite&) = delete;
  BulkWrite& operator=(const BulkWrite&) = delete;
  ~BulkWrite();

 private:
  Database& database_;
  std::jthread mover_;
};

}  // namespace dsec
