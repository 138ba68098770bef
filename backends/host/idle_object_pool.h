// A cache of idle objects that are costly to create, grouped by a reuse key. The container backend
// keeps cgroups in it, and an FnCall pool keeps slots.

#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/units.h"

namespace dsec::backend {

template <class Item>
class IdleObjectPool {
 public:
  using Items = std::vector<std::unique_ptr<Item>>;

  void Put(const std::string& reuse_key, std::unique_ptr<Item> item) {
    buckets_[reuse_key].push_back({std::move(item), Clock::now()});
  }

  // Returns the newest item, so that the others can expire when demand falls. Null if there is
  // none.
  std::unique_ptr<Item> Take(const std::string& reuse_key) {
    const auto bucket = buckets_.find(reuse_key);
    if (bucket == buckets_.end() || bucket->second.empty()) return nullptr;
    std::unique_ptr<Item> item = std::move(bucket->second.back().item);
    bucket->second.pop_back();
    return item;
  }

  Items TakeOlderThan(Duration age) {
    Items old;
    for (auto& [reuse_key, bucket] : buckets_) {
      for (; !bucket.empty() && bucket.front().since + age <= Clock::now(); bucket.pop_front()) {
        old.push_back(std::move(bucket.front().item));
      }
    }
    std::erase_if(buckets_, [](const auto& bucket) { return bucket.second.empty(); });
    return old;
  }

 private:
  struct Entry {
    std::unique_ptr<Item> item;
    Deadline since;
  };

  std::map<std::string, std::list<Entry>> buckets_;
};

}  // namespace dsec::backend
