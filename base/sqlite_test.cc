#include "base/sqlite.h"

#include "base/testing/scratch.h"

namespace dsec {
namespace {

constexpr std::array<std::string_view, 2> kVersions = {"CREATE TABLE t (a)",
                                                       "ALTER TABLE t ADD b DEFAULT 7"};

TEST(DatabaseTest, AnOlderFileIsMigratedAndANewerOneRefused) {
  const TestFolder folder;
  const Path file = folder.path() / "test.db";
  Database(file, std::span(kVersions).first(1))
      .Run("INSERT INTO t VALUES (?)", "'); DROP TABLE t; --");
  {
    Database newer(file, kVersions);
    EXPECT_EQ(newer.Value<std::string>("SELECT a || b FROM t"), "'); DROP TABLE t; --7");
    EXPECT_EQ(newer.Value<std::string>("PRAGMA journal_mode"), "wal");
  }
  EXPECT_THAT(FailureOf([&] { Database(file, std::span(kVersions).first(1)); }),
              testing::HasSubstr(
                  "has format version 2, and this dsec reads up to version 1 | upgrade dsec"));
}

TEST(DatabaseTest, ATransactionRollsBackUnlessCommitted) {
  const TestFolder folder;
  Database database(folder.path() / "test.db", kVersions);
  {
    const Transaction transaction(database);
    database.Run("INSERT INTO t (a) VALUES (1)");
  }
  EXPECT_EQ(database.Value<int>("SELECT count(*) FROM t"), 0);
}

}  // namespace
}  // namespace dsec
