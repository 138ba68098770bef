#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/units.h"

namespace dsec::backend {

// Things that wait for their next use, by kind.
template <class Thing>
class Shelf {
 public:
  using Things = std::vector<std::unique_ptr<Thing>>;

  void Put(const std::string& kind, std::unique_ptr<Thing> thing) {
    rows_[kind].push_back({std::move(thing), Clock::now()});
  }

  // The newest, so that the rest can grow old when demand falls. Null if there is none.
  std::unique_ptr<Thing> Take(const std::string& kind) {
    const auto row = rows_.find(kind);
    if (row == rows_.end() || row->second.empty()) return nullptr;
    std::unique_ptr<Thing> thing = std::move(row->second.back().thing);
    row->second.pop_back();
    return thing;
  }

  Things TakeOlderThan(Duration age) {
    Things old;
    for (auto& [kind, row] : rows_) {
      for (; !row.empty() && row.front().since + age <= Clock::now(); row.pop_front()) {
        old.push_back(std::move(row.front().thing));
      }
    }
    std::erase_if(rows_, [](const auto& row) { return row.second.empty(); });
    return old;
  }

 private:
  struct Entry {
    std::unique_ptr<Thing> thing;
    Deadline since;
  };

  std::map<std::string, std::list<Entry>> rows_;
};

}  // namespace dsec::backend
